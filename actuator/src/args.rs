//! The command line.

use std::{net::SocketAddr, time::Duration};

use clap::{Parser, value_parser};
use sluice_names::{self as names, syntax::is_label_value};
use sluice_proto::planner::v1;
use sluice_runtime::{duration, telemetry};

use crate::{
    admission,
    cluster::{gauge, leader, planner},
    drains,
    slices::{self, Mode},
};

/// Watches a Kubernetes cluster, publishes its EndpointSlices and drains its nodes.
///
/// It finds the cluster through KUBECONFIG, or else as a pod does.
#[derive(Debug, Parser)]
#[command(name = "sluice-actuator", version)]
pub struct Args {
    /// Where to serve /healthz, /readyz and /metrics
    #[arg(long, env = "SLUICE_ADMIN_LISTEN", value_name = "ADDR", default_value = "127.0.0.1:9091")]
    pub(crate) admin_listen: SocketAddr,

    #[command(flatten, next_help_heading = "Leader election")]
    pub(crate) election: leader::Args,

    #[command(flatten, next_help_heading = "Planner")]
    pub(crate) planner: planner::Args,

    #[command(flatten, next_help_heading = "EndpointSlices")]
    pub(crate) slices: SliceArgs,

    #[command(flatten, next_help_heading = "Drains")]
    pub(crate) drains: drains::Args,

    #[command(flatten, next_help_heading = "Admission")]
    pub(crate) admission: admission::Args,

    #[command(flatten, next_help_heading = "Gauges")]
    pub(crate) gauges: gauge::Args,

    #[command(flatten, next_help_heading = "Logs")]
    pub(crate) telemetry: telemetry::Args,
}

#[derive(Debug, clap::Args)]
pub(crate) struct SliceArgs {
    /// Which Services get slices
    #[arg(long, env = "SLUICE_SERVICES", value_name = "MODE", default_value = "annotated")]
    services: Mode,

    /// The slices' managed-by label [default: sluice.dev; with all or shadow, endpointslice-controller.k8s.io]
    #[arg(long, env = "SLUICE_MANAGED_BY", value_name = "VALUE", value_parser = label_value)]
    managed_by: Option<String>,

    /// The most endpoints in one slice
    #[arg(long, env = "SLUICE_MAX_ENDPOINTS_PER_SLICE", value_name = "N", default_value_t = 100)]
    #[arg(value_parser = value_parser!(u32).range(1..=1000))]
    max_endpoints_per_slice: u32,

    /// What to do with a pod whose Node is unknown
    #[arg(long, env = "SLUICE_MISSING_NODE", value_name = "ACTION", default_value = "publish")]
    missing_node: MissingNode,

    /// A Multus network that Services may publish, and the range of its addresses (repeatable)
    #[arg(long, env = "SLUICE_NETWORK", value_name = "NAME=CIDR", value_delimiter = ',', value_parser = network)]
    network: Vec<v1::Network>,

    /// How many Services are written at once
    #[arg(long, env = "SLUICE_CONCURRENT_SYNCS", value_name = "N", default_value_t = 16)]
    #[arg(value_parser = value_parser!(u16).range(1..))]
    concurrent_syncs: u16,

    /// How often every Service is checked with a complete snapshot
    #[arg(long, env = "SLUICE_AUDIT_INTERVAL", value_name = "DURATION", default_value = "10m")]
    #[arg(value_parser = duration::parse_positive)]
    pub(crate) audit_interval: Duration,
}

#[derive(Debug, Clone, Copy, clap::ValueEnum)]
enum MissingNode {
    /// Publish it without a zone
    Publish,
    /// Leave it out, as kube-controller-manager does
    Skip,
}

impl SliceArgs {
    pub(crate) fn settings(&self) -> slices::Settings {
        let usual_manager = match self.services {
            Mode::All | Mode::Shadow => names::MANAGED_BY_UPSTREAM,
            Mode::Annotated | Mode::None => names::MANAGED_BY_SLUICE,
        };
        let missing_node = match self.missing_node {
            MissingNode::Publish => v1::MissingNode::Publish,
            MissingNode::Skip => v1::MissingNode::Skip,
        };
        slices::Settings {
            mode: self.services,
            managed_by: self.managed_by.clone().unwrap_or_else(|| usual_manager.into()),
            policy: v1::SlicePolicy {
                max_endpoints_per_slice: self.max_endpoints_per_slice,
                missing_node: missing_node.into(),
                networks: self.network.clone(),
                ..Default::default()
            },
            concurrency: self.concurrent_syncs.into(),
        }
    }
}

fn label_value(text: &str) -> Result<String, &'static str> {
    (!text.is_empty() && is_label_value(text))
        .then(|| text.into())
        .ok_or("expected a label value: up to 63 letters and digits, with - _ . between them")
}

fn network(text: &str) -> Result<v1::Network, String> {
    let (name, cidr) = text
        .split_once('=')
        .filter(|(name, _)| !name.is_empty())
        .ok_or("expected NAME=CIDR, such as prod/storage=10.1.0.0/16")?;
    cidr.parse::<ipnet::IpNet>().map_err(|_| format!("{cidr:?} is not a range in CIDR notation"))?;
    Ok(v1::Network { name: name.into(), cidr: cidr.into() })
}
