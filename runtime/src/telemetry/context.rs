//! Carries a trace across a queue, and across a gRPC call in W3C `traceparent` headers.

use std::{
    sync::OnceLock,
    time::{Instant, SystemTime},
};

use http::HeaderMap;
use opentelemetry::{
    Context,
    propagation::{Extractor, Injector, TextMapPropagator},
    trace::{SpanContext, SpanId, TraceContextExt, TraceFlags, TraceState, Tracer},
};
use opentelemetry_sdk::{propagation::TraceContextPropagator, trace::SdkTracer};
use tonic::metadata::{MetadataKey, MetadataMap};
use tracing::Span;
use tracing_opentelemetry::OpenTelemetrySpanExt;

/// Set only while traces are on.
pub(super) static TRACER: OnceLock<SdkTracer> = OnceLock::new();

/// Adds a span from `since` until now to the current trace: the time that an event spent in a queue.
/// It is made afterwards, so that events which lead to no work cost nothing.
pub fn record_wait(name: &'static str, since: Instant) {
    if let Some(tracer) = TRACER.get() {
        let span = tracer.span_builder(name).with_start_time(SystemTime::now() - since.elapsed());
        drop(span.start_with_context(tracer, &Span::current().context()));
    }
}

/// Adds the current span's trace to an outgoing call. Adds nothing while traces are off.
pub fn inject(metadata: &mut MetadataMap) {
    if TRACER.get().is_some() {
        TraceContextPropagator::new().inject_context(&Span::current().context(), &mut Outgoing(metadata));
    }
}

/// Makes `span`, which must not have been entered yet, a child of the caller's span.
pub fn continue_trace(span: &Span, headers: &HeaderMap) {
    if TRACER.get().is_some() {
        // This fails only for a span that is not traced.
        let _ = span.set_parent(TraceContextPropagator::new().extract(&Incoming(headers)));
    }
}

/// Puts `span`, which must not have been entered yet, into the trace whose ID is an object's UID. Every replica
/// can do so without having heard from the others.
pub fn join_trace_of(span: &Span, uid: &str) {
    if TRACER.get().is_some()
        && let Ok(trace) = u128::from_str_radix(&uid.replace('-', ""), 16)
    {
        let root = SpanId::from(trace as u64);
        let parent = SpanContext::new(trace.into(), root, TraceFlags::SAMPLED, true, TraceState::NONE);
        let _ = span.set_parent(Context::new().with_remote_span_context(parent));
    }
}

struct Outgoing<'a>(&'a mut MetadataMap);

impl Injector for Outgoing<'_> {
    fn set(&mut self, key: &str, value: String) {
        if let (Ok(key), Ok(value)) = (MetadataKey::from_bytes(key.as_bytes()), value.parse()) {
            self.0.insert(key, value);
        }
    }
}

struct Incoming<'a>(&'a HeaderMap);

impl Extractor for Incoming<'_> {
    fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key)?.to_str().ok()
    }

    fn keys(&self) -> Vec<&str> {
        self.0.keys().map(|key| key.as_str()).collect()
    }
}
