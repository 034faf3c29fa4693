//! Picks the pod that a ReplicaSet is to delete when a released pod goes back to it: the *spare*.
//!
//! Left to itself, a ReplicaSet deletes from the node that has most of its pods, and so might take an old pod that nobody
//! asked for. It goes by the deletion cost before that, so the spare gets the lowest before the other pod goes back.

use std::cmp::Reverse;

use foldhash::{HashMap, HashSet};
use sluice_names as names;

use crate::departure::facts::{
    answer::Answer,
    pod::Pod,
    snapshot::Snapshot,
    workloads::{replicas, wants_no_pods},
};

pub(crate) struct Spares<'a> {
    snapshot: &'a Snapshot<'a>,
    /// By UID, the ReplicaSets that have released a pod or are getting one back.
    sets: HashMap<&'a str, Set<'a>>,
}

struct Set<'a> {
    /// Its pods, in the order in which they are to be deleted.
    pods: Vec<&'a Pod<'a>>,
    /// How many it has too many, with those that this plan gives back. It is negative while it has too few.
    excess: i64,
    gets_a_pod_back: bool,
}

impl<'a> Spares<'a> {
    pub(crate) fn new(snapshot: &'a Snapshot<'a>) -> Self {
        let mut sets = HashMap::default();
        let mut nodes_left = HashSet::default();
        for pod in snapshot.pods.iter().filter(|pod| pod.is_released() || pod.is_going_back()) {
            if let Some(set) = snapshot.replica_set_of(pod).filter(|it| !wants_no_pods(it)) {
                let new = || Set { pods: Vec::new(), excess: -replicas(set), gets_a_pod_back: false };
                sets.entry(&*set.uid).or_insert_with(new).gets_a_pod_back |= !pod.is_released();
                nodes_left.insert((&*set.uid, &*pod.message.node_name));
            }
        }
        for pod in snapshot.pods.iter().filter(|pod| pod.is_live() && !pod.is_released()) {
            if let Some(set) = pod.controller().and_then(|it| sets.get_mut(&*it.uid)) {
                set.excess += 1;
                // One that is on its way out may not be deleted before its delay is over.
                let may_go = !pod.message.ready || (pod.is_in_service() && !pod.is_going_back());
                set.pods.extend(may_go.then_some(pod));
            }
        }
        // Unready pods go first whatever their cost. The youngest of the rest is the replacement. Creation times
        // are whole seconds, so among equals it is one on another node than the pod that it replaced.
        for (&uid, set) in &mut sets {
            set.pods.sort_by_key(|pod| {
                let is_on_old_node = nodes_left.contains(&(uid, &*pod.message.node_name));
                let age = (Reverse(pod.creation_time()), is_on_old_node);
                (pod.message.ready, !pod.marks.is_spare(), age, pod.name())
            });
        }
        Self { snapshot, sets }
    }

    /// Whether a spare has yet to get its cost before this released pod can go back.
    pub(crate) fn is_awaited_by(&self, pod: &Pod<'a>) -> bool {
        let set = pod.home.and_then(|it| self.sets.get(&*it.uid));
        set.is_some_and(|set| self.first(set, set.excess + 1).any(|it| !it.marks.is_spare()))
    }

    /// Counts a released pod that goes back, or waits only for its spare.
    pub(crate) fn give_back(&mut self, pod: &Pod<'a>) {
        if let Some(set) = pod.home.and_then(|it| self.sets.get_mut(&*it.uid)) {
            (set.excess, set.gets_a_pod_back) = (set.excess + 1, true);
        }
    }

    /// Call this once every released pod has had its turn.
    pub(crate) fn includes(&self, pod: &Pod<'a>) -> bool {
        let set = pod.controller().and_then(|it| self.sets.get(&*it.uid));
        set.is_some_and(|set| self.of(set).any(|it| it.name() == pod.name()))
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = &'a Pod<'a>> {
        self.sets.values().flat_map(|set| self.of(set))
    }

    fn of(&self, set: &Set<'a>) -> impl Iterator<Item = &'a Pod<'a>> {
        self.first(set, if set.gets_a_pod_back { set.excess } else { 0 })
    }

    /// Those of the first pods to be deleted that need a cost, and can be given one.
    fn first(&self, set: &Set<'a>, count: i64) -> impl Iterator<Item = &'a Pod<'a>> {
        set.pods.iter().copied().take(count.try_into().unwrap_or(0)).filter(|pod| {
            let is_refused = pod.history.refused_write.as_ref().is_some_and(|it| Answer::of(it).is_refusal());
            let can_be_marked = pod.annotation(names::DELETION_COST).is_none()
                && pod.is_writable()
                && !is_refused
                && !pod.is_unpatchable(self.snapshot.policy);
            pod.marks.is_spare() || (pod.message.ready && can_be_marked)
        })
    }
}
