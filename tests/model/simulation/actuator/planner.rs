//! The real core, behind a connection that is slow and sometimes fails.

use std::time::Duration;

use sluice_actuator::cluster::PlannerError;
use sluice_plan::InvalidRequest;
use sluice_proto::planner::v1::{self, SliceOperation};

use super::link::Link;
use crate::simulation::bug::Bug;

/// The plan is made at once and arrives later, so it is as old as it can be.
pub(super) async fn deliver<Plan>(
    link: &Link,
    plan: Result<Plan, InvalidRequest>,
) -> Result<Plan, PlannerError> {
    if let Err(error) = &plan {
        link.world.violate(format!("invalid snapshot: {error}"));
    }
    link.travel().await;
    if link.fault(15) {
        link.world.lock().faults.note_trouble(Duration::ZERO);
        return Err(tonic::Status::unavailable("no planner").into());
    }
    Ok(plan?)
}

pub(super) async fn plan_slices(
    link: &Link,
    mut request: v1::PlanSlicesRequest,
) -> Result<v1::SlicePlan, PlannerError> {
    let has = |bug| link.world.has(bug);
    // The planner finds no slice older than another when versions are not numbers.
    for slice in request.slices.iter_mut().filter(|_| has(Bug::NoRenewal)) {
        slice.resource_version.push('?');
    }
    let mut plan = deliver(link, sluice_plan::plan_slices(&request)).await?;
    for slice in plan.writes.iter_mut().filter_map(|write| write.slice.as_mut()) {
        if has(Bug::NoRenewal) {
            slice.resource_version.retain(|character| character != '?');
        }
        if has(Bug::PlanOverreaches) {
            slice.namespace = "kube-system".into();
        }
    }
    if has(Bug::WritesInReverse) {
        plan.writes.reverse();
    }
    if has(Bug::SurplusSlicesKept) {
        plan.writes.retain(|write| write.operation() != SliceOperation::Delete);
    }
    Ok(plan)
}
