//! Label sets, and the buckets that index things by label.

use std::{
    collections::{BTreeMap, BTreeSet},
    hash::BuildHasher,
    sync::Arc,
};

use sluice_names::Selector;

/// A set of labels as one shared string, `key=value,key=value`. No label can hold either separator.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Labels(Arc<str>);

impl Labels {
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.split(',').filter_map(|label| label.split_once('='))
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.iter().find_map(|(k, value)| (k == key).then_some(value))
    }

    pub fn satisfy(&self, selector: &Selector) -> bool {
        selector.matches_with(|key| self.get(key))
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

    fn of(key: &str, value: &str) -> Self {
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
