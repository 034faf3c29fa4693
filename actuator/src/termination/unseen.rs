//! Reads our own writes. A plan made without them could withdraw a second pod for the same spare endpoint.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use sluice_proto::planner::v1;

use super::related::Related;
use crate::index::Index;

/// The API server works on a request for this long at most, unless it is configured otherwise.
const REQUEST_LIFETIME: SignedDuration = SignedDuration::from_secs(60);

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
    /// Until when the write may yet be carried out, so that finding the old version would prove nothing.
    may_land_until: Option<Timestamp>,
}

impl Unseen {
    pub(super) fn add(&mut self, target: &v1::ObjectRef, old_version: &str, certain: bool) {
        self.0.insert(
            target.uid.clone(),
            Entry { target: target.clone(), old_version: old_version.into(), certain, may_land_until: None },
        );
    }

    /// For a write that was added, got no answer, and would do harm by landing after the next plan.
    pub(super) fn may_land_late(&mut self, uid: &str, now: Timestamp) {
        if let Some(entry) = self.0.get_mut(uid) {
            entry.may_land_until = now.checked_add(REQUEST_LIFETIME).ok();
        }
    }

    pub(super) fn doubts(&self) -> Vec<v1::ObjectRef> {
        self.0
            .values()
            .filter(|entry| !entry.certain && entry.may_land_until.is_none())
            .map(|entry| entry.target.clone())
            .collect()
    }

    pub(super) fn looked_up(&mut self, uid: &str, version: Option<&str>) {
        match self.0.get_mut(uid) {
            Some(entry) if Some(entry.old_version.as_str()) != version => entry.certain = true,
            _ => drop(self.0.remove(uid)),
        }
    }

    /// Drops the objects that the watches have moved past. Returns whether none is left.
    pub(super) fn catch_up(&mut self, index: &Index, related: &Related, now: Timestamp) -> bool {
        self.0.retain(|_, Entry { target, old_version, may_land_until, .. }| {
            may_land_until.take_if(|until| *until <= now);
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
