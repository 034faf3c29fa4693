use sluice_proto::planner::v1::{PlanTerminationRequest, TerminationPlan};

use crate::InvalidRequest;

/// Plans the next step of every drain and termination.
pub fn plan_termination(_: &PlanTerminationRequest) -> Result<TerminationPlan, InvalidRequest> {
    Err(InvalidRequest::new("now", "is required"))
}
