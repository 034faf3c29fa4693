//! The OTLP exporter. The SDK reads the endpoint, headers, sampler and batching from `OTEL_*` itself.

use std::{
    env,
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use hyper_rustls::HttpsConnectorBuilder;
use opentelemetry::{Key, KeyValue};
use opentelemetry_http::hyper::HyperClient;
use opentelemetry_otlp::{Protocol, WithExportConfig, WithHttpConfig, WithTonicConfig};
use opentelemetry_sdk::{
    Resource,
    error::OTelSdkResult,
    trace::{SdkTracerProvider, SpanData, SpanExporter},
};
use tokio::runtime::Handle;

use super::Error;
use crate::tls;

/// `None` unless the environment asks for traces. As the specification says, a value that is not understood
/// is only a warning.
pub(super) fn provider(
    service: &'static str,
    warnings: &mut Vec<String>,
) -> Result<Option<SdkTracerProvider>, Error> {
    if !is_wanted(variable, warnings) {
        return Ok(None);
    }
    let otlp = otlp(warnings).map_err(|error| Error::Exporter(error.to_string()))?;
    let exporter = Exporter { otlp, runtime: Handle::current(), failing: AtomicBool::new(false) };
    let provider = SdkTracerProvider::builder().with_resource(resource(service));
    Ok(Some(provider.with_batch_exporter(exporter).build()))
}

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

/// The setting for traces, or else the one for every signal.
fn setting(name: &str) -> Option<String> {
    variable(&format!("OTEL_EXPORTER_OTLP_TRACES_{name}"))
        .or_else(|| variable(&format!("OTEL_EXPORTER_OTLP_{name}")))
}

fn is_wanted(variable: impl Fn(&str) -> Option<String>, warnings: &mut Vec<String>) -> bool {
    if variable("OTEL_SDK_DISABLED").is_some_and(|value| value.eq_ignore_ascii_case("true")) {
        return false;
    }
    let names = variable("OTEL_TRACES_EXPORTER").unwrap_or_default().to_ascii_lowercase();
    let (known, unknown): (Vec<_>, Vec<_>) = names
        .split(',')
        .map(str::trim)
        .filter(|it| !it.is_empty())
        .partition(|it| ["otlp", "none"].contains(it));
    warnings.extend(
        unknown
            .iter()
            .map(|it| format!("OTEL_TRACES_EXPORTER has {it:?}, which is ignored: it is not otlp or none")),
    );
    match known.is_empty() {
        true => ["OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "OTEL_EXPORTER_OTLP_ENDPOINT"]
            .into_iter()
            .any(|it| variable(it).is_some()),
        false => known.contains(&"otlp"),
    }
}

fn otlp(warnings: &mut Vec<String>) -> Result<opentelemetry_otlp::SpanExporter, Box<dyn std::error::Error>> {
    let protocol = setting("PROTOCOL").map(|it| it.to_ascii_lowercase());
    let uses_tls = setting("ENDPOINT").is_some_and(|url| url.starts_with("https://"));
    let identity = setting("CLIENT_CERTIFICATE").zip(setting("CLIENT_KEY"));
    let identity =
        identity.map(|(certificate, key)| tls::Identity { certificate: certificate.into(), key: key.into() });
    let trust = tls::Trust { ca: setting("CERTIFICATE").map(Into::into), identity };
    let builder = opentelemetry_otlp::SpanExporter::builder();
    if protocol.as_deref() == Some("grpc") {
        let builder = builder.with_tonic().with_protocol(Protocol::Grpc);
        return Ok(if uses_tls { builder.with_tls_config(trust.for_grpc()?) } else { builder }.build()?);
    }
    if let Some(other) = protocol.filter(|it| it != "http/protobuf") {
        warnings.push(format!("the OTLP protocol {other:?} is ignored: it is not grpc or http/protobuf"));
    }
    let builder = builder.with_http().with_protocol(Protocol::HttpBinary);
    if !uses_tls {
        return Ok(builder.build()?);
    }
    let connector =
        HttpsConnectorBuilder::new().with_tls_config(trust.for_http()?).https_only().enable_http1().build();
    let timeout = Duration::from_millis(setting("TIMEOUT").and_then(|it| it.parse().ok()).unwrap_or(10_000));
    Ok(builder.with_http_client(HyperClient::new(connector, timeout, None)).build()?)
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
        is_wanted(
            |name| variables.iter().find(|(key, _)| *key == name).map(|(_, value)| value.to_string()),
            &mut Vec::new(),
        )
    }

    #[test]
    fn traces_are_off_until_configured_and_can_be_switched_off_again() {
        let endpoint = ("OTEL_EXPORTER_OTLP_ENDPOINT", "http://127.0.0.1:4318");
        assert!(!wanted(&[]));
        assert!(wanted(&[endpoint]));
        assert!(!wanted(&[endpoint, ("OTEL_SDK_DISABLED", "TRUE")]));
        assert!(!wanted(&[endpoint, ("OTEL_TRACES_EXPORTER", "none")]));
    }

    #[test]
    fn case_does_not_matter_and_an_unknown_exporter_is_only_a_warning() {
        assert!(wanted(&[("OTEL_TRACES_EXPORTER", "OTLP")]));
        assert!(wanted(&[("OTEL_TRACES_EXPORTER", "console, otlp")]));
        let mut warnings = Vec::new();
        assert!(!is_wanted(|name| (name == "OTEL_TRACES_EXPORTER").then(|| "console".into()), &mut warnings));
        assert!(warnings[0].contains("\"console\""), "{warnings:?}");
    }
}
