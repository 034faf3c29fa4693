//! Ways to call a planner: by the book, with raw bytes, and slowly.

use futures::{StreamExt, channel::mpsc};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::{Bytes, Frame};
use prost::Message;
use sluice_proto::planner::v1::{PlanSlicesRequest, SlicePlan, planner_service_client::PlannerServiceClient};
use sluice_tests::{Server, check, eventually};
use tokio::task::JoinHandle;
use tonic::{Status, body::Body, transport::Channel};
use tonic_health::pb::{
    HealthCheckRequest, health_check_response::ServingStatus, health_client::HealthClient,
};
use tower::ServiceExt;

pub(crate) fn connect(planner: &Server) -> Channel {
    Channel::from_shared(planner.url()).expect("a URL").connect_lazy()
}

pub(crate) async fn plan(channel: &Channel, request: PlanSlicesRequest) -> Result<SlicePlan, Status> {
    let mut client = PlannerServiceClient::new(channel.clone()).max_decoding_message_size(usize::MAX);
    Ok(client.plan_slices(request).await?.into_inner().plan.expect("a plan"))
}

pub(crate) async fn health(channel: &Channel) -> ServingStatus {
    let answer = HealthClient::new(channel.clone()).check(HealthCheckRequest::default()).await;
    answer.expect("health answers").into_inner().status()
}

/// Waits for a gauge of the planner's.
pub(crate) async fn reaches(planner: &Server, gauge: &str, wanted: usize) {
    eventually(&format!("{gauge} is {wanted}"), async || {
        let value = planner.metrics().await.sum(gauge, &[]);
        check!(value == wanted as f64, "it is {value}");
        Ok(())
    })
    .await;
}

/// A PlanSlices call that has declared its length, and stays in flight until it is finished.
pub(crate) struct OpenCall {
    body: mpsc::UnboundedSender<Bytes>,
    status: JoinHandle<Status>,
}

impl OpenCall {
    pub(crate) fn declare(channel: &Channel, length: usize) -> Self {
        Self::with_headers(channel, length, &[])
    }

    pub(crate) fn with_headers(channel: &Channel, length: usize, headers: &[(&str, &str)]) -> Self {
        let (body, frames) = mpsc::unbounded::<Bytes>();
        body.unbounded_send([&[0][..], &(length as u32).to_be_bytes()].concat().into()).expect("it is open");
        let head = http::Request::post("/sluice.planner.v1.PlannerService/PlanSlices")
            .header("content-type", "application/grpc");
        let head = headers.iter().fold(head, |head, (name, value)| head.header(*name, *value));
        let frames = StreamBody::new(frames.map(|data| Ok::<_, Status>(Frame::data(data))));
        let call = channel.clone().oneshot(head.body(Body::new(frames)).expect("a request"));
        let status = tokio::spawn(async {
            let (head, body) = call.await.expect("an answer").into_parts();
            if let Some(refusal) = Status::from_header_map(&head.headers) {
                return refusal;
            }
            let body = body.collect().await.expect("a whole answer");
            body.trailers().and_then(Status::from_header_map).expect("a status")
        });
        Self { body, status }
    }

    pub(crate) fn send(&self, part: &[u8]) {
        // The planner may have refused already.
        let _ = self.body.unbounded_send(Bytes::copy_from_slice(part));
    }

    pub(crate) async fn finish(self, message: &[u8]) -> Status {
        self.send(message);
        self.body.close_channel();
        self.status().await
    }

    /// The answer, with nothing more sent.
    pub(crate) async fn status(self) -> Status {
        self.status.await.expect("the call ends")
    }

    pub(crate) fn abandon(self) {
        self.status.abort();
    }
}

pub(crate) async fn send_bytes(channel: &Channel, message: &[u8]) -> Status {
    OpenCall::declare(channel, message.len()).finish(message).await
}

pub(crate) fn encoded(pods: usize) -> Vec<u8> {
    sluice_tests::payloads::new_service(pods).encode_to_vec()
}
