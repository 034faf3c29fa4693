//! One gRPC call, and what its failure means.

use std::{error::Error, marker::PhantomData, time::Duration};

use bytes::{BufMut, Bytes};
use http::uri::PathAndQuery;
use prost::Message;
use sluice_plan::InvalidRequest;
use sluice_proto::planner::v1;
use sluice_runtime::telemetry;
use tonic::{
    Code, Request, Status,
    client::Grpc,
    codec::{Codec, DecodeBuf, Decoder, EncodeBuf, Encoder},
};
use tracing::{Instrument, info_span};

use super::replicas::Replica;

const LARGEST_PLAN: usize = 256 << 20;

/// An RPC, named by its request.
pub(super) trait Method: Message + 'static {
    const NAME: &str;
    const PATH: &str;
    type Response: Message + Default + 'static;
    type Plan: Send;

    fn plan_of(response: Self::Response) -> Option<Self::Plan>;
    fn plan_in_process(&self) -> Result<Self::Plan, InvalidRequest>;
}

impl Method for v1::PlanSlicesRequest {
    const NAME: &str = "PlanSlices";
    const PATH: &str = "/sluice.planner.v1.PlannerService/PlanSlices";
    type Response = v1::PlanSlicesResponse;
    type Plan = v1::SlicePlan;

    fn plan_of(response: Self::Response) -> Option<Self::Plan> {
        response.plan
    }

    fn plan_in_process(&self) -> Result<Self::Plan, InvalidRequest> {
        sluice_plan::plan_slices(self)
    }
}

impl Method for v1::PlanTerminationRequest {
    const NAME: &str = "PlanTermination";
    const PATH: &str = "/sluice.planner.v1.PlannerService/PlanTermination";
    type Response = v1::PlanTerminationResponse;
    type Plan = v1::TerminationPlan;

    fn plan_of(response: Self::Response) -> Option<Self::Plan> {
        response.plan
    }

    fn plan_in_process(&self) -> Result<Self::Plan, InvalidRequest> {
        sluice_plan::plan_termination(self)
    }
}

pub(super) async fn send<M: Method>(
    replica: &Replica,
    encoded: Bytes,
    limit: Duration,
) -> Result<M::Response, Status> {
    let span =
        info_span!("plan", otel.name = M::NAME, otel.kind = "client", planner = replica.authority.as_str());
    let call = async {
        let mut request = Request::new(encoded);
        telemetry::inject(request.metadata_mut());
        let mut client = Grpc::new(replica.channel.clone()).max_decoding_message_size(LARGEST_PLAN);
        client.ready().await.map_err(|error| Status::from_error(error.into()))?;
        client.unary(request, PathAndQuery::from_static(M::PATH), Encoded(PhantomData)).await
    };
    // Dropping the call resets its stream, which ends it in the planner too.
    let answer = tokio::time::timeout(limit, call.instrument(span)).await;
    let late = |_| Status::deadline_exceeded(format!("no plan within --planner-timeout ({limit:?})"));
    Ok(answer.map_err(late)??.into_inner())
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

/// Sends a request that is already encoded, so that a retry copies no snapshot, and decodes an `R`.
struct Encoded<R>(PhantomData<R>);

impl<R: Message + Default + 'static> Codec for Encoded<R> {
    type Encode = Bytes;
    type Decode = R;
    type Encoder = Self;
    type Decoder = Self;

    fn encoder(&mut self) -> Self {
        Self(PhantomData)
    }

    fn decoder(&mut self) -> Self {
        Self(PhantomData)
    }
}

impl<R> Encoder for Encoded<R> {
    type Item = Bytes;
    type Error = Status;

    fn encode(&mut self, item: Bytes, buffer: &mut EncodeBuf<'_>) -> Result<(), Status> {
        buffer.put_slice(&item);
        Ok(())
    }
}

impl<R: Message + Default> Decoder for Encoded<R> {
    type Item = R;
    type Error = Status;

    fn decode(&mut self, buffer: &mut DecodeBuf<'_>) -> Result<Option<R>, Status> {
        R::decode(buffer).map(Some).map_err(|error| Status::data_loss(error.to_string()))
    }
}
