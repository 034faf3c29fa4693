//! The planner's flags.

use std::{net::SocketAddr, path::PathBuf, time::Duration};

use sluice_runtime::{duration, telemetry};

/// Plans EndpointSlices and node termination over gRPC. It keeps no state and needs no cluster access.
#[derive(Debug, clap::Parser)]
#[command(name = "sluice-planner", version)]
pub struct Args {
    /// Where to serve gRPC: in plaintext unless --tls-cert is given.
    #[arg(long, env = "SLUICE_LISTEN", value_name = "ADDR", default_value = "127.0.0.1:50051")]
    pub(crate) listen: SocketAddr,
    /// Where to serve /healthz, /readyz and /metrics.
    #[arg(long, env = "SLUICE_ADMIN_LISTEN", value_name = "ADDR", default_value = "127.0.0.1:9090")]
    pub(crate) admin_listen: SocketAddr,
    /// How long to go on taking calls after SIGTERM, while reporting not ready.
    #[arg(long, env = "SLUICE_SHUTDOWN_DELAY", value_name = "DURATION", default_value = "0s")]
    #[arg(value_parser = duration::parse)]
    pub(crate) shutdown_delay: Duration,
    /// Whether to serve JsonService, which plans from Kubernetes JSON and YAML.
    #[arg(long, env = "SLUICE_JSON_SERVICE", value_name = "BOOL", default_value_t = true)]
    #[arg(action = clap::ArgAction::Set, num_args = 0..=1, default_missing_value = "true")]
    pub(crate) json_service: bool,
    #[command(flatten, next_help_heading = "Limits")]
    pub(crate) limits: Limits,
    #[command(flatten, next_help_heading = "TLS (files are reloaded when they change)")]
    pub(crate) tls: Tls,
    /// The logging flags.
    #[command(flatten, next_help_heading = "Logging")]
    pub telemetry: telemetry::Args,
}

#[derive(Debug, clap::Args)]
pub(crate) struct Limits {
    /// The largest request. It is also held to a quarter of --memory-budget.
    #[arg(long, env = "SLUICE_MAX_REQUEST_SIZE", value_name = "SIZE", default_value = "128Mi")]
    #[arg(value_parser = parse_size)]
    pub(crate) max_request_size: usize,
    /// The memory that all calls in flight may take together.
    #[arg(long, env = "SLUICE_MEMORY_BUDGET", value_name = "SIZE", default_value = "1Gi")]
    #[arg(value_parser = parse_size)]
    pub(crate) memory_budget: usize,
    /// How many calls may be in flight. Further ones get UNAVAILABLE.
    #[arg(long, env = "SLUICE_MAX_CONCURRENT_REQUESTS", value_name = "N", default_value_t = 256)]
    #[arg(value_parser = clap::value_parser!(u16).range(1..))]
    pub(crate) max_concurrent_requests: u16,
    /// How long a call may take, if its caller sets no earlier deadline.
    #[arg(long, env = "SLUICE_REQUEST_TIMEOUT", value_name = "DURATION", default_value = "30s")]
    #[arg(value_parser = duration::parse_positive)]
    pub(crate) request_timeout: Duration,
}

#[derive(Debug, clap::Args)]
pub(crate) struct Tls {
    /// The server's certificate chain, in PEM.
    #[arg(long, env = "SLUICE_TLS_CERT", value_name = "FILE", requires = "tls_key")]
    pub(crate) tls_cert: Option<PathBuf>,
    /// The server's private key, in PEM.
    #[arg(long, env = "SLUICE_TLS_KEY", value_name = "FILE", requires = "tls_cert")]
    pub(crate) tls_key: Option<PathBuf>,
    /// Require a client certificate signed by one of these authorities.
    #[arg(long, env = "SLUICE_TLS_CLIENT_CA", value_name = "FILE", requires = "tls_cert")]
    pub(crate) tls_client_ca: Option<PathBuf>,
    /// Serve only clients whose certificate has this DNS or URI name. Repeatable.
    #[arg(long, env = "SLUICE_TLS_ALLOW_CLIENT", value_name = "NAME", requires = "tls_client_ca")]
    #[arg(value_delimiter = ',')]
    pub(crate) tls_allow_client: Vec<String>,
}

fn parse_size(text: &str) -> Result<usize, &'static str> {
    let (number, shift) = [("Ki", 10), ("Mi", 20), ("Gi", 30)]
        .into_iter()
        .find_map(|(unit, shift)| Some((text.strip_suffix(unit)?, shift)))
        .unwrap_or((text, 0));
    let bytes = number.parse::<usize>().ok().and_then(|number| number.checked_mul(1 << shift));
    bytes.filter(|bytes| (1 << 10..=1 << 40).contains(bytes)).ok_or("expected a size from 1Ki to 1024Gi")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_written_as_in_a_manifest() {
        assert_eq!(parse_size("4096"), Ok(4096));
        assert_eq!(parse_size("128Mi"), Ok(128 << 20));
        for text in ["", "0", "128", "1.5Gi", "12MB", "-1Ki", "99999999999999Gi"] {
            assert!(parse_size(text).is_err(), "{text}");
        }
    }
}
