//! Nodes by name, and the names of those that have left.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use sluice_names as names;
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
    /// When the watch showed each Node getting a spot notice's taint.
    noticed: BTreeMap<Name, Instant>,
    relist: Relist<Name>,
}

impl Nodes {
    pub fn apply(&mut self, change: Change<v1::Node>, now: Instant) -> Vec<Diff<v1::Node>> {
        match change {
            Change::ListStarted => {
                self.relist.start(self.nodes.keys().cloned());
                Vec::new()
            }
            Change::Put(node) => Vec::from_iter(self.put(node, now)),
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

    /// For how long the Node has had its spot notice, if the watch saw that come. Few such taints say it themselves.
    pub fn notice_age(&self, name: &str, now: Instant) -> Option<Duration> {
        self.noticed.get(name).map(|&since| now.duration_since(since))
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

    fn put(&mut self, node: v1::Node, now: Instant) -> Option<Diff<v1::Node>> {
        let name = Name::from(node.name.as_str());
        self.relist.saw(&name);
        self.departed.remove(&name);
        self.missing.remove(&name);
        if self.get(&name).is_some_and(|old| **old == node) {
            return None;
        }
        if !has_spot_notice(&node) {
            self.noticed.remove(&name);
        } else if self.get(&name).is_some_and(|old| !has_spot_notice(old)) {
            self.noticed.insert(name.clone(), now);
        }
        let new = Arc::new(node);
        Some(Diff { old: self.nodes.insert(name, new.clone()), new: Some(new) })
    }

    fn remove(&mut self, name: &str, now: Instant) -> Option<Diff<v1::Node>> {
        let (name, old) = self.nodes.remove_entry(name)?;
        self.noticed.remove(&name);
        self.departed.insert(name, now);
        Some(Diff { old: Some(old), new: None })
    }
}

pub(crate) fn is_spot_notice(taint: &v1::Taint) -> bool {
    names::SPOT_NOTICES.iter().any(|(key, _)| taint.key == *key)
}

fn has_spot_notice(node: &v1::Node) -> bool {
    node.lifecycle.iter().flat_map(|it| &it.taints).any(is_spot_notice)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_spot_notice_has_an_age_only_if_the_watch_saw_it_come() {
        let node = |name: &str, keys: &[&str]| {
            let taints = keys.iter().map(|&key| v1::Taint { key: key.into(), ..Default::default() });
            let lifecycle = v1::NodeLifecycle { taints: taints.collect(), ..Default::default() };
            Change::Put(v1::Node {
                name: name.into(),
                lifecycle: Some(lifecycle.into()),
                ..Default::default()
            })
        };
        let (mut nodes, start, notice) = (Nodes::default(), Instant::now(), names::SPOT_NOTICES[0].0);
        let at = |seconds| start + Duration::from_secs(seconds);
        nodes.apply(node("found", &[notice]), at(0));
        nodes.apply(node("watched", &[]), at(0));
        nodes.apply(node("watched", &[notice]), at(10));
        nodes.apply(node("watched", &[notice, "other"]), at(20));
        assert_eq!(nodes.notice_age("found", at(30)), None);
        assert_eq!(nodes.notice_age("watched", at(30)), Some(Duration::from_secs(20)));
    }
}
