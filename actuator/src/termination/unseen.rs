//! Reads our own writes. A plan made without them could withdraw a second pod for the same spare endpoint.

use std::collections::BTreeMap;

use sluice_proto::planner::v1;

use super::related::Related;
use crate::index::Index;

/// The objects that are, or may be, ahead of the watches, by UID.
#[derive(Debug, Default)]
pub(super) struct Unseen(BTreeMap<String, Entry>);

#[derive(Debug)]
struct Entry {
    target: v1::ObjectRef,
    /// The version that the write was planned against.
    old_version: String,
    /// Whether the API server is known to have a later one.
    certain: bool,
}

impl Unseen {
    pub(super) fn add(&mut self, target: &v1::ObjectRef, old_version: &str, certain: bool) {
        self.0.insert(
            target.uid.clone(),
            Entry { target: target.clone(), old_version: old_version.into(), certain },
        );
    }

    pub(super) fn doubts(&self) -> Vec<v1::ObjectRef> {
        self.0.values().filter(|entry| !entry.certain).map(|entry| entry.target.clone()).collect()
    }

    pub(super) fn looked_up(&mut self, uid: &str, version: Option<&str>) {
        match self.0.get_mut(uid) {
            Some(entry) if Some(entry.old_version.as_str()) != version => entry.certain = true,
            _ => drop(self.0.remove(uid)),
        }
    }

    /// Drops the objects that the watches have moved past. Returns whether none is left.
    pub(super) fn catch_up(&mut self, index: &Index, related: &Related) -> bool {
        self.0.retain(|_, Entry { target, old_version, .. }| {
            let version = match target.kind.as_str() {
                "Pod" => (index.pods.get(&target.namespace, &target.name))
                    .and_then(|pod| Some(pod.message().lifecycle?.resource_version)),
                "Node" => (index.nodes.get(&target.name))
                    .and_then(|node| Some(node.lifecycle.as_ref()?.resource_version.clone())),
                _ => related.node_claims.get("", &target.name).map(|claim| claim.resource_version.clone()),
            };
            version.as_ref() == Some(old_version)
        });
        self.0.is_empty()
    }
}
