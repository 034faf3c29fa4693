//! `PlannerService`: each RPC is one call into the core. The layers choose the thread that it runs on.

use sluice_plan::shared::{REVISION, REVISION_KEY};
use sluice_proto::planner::v1::{
    PlanDeparturesRequest, PlanDeparturesResponse, PlanDrainsRequest, PlanDrainsResponse,
    PlanEndpointsRequest, PlanEndpointsResponse, PlanTerminationRequest, PlanTerminationResponse,
    planner_service_server::PlannerService,
};
use tonic::{Request, Response, Status};

use crate::status;

/// `PlanSlices` is not here, since [`crate::slices`] answers it without decoding the request.
pub(crate) struct Planner;

#[tonic::async_trait]
impl PlannerService for Planner {
    async fn plan_endpoints(
        &self,
        request: Request<PlanEndpointsRequest>,
    ) -> Result<Response<PlanEndpointsResponse>, Status> {
        let plan = sluice_plan::plan_endpoints(request.get_ref()).map_err(status::unplannable)?;
        Ok(Response::new(PlanEndpointsResponse { plan: Some(plan) }))
    }

    async fn plan_termination(
        &self,
        request: Request<PlanTerminationRequest>,
    ) -> Result<Response<PlanTerminationResponse>, Status> {
        let plan = sluice_plan::plan_termination(request.get_ref()).map_err(status::unplannable)?;
        Ok(Response::new(PlanTerminationResponse { plan: Some(plan) }))
    }

    async fn plan_drains(
        &self,
        request: Request<PlanDrainsRequest>,
    ) -> Result<Response<PlanDrainsResponse>, Status> {
        let plan = sluice_plan::plan_drains(request.get_ref()).map_err(status::unplannable)?;
        Ok(Response::new(PlanDrainsResponse { plan: Some(plan) }))
    }

    async fn plan_departures(
        &self,
        request: Request<PlanDeparturesRequest>,
    ) -> Result<Response<PlanDeparturesResponse>, Status> {
        require_same_webhooks(&request)?;
        let plan = sluice_plan::plan_departures(request.get_ref()).map_err(status::unplannable)?;
        Ok(Response::new(PlanDeparturesResponse { plan: Some(plan) }))
    }
}

/// With `policy.admission`, a plan counts on the caller's webhooks to keep a held pod unready. Webhooks of another
/// revision would read the marks differently, and the pod could be evicted in service.
fn require_same_webhooks(request: &Request<PlanDeparturesRequest>) -> Result<(), Status> {
    let has_webhooks = request.get_ref().policy.as_ref().is_some_and(|policy| policy.admission);
    if has_webhooks && request.metadata().get(REVISION_KEY).is_none_or(|theirs| theirs != REVISION) {
        return Err(Status::unimplemented(format!(
            "policy.admission needs the webhooks of this release's actuator ({REVISION_KEY}: {REVISION})"
        )));
    }
    Ok(())
}
