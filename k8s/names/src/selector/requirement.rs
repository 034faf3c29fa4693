//! One term of a selector.

/// Why a selector could not be read.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct SelectorError(pub(super) String);

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Requirement {
    pub(super) key: String,
    pub(super) test: Test,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Test {
    In(Vec<String>),
    NotIn(Vec<String>),
    Exists,
    Absent,
    Above(i64),
    Below(i64),
}

/// The same conditions, sorted by key, with sorted values and at most one test of each kind for a key.
pub(super) fn merged(mut requirements: Vec<Requirement>) -> Vec<Requirement> {
    requirements.iter_mut().for_each(|it| it.test.sort_values());
    requirements.sort_unstable();
    requirements.dedup_by(|next, kept| next.key == kept.key && kept.test.absorb(&mut next.test));
    requirements.iter_mut().for_each(|it| it.test.sort_values());
    requirements
}

impl Test {
    /// Its values must be sorted.
    pub(super) fn passes(&self, value: Option<&str>) -> bool {
        let among = |values: &[String]| {
            value.is_some_and(|value| values.binary_search_by(|it| it.as_str().cmp(value)).is_ok())
        };
        let number = || value.and_then(|value| value.parse::<i64>().ok());
        match self {
            Self::In(values) => among(values),
            Self::NotIn(values) => !among(values),
            Self::Exists => value.is_some(),
            Self::Absent => value.is_none(),
            Self::Above(bound) => number().is_some_and(|number| number > *bound),
            Self::Below(bound) => number().is_some_and(|number| number < *bound),
        }
    }

    /// Takes in another test of the same label, if that is of the same kind.
    fn absorb(&mut self, other: &mut Self) -> bool {
        match (self, other) {
            (Self::In(values), Self::In(others)) => {
                values.retain(|value| others.binary_search(value).is_ok())
            }
            (Self::NotIn(values), Self::NotIn(others)) => values.append(others),
            (Self::Above(bound), Self::Above(other)) => *bound = (*bound).max(*other),
            (Self::Below(bound), Self::Below(other)) => *bound = (*bound).min(*other),
            (Self::Exists, Self::Exists) | (Self::Absent, Self::Absent) => {}
            _ => return false,
        }
        true
    }

    fn sort_values(&mut self) {
        if let Self::In(values) | Self::NotIn(values) = self {
            values.sort_unstable();
            values.dedup();
        }
    }
}
