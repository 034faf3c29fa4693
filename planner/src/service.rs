//! `PlannerService`: each RPC is one call into the core. The layers choose the thread that it runs on.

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
        let plan = sluice_plan::plan_departures(request.get_ref()).map_err(status::unplannable)?;
        Ok(Response::new(PlanDeparturesResponse { plan: Some(plan) }))
    }
}
