//! One gRPC call, and what its failure means.

use std::{error::Error, time::Duration};

use bytes::Bytes;
use http::uri::PathAndQuery;
use prost::Message;
use sluice_plan::{
    InvalidRequest,
    shared::{REVISION, REVISION_KEY},
};
use sluice_proto::{
    codec::{Codec, Encoded},
    planner::v1,
};
use sluice_runtime::telemetry;
use tokio::time::timeout;
use tonic::{Code, Request, Response, Status, client::Grpc, metadata::MetadataValue};
use tracing::{Instrument, info_span};

use super::replicas::Replica;

const LARGEST_PLAN: usize = 256 << 20;
const HEALTH_CHECK: &str = "/grpc.health.v1.Health/Check";

/// An RPC, named by its request.
pub(super) trait Method: Message + Default + 'static {
    const NAME: &str;
    const PATH: &str;
    /// Whether only a planner of this actuator's [`REVISION`] may make its plans. Slices have no marks to disagree on.
    const NEEDS_SAME_REVISION: bool = true;
    type Response: Message + Default + 'static;
    type Plan: Send;

    fn pod_count(&self) -> usize;
    fn plan_of(response: Self::Response) -> Option<Self::Plan>;
    fn plan_in_process(&self) -> Result<Self::Plan, InvalidRequest>;
}

impl Method for v1::PlanSlicesRequest {
    const NAME: &str = "PlanSlices";
    const PATH: &str = "/sluice.planner.v1.PlannerService/PlanSlices";
    const NEEDS_SAME_REVISION: bool = false;
    type Response = v1::PlanSlicesResponse;
    type Plan = v1::SlicePlan;

    fn pod_count(&self) -> usize {
        self.pods.len()
    }

    fn plan_of(response: Self::Response) -> Option<Self::Plan> {
        response.plan
    }

    fn plan_in_process(&self) -> Result<Self::Plan, InvalidRequest> {
        sluice_plan::plan_slices(self)
    }
}

impl Method for v1::PlanDrainsRequest {
    const NAME: &str = "PlanDrains";
    const PATH: &str = "/sluice.planner.v1.PlannerService/PlanDrains";
    type Response = v1::PlanDrainsResponse;
    type Plan = v1::DrainPlan;

    fn pod_count(&self) -> usize {
        self.pods.len()
    }

    fn plan_of(response: Self::Response) -> Option<Self::Plan> {
        response.plan
    }

    fn plan_in_process(&self) -> Result<Self::Plan, InvalidRequest> {
        sluice_plan::plan_drains(self)
    }
}

impl Method for v1::PlanDeparturesRequest {
    const NAME: &str = "PlanDepartures";
    const PATH: &str = "/sluice.planner.v1.PlannerService/PlanDepartures";
    type Response = v1::PlanDeparturesResponse;
    type Plan = v1::DeparturePlan;

    fn pod_count(&self) -> usize {
        self.pods.len()
    }

    fn plan_of(response: Self::Response) -> Option<Self::Plan> {
        response.plan
    }

    fn plan_in_process(&self) -> Result<Self::Plan, InvalidRequest> {
        sluice_plan::plan_departures(self)
    }
}

pub(super) async fn send<M: Method>(
    replica: &Replica,
    encoded: Bytes,
    limit: Duration,
) -> Result<M::Response, Status> {
    let span =
        info_span!("plan", otel.name = M::NAME, otel.kind = "client", planner = replica.authority.as_str());
    // Dropping the call resets its stream, which ends it in the planner too.
    let answer = timeout(limit, unary(replica, M::PATH, encoded).instrument(span)).await;
    let late = |_| Status::deadline_exceeded(format!("no plan within --planner-timeout ({limit:?})"));
    let response = answer.map_err(late)??;
    if M::NEEDS_SAME_REVISION && !has_our_revision(&response) {
        // UNAVAILABLE sends the call on to the next replica, which may have been upgraded already.
        return Err(Status::unavailable("the planner is of another release than this actuator"));
    }
    Ok(response.into_inner())
}

/// Whether the replica responds, and may plan departures for this actuator.
pub(super) async fn can_plan(replica: &Replica, limit: Duration) -> bool {
    let response = timeout(limit, unary::<()>(replica, HEALTH_CHECK, Bytes::new())).await;
    matches!(response, Ok(Ok(response)) if has_our_revision(&response))
}

/// Whether the replica answers at all. Its health service does so under any load.
pub(super) async fn is_alive(replica: &Replica, limit: Duration) -> bool {
    let answer = timeout(limit, unary::<()>(replica, HEALTH_CHECK, Bytes::new())).await;
    answer.is_ok_and(|answer| !answer.is_err_and(|status| is_transient(&status)))
}

async fn unary<R: Message + Default + 'static>(
    replica: &Replica,
    path: &'static str,
    encoded: Bytes,
) -> Result<Response<R>, Status> {
    let mut request = Request::new(Encoded(encoded));
    request.metadata_mut().insert(REVISION_KEY, MetadataValue::from_static(REVISION));
    telemetry::inject(request.metadata_mut());
    let mut client = Grpc::new(replica.channel.clone()).max_decoding_message_size(LARGEST_PLAN);
    client.ready().await.map_err(|error| Status::from_error(error.into()))?;
    client.unary(request, PathAndQuery::from_static(path), Codec::default()).await
}

fn has_our_revision<R>(response: &Response<R>) -> bool {
    response.metadata().get(REVISION_KEY).is_some_and(|theirs| theirs == REVISION)
}

/// Whether another replica, or this one a little later, may do better. A status that has a source was made
/// here from a broken connection, whatever its code.
pub(super) fn is_transient(status: &Status) -> bool {
    status.source().is_some() || matches!(status.code(), Code::Unavailable | Code::Cancelled | Code::Unknown)
}

/// Whether the same code would fail the same way in process.
pub(super) fn is_about_the_snapshot(status: &Status) -> bool {
    !is_transient(status) && matches!(status.code(), Code::InvalidArgument | Code::Internal)
}
