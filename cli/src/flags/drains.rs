use std::time::Duration;

use jiff::Timestamp;
use sluice_names::{MANAGED_BY_SLUICE, MANAGED_BY_UPSTREAM};
use sluice_proto::planner::v1;
use sluice_runtime::duration;

use crate::cluster::DrainSnapshot;

#[derive(clap::Args)]
#[group(id = "drain_flags")]
#[command(next_help_heading = "How the actuator was started (drains)")]
pub(crate) struct DrainFlags {
    /// Whose slices Sluice publishes [default: all if it last wrote kube-controller-manager's, else annotated]
    #[arg(long = "services", value_name = "MODE")]
    mode: Option<Mode>,
    /// Released pods are withdrawn from others' slices by removing a label
    #[arg(long)]
    withdraw_by_label: bool,
    /// The most nodes that lose pods at one time [default: no limit]
    #[arg(long, value_name = "N")]
    max_draining_nodes: Option<u32>,
    /// A deadline for every drain, counted from its start [default: none]
    #[arg(long, value_name = "DURATION", value_parser = duration::parse)]
    termination_grace_period: Option<Duration>,
    /// How long after its deletionTimestamp a pod is still waited for [default: 1m]
    #[arg(long, value_name = "DURATION", value_parser = duration::parse)]
    stuck_pod_margin: Option<Duration>,
    /// How long a pod waits for others to take its place [default: 5m]
    #[arg(long, value_name = "DURATION", value_parser = duration::parse)]
    replacement_timeout: Option<Duration>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Mode {
    Annotated,
    All,
    Shadow,
    None,
}

impl DrainFlags {
    /// A snapshot of every drain.
    pub(crate) fn request(
        &self,
        snapshot: &DrainSnapshot,
        now: Timestamp,
        forecast: bool,
    ) -> v1::PlanTerminationRequest {
        let policy = v1::TerminationPolicy {
            withdraw_by_label: self.withdraw_by_label,
            max_draining_nodes: self.max_draining_nodes.unwrap_or(0),
            termination_grace_period: self.termination_grace_period.map(Into::into),
            stuck_pod_margin: self.stuck_pod_margin.map(Into::into),
            replacement_timeout: self.replacement_timeout.map(Into::into),
            admission: snapshot.admission,
            forecast,
            ..Default::default()
        };
        let seen = if snapshot.taken_over { Mode::All } else { Mode::Annotated };
        let managed_by: &[_] = match self.mode.unwrap_or(seen) {
            Mode::Annotated => &[MANAGED_BY_SLUICE],
            Mode::All => &[MANAGED_BY_SLUICE, MANAGED_BY_UPSTREAM],
            Mode::Shadow | Mode::None => &[],
        };
        snapshot.objects.termination_request(now, policy, managed_by)
    }
}
