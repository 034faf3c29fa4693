//! Just enough of Kubernetes' own controllers for a drain. Each takes one step in a round.

mod budgets;
mod nodes;
mod slices;
mod workloads;

pub(crate) use budgets::desired_healthy;
pub(crate) use nodes::{GRACE_SECONDS, new_pod, readiness};
pub(crate) use slices::upstream_slices;
pub(crate) use workloads::{DELETION_COST, REVISION, replicas, surplus};

use crate::simulation::scenario::Round;

pub(crate) fn reconcile(round: &mut Round) {
    let controllers = [
        workloads::deployments,
        workloads::replica_sets,
        workloads::stateful_sets,
        nodes::kubelets,
        budgets::count,
        nodes::attachments,
        nodes::instances,
    ];
    for controller in controllers {
        if !round.lags() {
            controller(round);
        }
    }
}
