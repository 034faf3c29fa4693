//! Tells the pods that a drain must move from the successors of those that it has moved.
//!
//! A pod with `spec.nodeName` passes any cordon, and looks like any other once it runs. So the drain records
//! its pods by owner: their controller or, for a pod that has none, the stem of its name.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashSet;
use serde::{Deserialize, Serialize};

use crate::departure::Pod;

/// A CronJob that is bound to the node brings a new owner with each run.
const MOST_OWNERS: usize = 512;
const UID_ENDING: usize = 8;

/// The endings of the pods' UIDs, by owner.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct PodsByOwner(BTreeMap<String, BTreeSet<String>>);

impl PodsByOwner {
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The UIDs of the pods that are not on record, and whose owner has lost a pod that is.
    pub(super) fn successors<'a>(&self, pods: &[Pod<'a>]) -> HashSet<&'a str> {
        let known = self.known();
        let mut unrecorded = pods.iter().filter(|pod| !known.contains(ending(&pod.message.uid))).peekable();
        if self.is_empty() || unrecorded.peek().is_none() {
            return HashSet::default();
        }
        // A released pod has another controller, so it counts as lost too.
        let present: HashSet<_> =
            pods.iter().filter(|it| it.is_live()).map(|it| (owner(it), ending(&it.message.uid))).collect();
        let has_lost_one = |(owner, uids): &(&String, &BTreeSet<String>)| {
            uids.iter().any(|uid| !present.contains(&((*owner).clone(), uid.as_str())))
        };
        let short: HashSet<_> = self.0.iter().filter(has_lost_one).map(|(owner, _)| owner).collect();
        unrecorded.filter(|pod| short.contains(&owner(pod))).map(|pod| pod.message.uid.as_str()).collect()
    }

    pub(super) fn with<'p>(&self, pods: impl Iterator<Item = &'p Pod<'p>>) -> Self {
        let (known, mut all) = (self.known(), self.clone());
        for pod in pods.filter(|pod| !known.contains(ending(&pod.message.uid))) {
            if all.0.len() < MOST_OWNERS {
                all.0.entry(owner(pod)).or_default().insert(ending(&pod.message.uid).into());
            }
        }
        all
    }

    fn known(&self) -> HashSet<&str> {
        self.0.values().flatten().map(String::as_str).collect()
    }
}

fn owner(pod: &Pod) -> String {
    match pod.controller() {
        Some(owner) => ending(&owner.uid).into(),
        None => format!("{}/{}", pod.namespace(), pod.name().rsplit_once('-').map_or(pod.name(), |it| it.0)),
    }
}

/// Enough of a UID to tell one node's pods apart.
fn ending(uid: &str) -> &str {
    &uid[uid.floor_char_boundary(uid.len().saturating_sub(UID_ENDING))..]
}
