//! Label selectors: the one implementation behind Services, budgets, policies and flags.

mod parse;

use std::collections::BTreeMap;

use sluice_proto::planner::v1::{LabelSelector, Service};

use crate::keys;

/// A Kubernetes label selector. Parse one from text with [`str::parse`]; the default selects everything.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Selector {
    requirements: Vec<Requirement>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
struct Requirement {
    key: String,
    test: Test,
}

#[derive(Debug, Clone, PartialEq, Eq)]
enum Test {
    In(Vec<String>),
    NotIn(Vec<String>),
    Exists,
    Absent,
    Above(i64),
    Below(i64),
}

/// Why a selector could not be read.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct SelectorError(String);

impl Selector {
    /// What picks a Service's pods: `spec.selector`, else the `sluice.dev/selector` annotation.
    ///
    /// `None` for a Service that has neither, and for an ExternalName Service.
    pub fn of_service(service: &Service) -> Option<Result<Self, SelectorError>> {
        if service.r#type == "ExternalName" {
            return None;
        }
        if !service.selector.is_empty() {
            return Some(Ok(Self::from(&service.selector)));
        }
        let parsed = service.annotations.get(keys::SELECTOR)?.parse::<Self>();
        // A blank annotation is more likely a templating slip than a wish for the whole namespace.
        Some(parsed.and_then(|selector| match selector.requirements.is_empty() {
            true => Err(SelectorError("the selector is empty".into())),
            false => Ok(selector),
        }))
    }

    /// Whether an object with these labels is selected.
    pub fn matches(&self, labels: &BTreeMap<String, String>) -> bool {
        self.matches_with(|key| labels.get(key).map(String::as_str))
    }

    /// As [`Self::matches`], for labels kept in any form.
    pub fn matches_with<'a>(&self, label: impl Fn(&str) -> Option<&'a str>) -> bool {
        self.requirements.iter().all(|requirement| requirement.test.passes(label(&requirement.key)))
    }

    /// Whether any requirement looks at this label.
    pub fn reads(&self, key: &str) -> bool {
        self.requirements.iter().any(|requirement| requirement.key == key)
    }

    /// The labels that every selected object has, each with the values that it may take. For indexes.
    pub fn required(&self) -> impl Iterator<Item = (&str, &[String])> {
        self.requirements.iter().filter_map(|requirement| match &requirement.test {
            Test::In(values) => Some((requirement.key.as_str(), values.as_slice())),
            _ => None,
        })
    }
}

impl Test {
    fn passes(&self, value: Option<&str>) -> bool {
        let among = |values: &[String]| value.is_some_and(|value| values.iter().any(|v| v == value));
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
}

impl From<&BTreeMap<String, String>> for Selector {
    fn from(labels: &BTreeMap<String, String>) -> Self {
        let equals = |(key, value): (&String, &String)| Requirement {
            key: key.clone(),
            test: Test::In(vec![value.clone()]),
        };
        Self { requirements: labels.iter().map(equals).collect() }
    }
}

impl TryFrom<&LabelSelector> for Selector {
    type Error = SelectorError;

    fn try_from(message: &LabelSelector) -> Result<Self, SelectorError> {
        let mut selector = Self::from(&message.match_labels);
        for expression in &message.match_expressions {
            let test = match expression.operator.as_str() {
                "In" => Test::In(expression.values.clone()),
                "NotIn" => Test::NotIn(expression.values.clone()),
                "Exists" => Test::Exists,
                "DoesNotExist" => Test::Absent,
                other => return Err(SelectorError(format!("{other:?} is not a selector operator"))),
            };
            selector.requirements.push(Requirement { key: expression.key.clone(), test });
        }
        Ok(selector)
    }
}
