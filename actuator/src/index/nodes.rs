//! Nodes by name, and the names of those that have left.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use sluice_proto::planner::v1;
use tokio::time::Instant;

use super::{Change, Diff, Name, Pods, Relist};

/// The pod watch may lag the node watch, so a departure is kept this long even if no pod names the node.
const DEPARTURE_MEMORY: Duration = Duration::from_secs(3600);

#[derive(Debug, Default)]
pub struct Nodes {
    nodes: BTreeMap<Name, Arc<v1::Node>>,
    departed: BTreeMap<Name, Instant>,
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

    /// Whether the Node was seen to leave the API. One that was never seen has not.
    pub fn has_departed(&self, name: &str) -> bool {
        self.departed.contains_key(name)
    }

    /// Every such Node.
    pub fn departed(&self) -> impl Iterator<Item = &str> {
        self.departed.keys().map(|name| &**name)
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
