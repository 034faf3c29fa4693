//! What the judges are told of how Sluice came to a write, and of what a caller heard.

pub(crate) use sluice_proto::planner::v1::Waiver;

use crate::simulation::cluster::{Actor, Kind};

/// By kind, how much of the store's log a watch has shown.
pub(crate) type Watched = [usize; Kind::COUNT];

/// A plan, or a review, as far as it bears on one object.
#[derive(Clone)]
pub(crate) struct Decision {
    pub(crate) actor: Actor,
    /// How long the store's log was when the plan reached the actuator, or when the review began or last
    /// read its pod. What happened before then, Sluice could have found out.
    pub(crate) read_at: usize,
    pub(crate) watched: Watched,
    /// How long the log was when this process first listed the Nodes.
    pub(crate) first_saw_nodes: usize,
    /// Those that Sluice named for this pod.
    pub(crate) waivers: Vec<Waiver>,
    /// Whether a fault may have kept a review from its answer.
    pub(crate) was_troubled: bool,
}

/// The answer to a caller's eviction.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Heard {
    /// 201, and the pod is terminating.
    Accepted,
    /// 201 for an eviction that Sluice turned into a dry run.
    Promised,
    Refused,
    /// The API server refused that dry run, after Sluice had recorded its promise.
    RefusedAfterPromise,
    /// 500, after which the pod may go or stay.
    Unknown,
}
