//! `PlanSlices`, answered from the request's bytes. Decoding a large one would cost more than planning it.

use std::{convert::Infallible, future::ready};

use bytes::{Buf, Bytes};
use sluice_plan::shared::plan_encoded_slices;
use sluice_proto::planner::v1::{PlanSlicesResponse, planner_service_server::SERVICE_NAME};
use tonic::{
    Request, Response, Status,
    body::Body,
    codec::{Codec, DecodeBuf, Decoder},
    server::Grpc,
    service::AxumBody,
};
use tonic_prost::ProstEncoder;
use tower::service_fn;

use crate::status;

pub(crate) fn path() -> String {
    format!("/{SERVICE_NAME}/PlanSlices")
}

pub(crate) async fn call(request: http::Request<AxumBody>) -> Result<http::Response<Body>, Infallible> {
    let mut grpc = Grpc::new(Undecoded).max_decoding_message_size(usize::MAX);
    Ok(grpc.unary(service_fn(|request| ready(plan(&request))), request).await)
}

fn plan(request: &Request<Bytes>) -> Result<Response<PlanSlicesResponse>, Status> {
    // This is tonic's code for such a request. The layers replace it with the fault's place.
    let garbled = || Status::internal("the request cannot be decoded");
    let plan = plan_encoded_slices(request.get_ref()).ok_or_else(garbled)?.map_err(status::unplannable)?;
    Ok(Response::new(PlanSlicesResponse { plan: Some(plan) }))
}

struct Undecoded;

impl Codec for Undecoded {
    type Encode = PlanSlicesResponse;
    type Decode = Bytes;
    type Encoder = ProstEncoder<PlanSlicesResponse>;
    type Decoder = Self;

    fn encoder(&mut self) -> Self::Encoder {
        ProstEncoder::new(Default::default())
    }

    fn decoder(&mut self) -> Self {
        Self
    }
}

impl Decoder for Undecoded {
    type Item = Bytes;
    type Error = Status;

    fn decode(&mut self, buffer: &mut DecodeBuf<'_>) -> Result<Option<Bytes>, Status> {
        Ok(Some(buffer.copy_to_bytes(buffer.remaining())))
    }
}
