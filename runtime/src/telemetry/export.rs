//! The OTLP exporter. The SDK reads protocol, headers, sampler and batching from `OTEL_*` itself.

use std::{
    env,
    sync::atomic::{AtomicBool, Ordering},
};

use opentelemetry::{Key, KeyValue};
use opentelemetry_sdk::{
    Resource,
    error::OTelSdkResult,
    trace::{SdkTracerProvider, SpanData, SpanExporter},
};
use tokio::runtime::Handle;

use super::Error;

/// `None` unless the environment asks for traces.
pub(super) fn provider(service: &'static str) -> Result<Option<SdkTracerProvider>, Error> {
    if !is_wanted(|name| env::var(name).ok().filter(|value| !value.is_empty()))? {
        return Ok(None);
    }
    let otlp = opentelemetry_otlp::SpanExporter::builder()
        .build()
        .map_err(|error| Error::Exporter(error.to_string()))?;
    let exporter = Exporter { otlp, runtime: Handle::current(), failing: AtomicBool::new(false) };
    let provider = SdkTracerProvider::builder().with_resource(resource(service));
    Ok(Some(provider.with_batch_exporter(exporter).build()))
}

fn is_wanted(variable: impl Fn(&str) -> Option<String>) -> Result<bool, Error> {
    if variable("OTEL_SDK_DISABLED").is_some_and(|value| value.eq_ignore_ascii_case("true")) {
        return Ok(false);
    }
    let endpoint =
        variable("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT").or_else(|| variable("OTEL_EXPORTER_OTLP_ENDPOINT"));
    match variable("OTEL_TRACES_EXPORTER").as_deref() {
        Some("none") => Ok(false),
        Some("otlp") => Ok(true),
        Some(other) => Err(Error::Exporter(format!("OTEL_TRACES_EXPORTER is {other:?}, not otlp or none"))),
        None => Ok(endpoint.is_some()),
    }
}

fn resource(service: &'static str) -> Resource {
    let named = Resource::builder()
        .build()
        .get(&Key::from_static_str("service.name"))
        .is_some_and(|name| !name.as_str().starts_with("unknown_service"));
    let resource =
        Resource::builder().with_attribute(KeyValue::new("service.version", env!("CARGO_PKG_VERSION")));
    if named { resource.build() } else { resource.with_service_name(service).build() }
}

/// The SDK exports from a plain thread, where the transports would find no tokio reactor.
#[derive(Debug)]
struct Exporter {
    otlp: opentelemetry_otlp::SpanExporter,
    runtime: Handle,
    failing: AtomicBool,
}

impl SpanExporter for Exporter {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        let result = self.runtime.block_on(self.otlp.export(batch));
        match (&result, self.failing.swap(result.is_err(), Ordering::Relaxed)) {
            (Err(error), false) => tracing::warn!(%error, "cannot export traces; dropping spans"),
            (Ok(()), true) => tracing::info!("exporting traces again"),
            _ => {}
        }
        result
    }

    fn set_resource(&mut self, resource: &Resource) {
        self.otlp.set_resource(resource);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn wanted(variables: &[(&str, &str)]) -> bool {
        is_wanted(|name| variables.iter().find(|(key, _)| *key == name).map(|(_, value)| value.to_string()))
            .unwrap()
    }

    #[test]
    fn traces_are_off_until_configured_and_can_be_switched_off_again() {
        let endpoint = ("OTEL_EXPORTER_OTLP_ENDPOINT", "http://127.0.0.1:4318");
        assert!(!wanted(&[]));
        assert!(wanted(&[endpoint]));
        assert!(!wanted(&[endpoint, ("OTEL_SDK_DISABLED", "TRUE")]));
        assert!(!wanted(&[endpoint, ("OTEL_TRACES_EXPORTER", "none")]));
    }
}
