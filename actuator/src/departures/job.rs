//! One write for one pod, from the plan that asked for it until its effect is known.

use sluice_proto::planner::v1;

use crate::{
    index::{Labels, Pod},
    termination::Guarded,
};

#[derive(Debug)]
pub struct Job {
    /// The pod that it is for, which is not the target of a reservation.
    pub pod: v1::ObjectRef,
    pub guarded: Guarded,
    /// The positions of the floors that it relies on, among those of its plan.
    pub floors: Vec<usize>,
    pub assumptions: Vec<Assumption>,
    /// What the pod's drain asked when it was planned.
    pub(super) ask: Option<v1::Ask>,
    /// Tells it from other jobs for the pod. The tracker gives it out.
    pub(super) ticket: u64,
}

/// What an eviction rests on that a late watch may have wrong. An eviction names no resourceVersion, so this is read
/// afresh before it is sent.
#[derive(Debug, Clone, PartialEq)]
pub enum Assumption {
    /// The pod is as the snapshot had it. An earlier leader may have put it back in service, or released it.
    Unchanged,
    /// This owner is gone or wants no pods, which is why no replacement is started.
    Unwanted(v1::OwnerRef),
}

/// A pod that a plan counts on to keep a floor.
///
/// The pod watch can be behind by any amount. It may not have shown that this pod has failed, or was withdrawn by
/// the last leader.
#[derive(Debug, Clone)]
pub struct Witness {
    pub name: String,
    pub(super) uid: String,
    pub(super) labels: Labels,
}

impl Witness {
    /// `fresh` is the pod of its name, read afresh.
    pub fn still_serves(&self, fresh: Option<Pod>) -> bool {
        fresh.is_some_and(|fresh| {
            fresh.in_service && fresh.endpoint_facts().uid == self.uid && fresh.labels == self.labels
        })
    }
}
