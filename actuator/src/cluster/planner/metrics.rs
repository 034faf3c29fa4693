//! Reports on planning, as the actuator sees it.

use std::{
    sync::Mutex,
    time::{Duration, Instant},
};

use prometheus::{HistogramVec, IntCounter, IntCounterVec, IntGauge};
use tonic::Code;
use tracing::{info, warn};

use crate::metrics::{SECONDS, counter, counters, gauge, histograms};

const REMINDER: Duration = Duration::from_secs(10);

pub(super) struct Metrics {
    pub(super) duration: HistogramVec,
    pub(super) replicas: IntGauge,
    calls: IntCounterVec,
    fallbacks: IntCounter,
    /// When the log last said that plans are made in process, if they still are.
    warned: Mutex<Option<Instant>>,
}

impl Metrics {
    pub(super) fn register() -> Self {
        let help = "Time to get a plan, retries and fallback included.";
        Self {
            duration: histograms("sluice_plan_duration_seconds", help, &["method"], SECONDS),
            replicas: gauge("sluice_plan_replicas", "Planners that the actuator balances over."),
            calls: counters(
                "sluice_plan_calls_total",
                "Calls to a planner, by gRPC code.",
                &["method", "code"],
            ),
            fallbacks: counter("sluice_plan_fallbacks_total", "Plans made in process for want of a planner."),
            warned: Mutex::new(None),
        }
    }

    pub(super) fn called(&self, method: &str, code: Code) {
        self.calls.with_label_values(&[method, &format!("{code:?}")]).inc();
    }

    pub(super) fn fell_back(&self, error: &str) {
        self.fallbacks.inc();
        let mut warned = self.warned.lock().expect("a panic ends the actuator");
        if warned.is_none_or(|warned| warned.elapsed() >= REMINDER) {
            *warned = Some(Instant::now());
            warn!(error, "no planner answers; planning in process");
        }
    }

    pub(super) fn planned_remotely(&self) {
        if self.warned.lock().expect("a panic ends the actuator").take().is_some() {
            info!("a planner answers again");
        }
    }
}
