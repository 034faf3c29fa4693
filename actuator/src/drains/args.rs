//! The flags of drains and terminations.

use std::{path::PathBuf, time::Duration};

use clap::{ArgAction, value_parser};
use sluice_names::Selector;
use sluice_proto::planner::v1;
use sluice_runtime::{duration, tls};
use tonic::transport::Endpoint;

use crate::{
    cluster::provider::{Provider, SetupError},
    termination::Settings,
};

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
    #[arg(value_parser = duration::parse_or_never)]
    replacement_timeout: Duration,

    /// Withdraw Deployments' pods from Services that Sluice does not publish, by removing a label
    #[arg(long, env = "SLUICE_WITHDRAW_BY_LABEL", value_name = "BOOL", action = ArgAction::Set)]
    #[arg(num_args = 0..=1, default_value_t = false, default_missing_value = "true")]
    withdraw_by_label: bool,

    /// Let cluster-autoscaler.kubernetes.io/safe-to-evict: "false" hold a pod, as do-not-disrupt does
    #[arg(long, env = "SLUICE_HONOR_SAFE_TO_EVICT", value_name = "BOOL", action = ArgAction::Set)]
    #[arg(num_args = 0..=1, default_value_t = false, default_missing_value = "true")]
    honor_safe_to_evict: bool,

    /// A sluice.provider.v1 server that ends the instance of a deleted Node
    #[arg(long, env = "SLUICE_INSTANCE_PROVIDER", value_name = "URL", value_parser = provider_url)]
    instance_provider: Option<Endpoint>,

    /// The authorities that sign an https:// provider's certificate, in PEM [default: the system's]
    #[arg(long, env = "SLUICE_INSTANCE_PROVIDER_CA", value_name = "FILE", requires = "instance_provider")]
    instance_provider_ca: Option<PathBuf>,

    /// The client certificate to show the provider, in PEM
    #[arg(long, env = "SLUICE_INSTANCE_PROVIDER_CERT", value_name = "FILE")]
    #[arg(requires_all = ["instance_provider", "instance_provider_key"])]
    instance_provider_cert: Option<PathBuf>,

    /// The client certificate's private key, in PEM
    #[arg(
        long,
        env = "SLUICE_INSTANCE_PROVIDER_KEY",
        value_name = "FILE",
        requires = "instance_provider_cert"
    )]
    instance_provider_key: Option<PathBuf>,

    /// Delete a deleted Node's Karpenter NodeClaim, honour its grace period, and copy conditions to it
    #[arg(long, env = "SLUICE_NODE_CLAIMS", value_name = "BOOL", action = ArgAction::Set)]
    #[arg(num_args = 0..=1, default_value_t = false, default_missing_value = "true")]
    node_claims: bool,

    /// Undo every drain, remove Sluice's finalizers and exit. Stop every other actuator first
    #[arg(long, env = "SLUICE_UNINSTALL")]
    pub(crate) uninstall: bool,

    /// The same, but leave the webhooks, the Lease and the history to an actuator that now only observes
    #[arg(long, env = "SLUICE_UNDO", conflicts_with = "uninstall")]
    pub(crate) undo: bool,
}

impl Args {
    /// A flag that asks for writes to Nodes or machines, if one is given.
    pub(crate) fn that_writes(&self) -> Option<&'static str> {
        let flags = [
            ("--manage-nodes", self.manage_nodes.is_some()),
            ("--instance-provider", self.instance_provider.is_some()),
            ("--node-claims", self.node_claims),
        ];
        flags.into_iter().find_map(|(name, is_given)| is_given.then_some(name))
    }

    pub(crate) fn provider(&self) -> Result<Option<Provider>, SetupError> {
        let identity = self.instance_provider_cert.clone().zip(self.instance_provider_key.clone());
        let identity = identity.map(|(certificate, key)| tls::Identity { certificate, key });
        let trust = tls::Trust { ca: self.instance_provider_ca.clone(), identity };
        self.instance_provider.clone().map(|endpoint| Provider::new(endpoint, &trust)).transpose()
    }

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
            uninstall: self.uninstall || self.undo,
            forecast: false,
            admission: false,
            honor_safe_to_evict: self.honor_safe_to_evict,
            ..Default::default()
        };
        Settings { policy, node_claims: self.node_claims, ..Settings::default() }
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
    (endpoint.filter(|_| ["http://", "https://", "unix://"].iter().any(|it| text.starts_with(it))))
        .ok_or("expected http://HOST:PORT, https://HOST:PORT or unix://PATH")
}
