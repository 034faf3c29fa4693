//! A node's drain: its stages, and which of its pods are asked to leave now.
//!
//! How a pod leaves is the business of `departure`. Progress is stored on the Node, so each plan starts from
//! nothing but its snapshot and takes one step.
//!
//! 1. `snapshot` checks and indexes the request.
//! 2. `progress` finds each node's `goal`, its `groups` of pods, its `volumes` and its `deadline`, from its
//!    `record` and `options`. `successors` tells which pods have come back, and `traffic` which still serve.
//! 3. `stages` takes the next step: `patch`, `conditions`, `instance`.
//! 4. `plan` gathers the writes and the asks.

mod blocker;
mod conditions;
mod deadline;
mod goal;
mod groups;
mod instance;
mod node;
mod options;
mod patch;
mod plan;
mod progress;
mod record;
mod snapshot;
mod stages;
mod successors;
mod traffic;
mod volumes;

pub use goal::{has_finalizer, is_asked_to_drain, is_kept, is_terminating};
pub use node::Place;
pub use options::DrainOptions;
pub(crate) use progress::{Drain, find};
use sluice_proto::planner::v1::{DrainPlan, PlanDrainsRequest};
pub(crate) use snapshot::{Lists, Snapshot};

use self::plan::Plan;
use crate::InvalidRequest;

/// Plans the stages of some nodes' drains, and says which of their pods are asked to leave.
pub fn plan_drains(request: &PlanDrainsRequest) -> Result<DrainPlan, InvalidRequest> {
    let snapshot = Snapshot::read(Lists {
        now: request.now,
        policy: request.policy.as_ref(),
        nodes: &request.nodes,
        pods: &request.pods,
        volume_claims: &request.volume_claims,
        volume_attachments: &request.volume_attachments,
        node_claims: &request.node_claims,
        instances: &request.instances,
        other_draining_nodes: request.other_draining_nodes,
        services: &request.services,
        scheduled_pod_uids: &request.scheduled_pod_uids,
        deadline_set_times: &request.deadline_set_times,
        no_open_node: request.no_open_node,
    })?;
    Ok(advance(&snapshot, &find(&snapshot)))
}

pub(crate) fn advance<'a>(snapshot: &Snapshot<'a>, drains: &[Drain<'_, 'a>]) -> DrainPlan {
    let mut plan = Plan::new(snapshot, drains);
    for drain in drains {
        stages::advance(snapshot, drain, &mut plan);
    }
    patch::add_finalizers(snapshot, drains, &mut plan);
    plan.finish()
}
