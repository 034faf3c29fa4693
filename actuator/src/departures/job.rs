//! One write for one pod, from the plan that asked for it until its effect is known.

use std::collections::BTreeMap;

use jiff::Timestamp;
use sluice_objects::requests::pods_of;
use sluice_plan::shared::keeps_floor;
use sluice_proto::planner::v1::{self, termination_write::Action};

use super::watched::{Shown, Siblings};
use crate::termination::Guarded;

#[derive(Debug)]
pub struct Job {
    /// The pod that it is for, which is not the target of a reservation.
    pub pod: v1::ObjectRef,
    pub guarded: Guarded,
    /// Whether it is sent only once the earlier jobs of its plan for its pods have been accepted.
    pub is_follow_up: bool,
    /// The positions of the floors that it relies on, among those of its plan.
    pub floors: Vec<usize>,
    pub(super) shown: Option<Shown>,
    pub(super) siblings: Option<Siblings>,
    /// What the pod's drain asked when it was planned.
    pub(super) ask: Option<v1::Ask>,
    /// Tells it from other jobs for the pod. The tracker gives it out.
    pub(super) ticket: u64,
}

impl Job {
    /// The pods in whose histories it belongs. A reservation may be for several.
    pub(super) fn pods(&self) -> impl Iterator<Item = &v1::ObjectRef> {
        pods_of(&self.guarded.write)
    }

    /// The Node whose drain is the ground for this write, if the write cannot be taken back. A release cannot once
    /// the replacement serves.
    pub fn drained_node(&self) -> Option<&str> {
        let write = &self.guarded.write;
        let is_final = match &write.action {
            Some(Action::Evict(eviction)) => !eviction.dry_run,
            Some(Action::Delete(_)) => true,
            _ => write.effect() == v1::Effect::Releases,
        };
        let is_asked = |ask: &v1::Ask| ask.turn() == v1::Turn::Now || ask.deadline.is_some();
        (is_final && self.ask.as_ref().is_some_and(is_asked)).then_some(&write.node_name)
    }
}

/// A pod that a plan counts on to keep a floor.
///
/// The pod watch can be behind by any amount. It may not have shown that this pod has failed, was withdrawn by
/// the last leader, or is being let through by a review.
#[derive(Debug, Clone)]
pub struct Witness {
    pub name: String,
    uid: String,
    labels: BTreeMap<String, String>,
    ready_time: Option<sluice_proto::Timestamp>,
}

impl Witness {
    pub(super) fn of(pod: &v1::Pod) -> Self {
        Self {
            name: pod.name.clone(),
            uid: pod.uid.clone(),
            labels: pod.labels.clone(),
            ready_time: ready_time(pod),
        }
    }

    /// `fresh` is the pod of its name, read afresh.
    pub fn still_serves(&self, fresh: Option<v1::Pod>, now: Timestamp) -> bool {
        // One that has been unready in between may be too new to count, for its balancer or its `minReadySeconds`.
        let has_stayed_ready = |it: &v1::Pod| self.ready_time.is_none() || self.ready_time == ready_time(it);
        let is_same = |it: &v1::Pod| it.uid == self.uid && it.labels == self.labels;
        fresh.is_some_and(|it| is_same(&it) && has_stayed_ready(&it) && keeps_floor(&it, now))
    }
}

fn ready_time(pod: &v1::Pod) -> Option<sluice_proto::Timestamp> {
    pod.lifecycle.as_ref()?.ready_time
}
