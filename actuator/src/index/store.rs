//! Whole messages of one kind, by name and by one more key.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use sluice_proto::planner::v1;

use super::{Change, Diff, Key, Relist, labels::remove_member};

pub trait Stored: PartialEq {
    fn key(&self) -> Key;

    /// What else it is looked up by. Empty for nothing.
    fn group(&self) -> &str {
        ""
    }
}

#[derive(Debug, Default)]
pub struct Store<T> {
    objects: BTreeMap<Key, Arc<T>>,
    groups: BTreeMap<String, BTreeSet<Key>>,
    relist: Relist<Key>,
}

impl<T: Stored> Store<T> {
    pub(super) fn apply(&mut self, change: Change<T>) -> Vec<Diff<T>> {
        let gone = |old| Diff { old: Some(old), new: None };
        match change {
            Change::ListStarted => {
                self.relist.start(self.objects.keys().cloned());
                Vec::new()
            }
            Change::Put(object) => Vec::from_iter(self.put(object)),
            Change::Deleted(object) => Vec::from_iter(self.remove(&object.key()).map(gone)),
            Change::ListDone => {
                self.relist.finish().iter().filter_map(|key| self.remove(key)).map(gone).collect()
            }
        }
    }

    pub(super) fn is_synced(&self) -> bool {
        self.relist.is_synced()
    }

    pub fn get(&self, namespace: &str, name: &str) -> Option<&T> {
        self.objects.get(&Key::new(namespace, name)).map(Arc::as_ref)
    }

    pub fn within(&self, namespace: &str) -> impl Iterator<Item = &T> {
        self.objects.range(Key::all_in(namespace)).map(|(_, object)| &**object)
    }

    pub fn in_group<'a>(&'a self, group: &str) -> impl Iterator<Item = &'a T> + use<'a, T> {
        self.groups.get(group).into_iter().flatten().map(|key| &*self.objects[key])
    }

    fn put(&mut self, object: T) -> Option<Diff<T>> {
        let key = object.key();
        self.relist.saw(&key);
        if self.objects.get(&key).is_some_and(|old| **old == object) {
            return None;
        }
        let (old, new) = (self.remove(&key), Arc::new(object));
        if !new.group().is_empty() {
            self.groups.entry(new.group().into()).or_default().insert(key.clone());
        }
        self.objects.insert(key, new.clone());
        Some(Diff { old, new: Some(new) })
    }

    fn remove(&mut self, key: &Key) -> Option<Arc<T>> {
        let old = self.objects.remove(key)?;
        remove_member(&mut self.groups, &old.group().to_owned(), key);
        Some(old)
    }
}

impl Stored for v1::Budget {
    fn key(&self) -> Key {
        Key::new(&self.namespace, &self.name)
    }
}

impl Stored for v1::NetworkPolicy {
    fn key(&self) -> Key {
        Key::new(&self.namespace, &self.name)
    }
}

impl Stored for v1::VolumeClaim {
    fn key(&self) -> Key {
        Key::new(&self.namespace, &self.name)
    }
}

impl Stored for v1::Namespace {
    fn key(&self) -> Key {
        Key::new("", &self.name)
    }
}

/// Grouped by the UID of its controller.
impl Stored for v1::Workload {
    fn key(&self) -> Key {
        Key::new(&self.namespace, &self.name)
    }

    fn group(&self) -> &str {
        self.controller.as_ref().map_or("", |owner| &owner.uid)
    }
}

/// Grouped by its node.
impl Stored for v1::VolumeAttachment {
    fn key(&self) -> Key {
        Key::new("", &self.name)
    }

    fn group(&self) -> &str {
        &self.node_name
    }
}

/// Grouped by its provider ID.
impl Stored for v1::NodeClaim {
    fn key(&self) -> Key {
        Key::new("", &self.name)
    }

    fn group(&self) -> &str {
        &self.provider_id
    }
}
