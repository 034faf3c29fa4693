use sluice_proto::planner::v1::{PlanEndpointsRequest, PlanSlicesRequest, SlicePlan};

use crate::InvalidRequest;

/// Plans the EndpointSlices of one Service from its pods.
pub fn plan_slices(request: &PlanSlicesRequest) -> Result<SlicePlan, InvalidRequest> {
    request.service.as_ref().ok_or_else(|| InvalidRequest::new("service", "is required"))?;
    Ok(SlicePlan::default())
}

/// Plans EndpointSlices from ready-made endpoints.
pub fn plan_endpoints(_: &PlanEndpointsRequest) -> Result<SlicePlan, InvalidRequest> {
    Err(InvalidRequest::new("namespace", "is required"))
}
