//! Plans drains and terminations.
//!
//! Progress is stored on the Nodes and Pods themselves, so each plan starts from nothing but its snapshot
//! and takes one step. Every write is safe whether or not the plan's other writes succeed.

mod blocker;
mod budgets;
mod clock;
mod conditions;
mod deadline;
mod departure;
mod drain;
mod eviction;
mod fence;
mod floor;
mod forecast;
mod groups;
mod instance;
mod marks;
mod node;
mod outcome;
mod pod;
mod policy;
mod release;
mod selection;
mod snapshot;
mod stages;
#[cfg(test)]
mod tests;
mod volumes;
mod withdrawal;

use sluice_proto::planner::v1::{PlanTerminationRequest, TerminationPlan};

use self::{outcome::Plan, snapshot::Snapshot};
use crate::InvalidRequest;

/// Plans the next step of every drain and termination.
pub fn plan_termination(request: &PlanTerminationRequest) -> Result<TerminationPlan, InvalidRequest> {
    let snapshot = Snapshot::read(request)?;
    let drains = drain::find(&snapshot);
    let mut plan = Plan::new(&snapshot, &drains);

    // Pods are planned across all nodes at once, since floors and budgets span them.
    let outcomes = departure::plan_pods(&snapshot, &drains);
    let witness_uids = floor::witnesses(&snapshot, &outcomes);
    for (pod, outcome) in outcomes {
        plan.add_pod(pod, outcome);
    }
    snapshot.pods.iter().filter_map(|pod| pod.in_doubt_until).for_each(|end| plan.recheck_at(end));
    for drain in &drains {
        stages::advance(&snapshot, drain, &mut plan);
    }
    fence::add_finalizers(&snapshot, &drains, &mut plan);

    let forecast = snapshot.policy.forecast.then(|| forecast::make(&snapshot, &drains));
    Ok(TerminationPlan { forecast, witness_uids, ..plan.finish() })
}
