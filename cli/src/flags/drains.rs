use std::time::Duration;

use clap::ValueEnum;
use jiff::Timestamp;
use sluice_names::{MANAGED_BY_SLUICE, MANAGED_BY_UPSTREAM};
use sluice_proto::planner::v1;
use sluice_runtime::duration;

use crate::cluster::DrainInputs;

#[derive(Default, PartialEq, clap::Args)]
#[group(id = "drain_flags")]
#[command(next_help_heading = "In place of the actuator's own settings (drains)")]
pub(crate) struct DrainFlags {
    /// Whose slices Sluice publishes
    #[arg(long = "services", value_name = "MODE")]
    mode: Option<Mode>,
    /// Released pods are withdrawn from others' slices by removing a label
    #[arg(long)]
    withdraw_by_label: bool,
    /// The most nodes that lose pods at one time
    #[arg(long, value_name = "N")]
    max_draining_nodes: Option<u32>,
    /// A deadline for every drain, counted from its start
    #[arg(long, value_name = "DURATION", value_parser = duration::parse)]
    termination_grace_period: Option<Duration>,
    /// How long after its deletionTimestamp a pod is still waited for
    #[arg(long, value_name = "DURATION", value_parser = duration::parse)]
    stuck_pod_margin: Option<Duration>,
    /// How long a pod waits for others to take its place
    #[arg(long, value_name = "DURATION", value_parser = duration::parse_or_never)]
    replacement_timeout: Option<Duration>,
    /// cluster-autoscaler's safe-to-evict: "false" blocks a drain
    #[arg(long)]
    honor_safe_to_evict: bool,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Mode {
    Annotated,
    All,
    Shadow,
    None,
}

impl DrainFlags {
    /// Whether the user asks what another actuator than the running one would do.
    pub(crate) fn any_given(&self) -> bool {
        *self != Self::default()
    }

    /// A snapshot of every drain.
    pub(crate) fn request(
        &self,
        inputs: &DrainInputs,
        now: Timestamp,
        forecast: bool,
    ) -> v1::PlanTerminationRequest {
        let unknown = || v1::TerminationPolicy { admission: inputs.admission, ..Default::default() };
        let own = inputs.settings.as_ref().map_or_else(unknown, |settings| settings.drains.clone());
        let policy = v1::TerminationPolicy {
            withdraw_by_label: self.withdraw_by_label || own.withdraw_by_label,
            honor_safe_to_evict: self.honor_safe_to_evict || own.honor_safe_to_evict,
            max_draining_nodes: self.max_draining_nodes.unwrap_or(own.max_draining_nodes),
            termination_grace_period: self
                .termination_grace_period
                .map(Into::into)
                .or(own.termination_grace_period),
            stuck_pod_margin: self.stuck_pod_margin.map(Into::into).or(own.stuck_pod_margin),
            replacement_timeout: self.replacement_timeout.map(Into::into).or(own.replacement_timeout),
            // Only the actuator knows what the provider has said.
            instance_provider: false,
            forecast,
            ..own
        };
        let published = inputs.settings.as_ref().filter(|_| self.mode.is_none());
        let seen = if inputs.taken_over { Mode::All } else { Mode::Annotated };
        let mode =
            self.mode.or(published.and_then(|it| Mode::from_str(&it.services, false).ok())).unwrap_or(seen);
        let manager = |usual| published.map_or(usual, |settings| settings.slices.managed_by.as_str());
        let managed_by: &[_] = match mode {
            Mode::Annotated => &[manager(MANAGED_BY_SLUICE)],
            Mode::All => &[MANAGED_BY_SLUICE, manager(MANAGED_BY_UPSTREAM)],
            Mode::Shadow | Mode::None => &[],
        };
        inputs.objects.termination_request(now, policy, managed_by)
    }
}
