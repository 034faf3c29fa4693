//! The flags of drains and terminations.

use std::time::Duration;

use clap::{ArgAction, value_parser};
use sluice_names::Selector;
use sluice_proto::planner::v1;
use sluice_runtime::duration;
use tonic::transport::Endpoint;

use crate::settings::Settings;

#[derive(Debug, clap::Args)]
#[group(id = "termination")]
pub(crate) struct Args {
    /// The Nodes that get the finalizer, so that deleting one drains it [default: none]
    #[arg(long, env = "SLUICE_MANAGE_NODES", value_name = "SELECTOR", value_parser = selector)]
    manage_nodes: Option<String>,

    /// The most nodes that drain at once [default: unlimited]
    #[arg(long, env = "SLUICE_MAX_DRAINING_NODES", value_name = "N", value_parser = value_parser!(u32).range(1..))]
    max_draining_nodes: Option<u32>,

    /// A deadline for every drain, counted from its start [default: none]
    #[arg(long, env = "SLUICE_TERMINATION_GRACE_PERIOD", value_name = "DURATION")]
    #[arg(value_parser = duration::parse_positive)]
    termination_grace_period: Option<Duration>,

    /// How long a pod is waited for after its grace has ended
    #[arg(long, env = "SLUICE_STUCK_POD_MARGIN", value_name = "DURATION", default_value = "1m")]
    #[arg(value_parser = duration::parse)]
    stuck_pod_margin: Duration,

    /// The time from the slices showing a pod out of service to its eviction
    #[arg(long, env = "SLUICE_WITHDRAW_DELAY", value_name = "DURATION", default_value = "5s")]
    #[arg(value_parser = duration::parse)]
    withdraw_delay: Duration,

    /// How long a pod waits for others to take its place, or "never" to wait until a deadline
    #[arg(long, env = "SLUICE_REPLACEMENT_TIMEOUT", value_name = "DURATION", default_value = "5m")]
    #[arg(value_parser = timeout)]
    replacement_timeout: Duration,

    /// Withdraw Deployments' pods from Services that Sluice does not publish, by removing a label
    #[arg(long, env = "SLUICE_WITHDRAW_BY_LABEL", value_name = "BOOL", action = ArgAction::Set)]
    #[arg(num_args = 0..=1, default_value_t = false, default_missing_value = "true")]
    withdraw_by_label: bool,

    /// A sluice.provider.v1 server that ends the instance of a deleted Node
    #[arg(long, env = "SLUICE_INSTANCE_PROVIDER", value_name = "URL", value_parser = provider_url)]
    pub(crate) instance_provider: Option<Endpoint>,

    /// Delete a deleted Node's Karpenter NodeClaim, honour its grace period, and copy conditions to it
    #[arg(long, env = "SLUICE_NODE_CLAIMS", value_name = "BOOL", action = ArgAction::Set)]
    #[arg(num_args = 0..=1, default_value_t = false, default_missing_value = "true")]
    node_claims: bool,

    /// Undo every drain, remove Sluice's finalizers and exit. Stop every other actuator first
    #[arg(long, env = "SLUICE_UNINSTALL")]
    pub(crate) uninstall: bool,
}

impl Args {
    pub(crate) fn settings(&self) -> Settings {
        let message = |duration: Duration| sluice_proto::Duration {
            seconds: duration.as_secs().try_into().unwrap_or(i64::MAX),
            nanos: duration.subsec_nanos().cast_signed(),
        };
        let policy = v1::TerminationPolicy {
            manage_nodes: self.manage_nodes.clone(),
            max_draining_nodes: self.max_draining_nodes.unwrap_or(0),
            termination_grace_period: self.termination_grace_period.map(message),
            stuck_pod_margin: Some(message(self.stuck_pod_margin)),
            withdraw_delay: Some(message(self.withdraw_delay)),
            replacement_timeout: Some(message(self.replacement_timeout)),
            withdraw_by_label: self.withdraw_by_label,
            instance_provider: self.instance_provider.is_some(),
            uninstall: self.uninstall,
            forecast: false,
            admission: false,
        };
        Settings { policy, node_claims: self.node_claims, left_out: Vec::new() }
    }
}

fn timeout(text: &str) -> Result<Duration, String> {
    match text {
        "never" => Ok(Duration::from_secs(sluice_plan::shared::NEVER.seconds.unsigned_abs())),
        text => duration::parse(text).map_err(|error| error.to_string()),
    }
}

fn selector(text: &str) -> Result<String, String> {
    // A blank value is more likely a templating slip than a wish for every Node.
    if text.trim().is_empty() {
        return Err("the selector is empty; for every Node, use kubernetes.io/hostname".into());
    }
    text.parse::<Selector>().map(|_| text.into()).map_err(|error| error.to_string())
}

fn provider_url(text: &str) -> Result<Endpoint, &'static str> {
    let endpoint = Endpoint::from_shared(text.to_owned()).ok();
    (endpoint.filter(|_| text.starts_with("http://") || text.starts_with("unix://")))
        .ok_or("expected http://HOST:PORT or unix://PATH")
}
