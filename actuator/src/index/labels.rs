//! Label sets, and the buckets that index things by label.

use std::{
    cmp::Ordering,
    collections::{BTreeMap, BTreeSet},
    hash::BuildHasher,
    sync::Arc,
};

use sluice_names::Selector;

/// A set of labels as one shared string, `key=value,key=value`, sorted by key. No label can hold either separator.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Labels(Arc<str>);

impl Labels {
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> + Clone {
        self.0.split(',').filter_map(|label| label.split_once('='))
    }

    /// A binary search of the text itself, since a pod may have tens of thousands of labels.
    pub fn get(&self, key: &str) -> Option<&str> {
        let mut rest = &*self.0;
        loop {
            let middle = rest.floor_char_boundary(rest.len() / 2);
            let start = rest[..middle].rfind(',').map_or(0, |comma| comma + 1);
            let (label, after) = rest[start..].split_once(',').unwrap_or((&rest[start..], ""));
            let (its_key, value) = label.split_once('=')?;
            rest = match key.cmp(its_key) {
                Ordering::Equal => return Some(value),
                Ordering::Less => &rest[..start.saturating_sub(1)],
                Ordering::Greater => after,
            };
        }
    }

    pub fn satisfy(&self, selector: &Selector) -> bool {
        selector.matches_set(self.iter(), |key| self.get(key))
    }

    pub fn to_map(&self) -> BTreeMap<String, String> {
        self.iter().map(|(key, value)| (key.into(), value.into())).collect()
    }

    /// The buckets of these labels.
    pub(super) fn buckets(&self) -> impl Iterator<Item = Bucket> {
        self.iter().map(|(key, value)| Bucket::of(key, value))
    }
}

impl From<&BTreeMap<String, String>> for Labels {
    fn from(labels: &BTreeMap<String, String>) -> Self {
        Self(labels.iter().flat_map(|(key, value)| [",", key, "=", value]).skip(1).collect::<String>().into())
    }
}

/// The hash of one label. Whatever a bucket yields is matched afterwards, so a collision is harmless.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Bucket(u64);

impl Bucket {
    /// For selectors that require no particular label, such as `!canary`.
    pub(super) const ANY: Self = Self(0);

    pub(super) fn of(key: &str, value: &str) -> Self {
        Self(foldhash::fast::FixedState::default().hash_one((key, value)))
    }
}

/// Things, by the labels that they have or require.
#[derive(Debug)]
pub(super) struct ByLabel<T>(BTreeMap<Bucket, BTreeSet<T>>);

impl<T> Default for ByLabel<T> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<T: Ord> ByLabel<T> {
    pub(super) fn insert(&mut self, bucket: Bucket, item: T) {
        self.0.entry(bucket).or_default().insert(item);
    }

    pub(super) fn remove(&mut self, bucket: Bucket, item: &T) {
        remove_member(&mut self.0, &bucket, item);
    }

    pub(super) fn within(&self, buckets: impl IntoIterator<Item = Bucket>) -> BTreeSet<&T> {
        buckets.into_iter().filter_map(|bucket| self.0.get(&bucket)).flatten().collect()
    }

    /// The buckets of the selector's least crowded requirement, or `None` if it requires no label.
    pub(super) fn narrowest(&self, selector: &Selector) -> Option<Vec<Bucket>> {
        let crowd = |buckets: &Vec<Bucket>| -> usize {
            buckets.iter().filter_map(|bucket| self.0.get(bucket)).map(BTreeSet::len).sum()
        };
        let buckets = |(key, values): (&str, &[String])| values.iter().map(|v| Bucket::of(key, v)).collect();
        selector.required().map(buckets).min_by_key(crowd)
    }
}

/// Removes a member from a map of sets, and its set once that is empty. True if the set went.
pub(super) fn remove_member<K: Ord, T: Ord>(
    sets: &mut BTreeMap<K, BTreeSet<T>>,
    key: &K,
    member: &T,
) -> bool {
    let Some(set) = sets.get_mut(key) else { return false };
    set.remove(member);
    set.is_empty() && sets.remove(key).is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_label_is_found_and_no_other() {
        // Some keys sort differently once "=" follows them.
        let keys = ["a", "a-b", "a.b/c", "a0", "ab", "b", "long.example.com/a-much-longer-name", "z"];
        for chosen in 0..1 << keys.len() {
            let present = keys.iter().enumerate().filter(|(at, _)| chosen & (1 << at) != 0);
            let map: BTreeMap<_, _> = present.map(|(at, key)| (key.to_string(), "v".repeat(at))).collect();
            let labels = Labels::from(&map);
            for key in keys {
                assert_eq!(labels.get(key), map.get(key).map(String::as_str), "{key} in {labels:?}");
            }
        }
    }
}
