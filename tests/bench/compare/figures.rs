//! What one run of one controller measured.

use std::time::Duration;

#[derive(Debug, Clone, Copy, PartialEq, clap::ValueEnum)]
pub(super) enum Controller {
    /// kube-controller-manager as it comes
    Default,
    /// kube-controller-manager without its rate limit, and with 50 workers
    Tuned,
    /// The planner and the actuator, over gRPC
    Sluice,
}

pub(super) struct Run {
    pub(super) controller: Controller,
    pub(super) cold_start: Phase,
    pub(super) large: Phase,
    pub(super) small: Phase,
    pub(super) peak_mib: f64,
}

pub(super) struct Phase {
    /// Sorted. One for each change; for the cold start, the time until everything is published.
    pub(super) latencies: Vec<Duration>,
    pub(super) used: Meter,
}

#[derive(Clone, Copy)]
pub(super) struct Meter {
    pub(super) cpu: Duration,
    pub(super) api_server_cpu: Duration,
    pub(super) writes: u64,
}
