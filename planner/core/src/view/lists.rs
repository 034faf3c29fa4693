//! Checks, sorts and groups the lists of a request.

use std::collections::BTreeMap;

use foldhash::HashMap;

use crate::InvalidRequest;

/// The most objects in any one list of a request: over three times the pods of the largest cluster.
const MAX_OBJECTS: usize = 500_000;

/// Sorts a list. Two objects with one key are an error, since the request's order would otherwise pick one.
pub(crate) fn by_key<'a, T, K: Ord>(
    field: &str,
    items: &'a [T],
    key: impl Fn(&'a T) -> K,
) -> Result<BTreeMap<K, &'a T>, InvalidRequest> {
    let mut sorted = BTreeMap::new();
    for (index, item) in within_limit(field, items)?.iter().enumerate() {
        if sorted.insert(key(item), item).is_some() {
            return Err(InvalidRequest::new(format!("{field}[{index}]"), "repeats an earlier entry"));
        }
    }
    Ok(sorted)
}

/// Sorts a list by namespace and name, and splits it by namespace.
pub(crate) fn by_namespace<'a, T>(
    field: &str,
    items: &'a [T],
    key: impl Fn(&'a T) -> (&'a String, &'a String),
) -> Result<HashMap<&'a str, Vec<&'a T>>, InvalidRequest> {
    Ok(grouped(
        by_key(field, items, key)?.into_iter().map(|((namespace, _), item)| (namespace.as_str(), item)),
    ))
}

pub(crate) fn within_limit<'a, T>(field: &str, items: &'a [T]) -> Result<&'a [T], InvalidRequest> {
    match items.len() {
        ..=MAX_OBJECTS => Ok(items),
        count => {
            Err(InvalidRequest::new(field, format!("has {count} entries, over the limit of {MAX_OBJECTS}")))
        }
    }
}

pub(crate) fn grouped<'a, T>(items: impl Iterator<Item = (&'a str, T)>) -> HashMap<&'a str, Vec<T>> {
    let mut groups = HashMap::<_, Vec<_>>::default();
    items.for_each(|(key, item)| groups.entry(key).or_default().push(item));
    groups
}

/// The group of one key, which may be empty.
pub(crate) fn group<'g, T>(groups: &'g HashMap<&str, Vec<T>>, key: &str) -> &'g [T] {
    groups.get(key).map_or(&[], Vec::as_slice)
}
