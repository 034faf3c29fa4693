//! Logs on standard error, and traces over OTLP once the `OTEL_*` variables name a collector.

mod context;
mod error;
mod export;
mod log;

use std::backtrace::{Backtrace, BacktraceStatus};

pub use context::{continue_trace, inject, join_trace_of, record_wait};
pub use error::Error;
use opentelemetry::trace::TracerProvider;
use opentelemetry_sdk::trace::SdkTracerProvider;
use tracing::{Level, Metadata, level_filters::LevelFilter};
use tracing_subscriber::{
    Layer,
    filter::{Targets, filter_fn},
    layer::SubscriberExt,
};

/// kube logs a response that it cannot decode in full, pods' env values included.
const LEAKS_BODIES: &str = "kube_client::client";

/// The logging flags. Add them to a parser with `#[command(flatten)]`.
#[derive(Debug, Clone, clap::Args)]
#[group(id = "telemetry")]
pub struct Args {
    /// What to log: error, warn, info, debug or trace, then any TARGET=LEVEL, separated by commas.
    #[arg(long, env = "SLUICE_LOG_LEVEL", value_name = "FILTER", default_value = "info")]
    #[arg(value_parser = parse_filter)]
    log_level: Targets,
    /// How to write log lines.
    #[arg(long, env = "SLUICE_LOG_FORMAT", value_name = "FORMAT", default_value = "text")]
    log_format: log::Format,
}

/// Keeps the trace exporter. Call [`Telemetry::flush`] before the process ends.
#[derive(Debug)]
#[must_use]
pub struct Telemetry {
    provider: Option<SdkTracerProvider>,
}

/// Starts logging and tracing for the process. Call it inside the tokio runtime.
pub fn init(service: &'static str, args: &Args) -> Result<Telemetry, Error> {
    let mut warnings = Vec::new();
    let provider = export::provider(service, &mut warnings)?;
    let traces = provider.as_ref().map(|provider| {
        tracing_opentelemetry::layer()
            .with_tracer(context::TRACER.get_or_init(|| provider.tracer(service)).clone())
            .with_location(false)
            .with_threads(false)
            .with_tracked_inactivity(false)
            .with_filter(filter_fn(is_traced).with_max_level_hint(LevelFilter::INFO))
    });
    let wanted = args.log_level.clone();
    // Without this bound, each of h2's many trace points would be put to the filter.
    let finest = wanted.iter().map(|(_, level)| level).chain(wanted.default_level());
    let finest = finest.fold(LevelFilter::INFO, Ord::max);
    let filter = filter_fn(move |site| {
        // Spans lend their fields to log lines at any level.
        (site.is_span() && is_traced(site)) || is_logged(&wanted, site.target(), site.level())
    });
    let logs = log::Lines::new(args.log_format).with_filter(filter.with_max_level_hint(finest));
    tracing::subscriber::set_global_default(tracing_subscriber::registry().with(traces).with(logs))?;
    std::panic::set_hook(Box::new(|panic| {
        let backtrace = Some(Backtrace::capture()).filter(|it| it.status() == BacktraceStatus::Captured);
        tracing::error!(backtrace = backtrace.map(tracing::field::display), "{panic}");
    }));
    tracing::info!(version = env!("CARGO_PKG_VERSION"), traces = provider.is_some(), "starting {service}");
    warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
    Ok(Telemetry { provider })
}

impl Telemetry {
    /// Sends the spans that are still buffered, waiting a few seconds at most.
    pub async fn flush(self) {
        let Some(provider) = self.provider else { return };
        if let Ok(Err(error)) = tokio::task::spawn_blocking(move || provider.shutdown()).await {
            tracing::warn!(%error, "the last spans were not exported");
        }
    }
}

fn is_traced(site: &Metadata<'_>) -> bool {
    site.target().starts_with("sluice") && *site.level() <= Level::INFO
}

fn is_logged(wanted: &Targets, target: &str, level: &Level) -> bool {
    target != LEAKS_BODIES && wanted.would_enable(target, level)
}

fn parse_filter(text: &str) -> Result<Targets, String> {
    // `Targets` would read a mistyped level as a target's name, and log nothing.
    let mistyped = |part: &&str| !part.contains('=') && part.parse::<LevelFilter>().is_err();
    if let Some(part) = text.split(',').find(mistyped) {
        return Err(format!("{part:?} is not one of error, warn, info, debug and trace"));
    }
    text.parse().map_err(|error| format!("{error}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_filter_lets_kube_log_a_response_body() {
        let everything = parse_filter("trace,kube_client::client=trace").unwrap();
        assert!(!is_logged(&everything, "kube_client::client", &Level::WARN));
        assert!(is_logged(&everything, "kube_runtime::watcher", &Level::WARN));
    }

    #[test]
    fn a_mistyped_level_is_refused() {
        assert!(parse_filter("verbose").unwrap_err().contains("\"verbose\""));
    }
}
