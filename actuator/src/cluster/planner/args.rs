//! The flags that say where plans come from.

use std::{net::IpAddr, path::PathBuf, time::Duration};

use sluice_runtime::duration;

use crate::cluster::target::Target;

#[derive(Debug, Clone, clap::Args)]
#[group(id = "planning")]
pub(crate) struct Args {
    /// The planner: http://HOST:PORT, https://HOST:PORT, or pods://NAMESPACE/SELECTOR to balance over pods
    #[arg(long, env = "SLUICE_PLANNER", value_name = "URL", default_value = "http://127.0.0.1:50051")]
    pub(super) planner: Target,

    /// Plan in process, loudly, while no planner answers
    #[arg(long, env = "SLUICE_PLANNER_FALLBACK", value_name = "BOOL", action = clap::ArgAction::Set)]
    #[arg(num_args = 0..=1, default_value_t = false, default_missing_value = "true")]
    pub(super) planner_fallback: bool,

    /// How long one call may take
    #[arg(long, env = "SLUICE_PLANNER_TIMEOUT", value_name = "DURATION", default_value = "30s")]
    #[arg(value_parser = duration::parse_positive)]
    pub(super) planner_timeout: Duration,

    /// The authorities that sign the planner's certificate, in PEM. With pods:// it switches TLS on
    #[arg(long, env = "SLUICE_PLANNER_CA", value_name = "FILE")]
    pub(super) planner_ca: Option<PathBuf>,

    /// The client certificate to show the planner, in PEM
    #[arg(long, env = "SLUICE_PLANNER_CERT", value_name = "FILE", requires_all = ["planner_key", "planner_ca"])]
    pub(super) planner_cert: Option<PathBuf>,

    /// The client certificate's private key, in PEM
    #[arg(long, env = "SLUICE_PLANNER_KEY", value_name = "FILE", requires = "planner_cert")]
    pub(super) planner_key: Option<PathBuf>,

    /// The name that the planner's certificate must have [default: the URL's host; with pods://, sluice-planner]
    #[arg(long, env = "SLUICE_PLANNER_SERVER_NAME", value_name = "NAME", requires = "planner_ca")]
    pub(super) planner_server_name: Option<String>,
}

impl Args {
    /// Whether no plan can be had while DNS is down.
    pub(crate) fn needs_dns(&self) -> bool {
        let Target::Url { authority, .. } = &self.planner else { return false };
        let host = authority.host().trim_matches(['[', ']']);
        !self.planner_fallback && host != "localhost" && host.parse::<IpAddr>().is_err()
    }
}
