//! Nodes by name, and the names of those that have left.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use sluice_proto::planner::v1;
use tokio::time::Instant;

use super::{Change, Diff, Name, Pods, Relist};

/// The pod watch may lag the node watch, so a departure is kept this long even if no pod names the node.
const DEPARTURE_MEMORY: Duration = Duration::from_secs(3600);

#[derive(Debug, Default)]
pub struct Nodes {
    nodes: BTreeMap<Name, Arc<v1::Node>>,
    departed: BTreeMap<Name, Instant>,
    /// Nodes that pods named at the start, and that have not been seen since.
    missing: BTreeSet<Name>,
    relist: Relist<Name>,
}

impl Nodes {
    pub fn apply(&mut self, change: Change<v1::Node>, now: Instant) -> Vec<Diff<v1::Node>> {
        match change {
            Change::ListStarted => {
                self.relist.start(self.nodes.keys().cloned());
                Vec::new()
            }
            Change::Put(node) => Vec::from_iter(self.put(node)),
            Change::Deleted(node) => Vec::from_iter(self.remove(&node.name, now)),
            Change::ListDone => {
                self.relist.finish().iter().filter_map(|name| self.remove(name, now)).collect()
            }
        }
    }

    pub fn is_synced(&self) -> bool {
        self.relist.is_synced()
    }

    pub fn get(&self, name: &str) -> Option<&Arc<v1::Node>> {
        self.nodes.get(name)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Arc<v1::Node>> {
        self.nodes.values()
    }

    /// Whether the Node is known to have left the API. One that was only never seen has not.
    pub fn has_departed(&self, name: &str) -> bool {
        self.departed.contains_key(name)
    }

    /// The Nodes whose pods keep no floor. To count a dead pod could empty a Service, so this needs no proof that a
    /// missing Node ever existed.
    pub fn departed(&self) -> impl Iterator<Item = &str> {
        self.departed
            .keys()
            .chain(self.missing.iter().filter(|it| !self.has_departed(it)))
            .map(|name| &**name)
    }

    /// Records that the first list lacked a Node that pods name.
    pub fn found_missing(&mut self, name: Name) {
        self.missing.insert(name);
    }

    /// Records that a Node was deleted before the first list, unless the watch has shown it since.
    pub fn found_deleted(&mut self, name: Name, now: Instant) {
        if self.missing.contains(&name) {
            self.departed.insert(name, now);
        }
    }

    /// Forgets old departures that no pod refers to.
    pub fn forget_departures(&mut self, pods: &Pods, now: Instant) {
        self.departed
            .retain(|name, left| now < *left + DEPARTURE_MEMORY || pods.on_node(name).next().is_some());
    }

    fn put(&mut self, node: v1::Node) -> Option<Diff<v1::Node>> {
        let name = Name::from(node.name.as_str());
        self.relist.saw(&name);
        self.departed.remove(&name);
        self.missing.remove(&name);
        if self.get(&name).is_some_and(|old| **old == node) {
            return None;
        }
        let new = Arc::new(node);
        Some(Diff { old: self.nodes.insert(name, new.clone()), new: Some(new) })
    }

    fn remove(&mut self, name: &str, now: Instant) -> Option<Diff<v1::Node>> {
        let (name, old) = self.nodes.remove_entry(name)?;
        self.departed.insert(name, now);
        Some(Diff { old: Some(old), new: None })
    }
}
