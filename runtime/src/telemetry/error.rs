/// Why telemetry could not start.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The `OTEL_*` variables do not describe a usable exporter.
    #[error("cannot export traces as the OTEL_* variables ask: {0}")]
    Exporter(String),
    /// [`init`](super::init) ran twice.
    #[error(transparent)]
    AlreadyStarted(#[from] tracing::subscriber::SetGlobalDefaultError),
}
