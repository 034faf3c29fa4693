//! A span, metrics and a log line for each call.

use std::time::Instant;

use http::Request;
use sluice_runtime::telemetry;
use tonic::{Code, body::Body};
use tower::ServiceExt;
use tracing::{Instrument, field::Empty};

use super::step::{self, Answer, Next, Step};
use crate::metrics::{self, Held};

pub(super) struct Observe;

impl Step for Observe {
    async fn call(&self, request: Request<Body>, next: impl Next<Body>) -> Answer {
        let method = step::method(&request);
        let span = tracing::info_span!(
            "call",
            otel.name = request.uri().path().trim_start_matches('/'),
            otel.kind = "server",
            otel.status_code = Empty,
            rpc.system = "grpc",
            rpc.service = method.service,
            rpc.method = method.name,
            rpc.grpc.status_code = Empty,
        );
        telemetry::continue_trace(&span, request.headers());

        let mut call = Call::begin(&method.name);
        let answer = next.oneshot(request).instrument(span.clone()).await;
        call.code = answer.as_ref().map_or_else(|status| status.code(), |_| Code::Ok);

        span.record("rpc.grpc.status_code", call.code as i64);
        if let Err(status) = &answer {
            span.record("otel.status_code", "error");
            let (code, error) = (status.code(), status.message());
            // The caller is told, and a line for each refusal would flood the log under overload.
            span.in_scope(|| match code {
                Code::Internal => tracing::error!(?code, error, "a call failed"),
                _ => tracing::debug!(?code, error, "a call was refused"),
            });
        }
        answer
    }
}

/// Counts the call when dropped, so that one whose caller went away is counted too.
struct Call<'a> {
    method: &'a str,
    code: Code,
    started: Instant,
    _in_flight: Held,
}

impl<'a> Call<'a> {
    fn begin(method: &'a str) -> Self {
        let in_flight = Held::new(&metrics::IN_FLIGHT, 1);
        Self { method, code: Code::Cancelled, started: Instant::now(), _in_flight: in_flight }
    }
}

impl Drop for Call<'_> {
    fn drop(&mut self) {
        metrics::REQUESTS.with_label_values(&[self.method, &format!("{:?}", self.code)]).inc();
        metrics::DURATION.with_label_values(&[self.method]).observe(self.started.elapsed().as_secs_f64());
    }
}
