//! One gRPC call, and what its failure means.

use std::{error::Error, time::Duration};

use bytes::Bytes;
use http::uri::PathAndQuery;
use prost::Message;
use sluice_plan::InvalidRequest;
use sluice_proto::{
    codec::{Codec, Encoded},
    planner::v1,
};
use sluice_runtime::telemetry;
use tokio::time::timeout;
use tonic::{Code, Request, Status, client::Grpc};
use tracing::{Instrument, info_span};

use super::replicas::Replica;

const LARGEST_PLAN: usize = 256 << 20;
const HEALTH_CHECK: &str = "/grpc.health.v1.Health/Check";

/// An RPC, named by its request.
pub(super) trait Method: Message + Default + 'static {
    const NAME: &str;
    const PATH: &str;
    /// Whether every released planner serves it. If not, an older planner's `UNIMPLEMENTED` is expected.
    const ALWAYS_SERVED: bool = false;
    type Response: Message + Default + 'static;
    type Plan: Send;

    fn pod_count(&self) -> usize;
    fn plan_of(response: Self::Response) -> Option<Self::Plan>;
    fn plan_in_process(&self) -> Result<Self::Plan, InvalidRequest>;
}

impl Method for v1::PlanSlicesRequest {
    const NAME: &str = "PlanSlices";
    const PATH: &str = "/sluice.planner.v1.PlannerService/PlanSlices";
    const ALWAYS_SERVED: bool = true;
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
    answer.map_err(|_| Status::deadline_exceeded(format!("no plan within --planner-timeout ({limit:?})")))?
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
) -> Result<R, Status> {
    let mut request = Request::new(Encoded(encoded));
    telemetry::inject(request.metadata_mut());
    let mut client = Grpc::new(replica.channel.clone()).max_decoding_message_size(LARGEST_PLAN);
    client.ready().await.map_err(|error| Status::from_error(error.into()))?;
    Ok(client.unary(request, PathAndQuery::from_static(path), Codec::default()).await?.into_inner())
}

/// Whether the planner is of an older release than this actuator, as during a rolling upgrade.
pub(super) fn is_too_old<M: Method>(status: &Status) -> bool {
    status.code() == Code::Unimplemented && !M::ALWAYS_SERVED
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
