//! The planner's metrics.

use std::sync::LazyLock;

use prometheus::{
    HistogramVec, IntCounterVec, IntGauge, register_histogram_vec, register_int_counter_vec,
    register_int_gauge,
};

const ONCE: &str = "the metric is registered once";

pub(crate) static REQUESTS: LazyLock<IntCounterVec> = LazyLock::new(|| {
    let help = "Planning calls, by method and gRPC status code.";
    register_int_counter_vec!("sluice_planner_requests_total", help, &["method", "code"]).expect(ONCE)
});

pub(crate) static DURATION: LazyLock<HistogramVec> = LazyLock::new(|| {
    let help = "Time from a call's first byte to its encoded answer.";
    let buckets = vec![1e-4, 2.5e-4, 1e-3, 2.5e-3, 0.01, 0.025, 0.1, 0.25, 1.0, 2.5, 10.0];
    register_histogram_vec!("sluice_planner_request_duration_seconds", help, &["method"], buckets)
        .expect(ONCE)
});

pub(crate) static SIZE: LazyLock<HistogramVec> = LazyLock::new(|| {
    let help = "The size of requests, as their callers declare it.";
    let buckets = (5..=14).map(|power| 4_f64.powi(power)).collect();
    register_histogram_vec!("sluice_planner_request_size_bytes", help, &["method"], buckets).expect(ONCE)
});

pub(crate) static SHED: LazyLock<IntCounterVec> = LazyLock::new(|| {
    let help = "Calls refused as overload, by the limit that they met.";
    register_int_counter_vec!("sluice_planner_shed_total", help, &["limit"]).expect(ONCE)
});

pub(crate) static IN_FLIGHT: LazyLock<IntGauge> = LazyLock::new(|| {
    register_int_gauge!("sluice_planner_requests_in_flight", "Planning calls in flight.").expect(ONCE)
});

pub(crate) static RESERVED: LazyLock<IntGauge> = LazyLock::new(|| {
    let help = "The part of --memory-budget that calls in flight hold.";
    register_int_gauge!("sluice_planner_memory_reserved_bytes", help).expect(ONCE)
});

pub(crate) static CONNECTIONS: LazyLock<IntGauge> = LazyLock::new(|| {
    register_int_gauge!("sluice_planner_connections", "Open gRPC connections.").expect(ONCE)
});

pub(crate) static REJECTED: LazyLock<IntCounterVec> = LazyLock::new(|| {
    let help = "Connections that were not served, by reason.";
    register_int_counter_vec!("sluice_planner_connections_rejected_total", help, &["reason"]).expect(ONCE)
});

/// Exports every series from the start: `increase()` misses the first step of one that appears late.
pub(crate) fn init<'a>(methods: impl Iterator<Item = &'a str>) {
    for method in methods {
        for code in ["Ok", "InvalidArgument", "ResourceExhausted", "Unavailable", "Internal"] {
            REQUESTS.with_label_values(&[method, code]);
        }
        DURATION.with_label_values(&[method]);
        SIZE.with_label_values(&[method]);
    }
    for limit in ["max-concurrent-requests", "memory-budget"] {
        SHED.with_label_values(&[limit]);
    }
    for reason in ["handshake", "identity"] {
        REJECTED.with_label_values(&[reason]);
    }
    for gauge in [&IN_FLIGHT, &RESERVED, &CONNECTIONS] {
        LazyLock::force(gauge);
    }
}

/// A share of a gauge, given back on drop.
pub(crate) struct Held(&'static IntGauge, i64);

impl Held {
    pub(crate) fn new(gauge: &'static IntGauge, amount: usize) -> Self {
        gauge.add(amount as i64);
        Self(gauge, amount as i64)
    }

    pub(crate) fn grow(&mut self, more: usize) {
        self.0.add(more as i64);
        self.1 += more as i64;
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        self.0.sub(self.1);
    }
}
