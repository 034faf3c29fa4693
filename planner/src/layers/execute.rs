//! Decodes, plans and encodes: in place for a small request, on a thread of its own for a large one.

use std::{
    future::ready,
    num::NonZero,
    panic::AssertUnwindSafe,
    sync::Arc,
    task::{Context, Poll},
    thread,
};

use futures::{FutureExt, executor::block_on, future::BoxFuture};
use http::{Request, Response};
use http_body_util::{BodyExt, Full};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tonic::{Code, Status, body::Body, service::Routes};
use tower::{Service, ServiceExt};
use tracing::Span;

use super::{
    receive::Received,
    step::{self, Answer},
};
use crate::{
    metrics::{self, Held},
    status,
};

/// About a hundred pods. Up to here, planning costs little more than changing threads would.
const LARGEST_IN_PLACE: usize = 32 << 10;
/// The semaphore counts memory in these, since it takes at most `u32::MAX` at a time.
const UNIT: usize = 1024;

#[derive(Clone)]
pub(super) struct Execute {
    services: Routes,
    capacity: usize,
    memory: Arc<Semaphore>,
    threads: Arc<Semaphore>,
}

impl Service<Request<Received>> for Execute {
    type Response = Response<Body>;
    type Error = Status;
    type Future = BoxFuture<'static, Answer>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Status>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<Received>) -> Self::Future {
        let in_place =
            request.body().message().len() <= LARGEST_IN_PLACE && !step::method(&request).takes_text;
        if in_place {
            self.clone().in_place(request).boxed()
        } else {
            self.clone().on_thread(request).boxed()
        }
    }
}

impl Execute {
    pub(super) fn new(services: Routes, capacity: usize) -> Self {
        let cores = thread::available_parallelism().map_or(1, NonZero::get);
        let memory = Arc::new(Semaphore::new(capacity.div_ceil(UNIT)));
        Self { services, capacity, memory, threads: Arc::new(Semaphore::new(cores)) }
    }

    /// It takes nothing from the budget: each I/O thread works on one at a time, and it must not have to
    /// queue behind large ones.
    async fn in_place(self, request: Request<Received>) -> Answer {
        self.need(&request)?;
        answer(self.services, request).await
    }

    async fn on_thread(self, request: Request<Received>) -> Answer {
        let thread = acquire(&self.threads, 1).await;
        let span = Span::current();
        // The job owns what it reserved, because it runs on even if its caller goes away.
        let job = async move {
            let need = self.need(&request)?;
            let _memory = acquire(&self.memory, need.div_ceil(UNIT)).await;
            let _held = (thread, Held::new(&metrics::RESERVED, need));
            answer(self.services, request).await
        };
        let joined = tokio::task::spawn_blocking(move || span.in_scope(|| block_on(job))).await;
        joined.unwrap_or_else(|_| Err(panicked()))
    }

    /// The memory for tonic's copy of the request, its decoded form, and a plan half that large.
    fn need(&self, request: &Request<Received>) -> Result<usize, Status> {
        let message = request.body().message();
        let need = message.len() + step::method(request).weigh(message)? * 3 / 2;
        if need > self.capacity {
            let limit = self.capacity;
            return Err(status::too_large(format!(
                "planning the request would take about {need} bytes, and --memory-budget leaves {limit}"
            )));
        }
        Ok(need)
    }
}

async fn acquire(semaphore: &Arc<Semaphore>, permits: usize) -> OwnedSemaphorePermit {
    let permits = u32::try_from(permits).expect("the budget is at most 1024Gi");
    semaphore.clone().acquire_many_owned(permits).await.expect("the semaphore is never closed")
}

/// Runs the service to its last byte. Nothing in it waits for I/O.
async fn answer(services: Routes, request: Request<Received>) -> Answer {
    let method = step::method(&request);
    let (head, received) = request.into_parts();
    let request = Request::from_parts(head, Body::new(Full::new(received.framed())));
    let work = async {
        let Ok(response) = services.oneshot(request).await;
        if let Some(status) = Status::from_header_map(response.headers()) {
            return Err(status);
        }
        // tonic encodes when the body is read, which would be back on an I/O thread.
        let (head, body) = response.into_parts();
        let encoded = body.collect().await?;
        let trailers = ready(encoded.trailers().cloned().map(Ok));
        Ok(Response::from_parts(head, Body::new(Full::new(encoded.to_bytes()).with_trailers(trailers))))
    };
    let answer = AssertUnwindSafe(work).catch_unwind().await.map_err(|_| panicked())?;
    answer.map_err(|status| match status.code() {
        // tonic reports a request that does not decode as its own failure.
        Code::Internal => method.diagnose(received.message()).unwrap_or(status),
        // Its headers were read back as metadata, and would be sent twice.
        code => Status::with_details(code, status.message(), status.details().to_vec().into()),
    })
}

fn panicked() -> Status {
    Status::internal("the planner failed on this request, which is a bug; its log has the details")
}

#[cfg(test)]
mod tests {
    use clap::Parser;
    use prost::Message;
    use sluice_proto::planner::v1::{PlanSlicesRequest, planner_service_server::SERVICE_NAME};

    use super::*;
    use crate::{Args, layers, schema};

    /// Calls the layers with a request of about `size` bytes, around a service that runs `handler`.
    async fn call(size: usize, handler: fn() -> Status) -> Status {
        let path = format!("/{SERVICE_NAME}/PlanSlices");
        let mut services = Routes::default();
        let service = tower::service_fn(move |_| async move { Ok(handler().into_http::<Body>()) });
        *services.axum_router_mut() = services.clone().into_axum_router().route_service(&path, service);

        let message =
            PlanSlicesRequest { taken_names: vec!["x".repeat(size)], ..Default::default() }.encode_to_vec();
        let framed = [&[0][..], &(message.len() as u32).to_be_bytes(), &message].concat();
        let request = Request::post(&path).extension(schema::methods(&[SERVICE_NAME])[&path].clone());
        let request = request.body(Body::new(Full::new(bytes::Bytes::from(framed)))).unwrap();
        let stack = layers::stack(&Args::parse_from(["sluice-planner"]).limits, services);
        stack.oneshot(request).await.unwrap_err()
    }

    #[tokio::test]
    async fn a_panic_becomes_internal_on_either_kind_of_thread() {
        for size in [10, 2 * LARGEST_IN_PLACE] {
            assert_eq!(call(size, || panic!("planted")).await.code(), Code::Internal);
        }
    }

    #[tokio::test]
    async fn only_large_requests_leave_the_io_thread() {
        let report = || Status::aborted(format!("{:?}", thread::current().id()));
        assert_eq!(call(10, report).await.message(), report().message());
        assert_ne!(call(2 * LARGEST_IN_PLACE, report).await.message(), report().message());
    }
}
