//! Reports on admission. With admission off, every series is there and stays at zero.

use std::time::Duration;

use prometheus::{HistogramVec, IntCounter, IntCounterVec, IntGauge};

use super::{review::Decision, webhook::Webhook};
use crate::metrics::{SECONDS, counter, counters, gauge, histograms};

pub(super) struct Metrics {
    reviews: IntCounterVec,
    duration: HistogramVec,
    pub unauthenticated: IntCounter,
    pub unreachable: IntGauge,
}

impl Metrics {
    pub(super) fn register() -> Self {
        let metrics = Self {
            reviews: counters(
                "sluice_admission_reviews_total",
                "Reviews, by answer.",
                &["webhook", "answer"],
            ),
            duration: histograms(
                "sluice_admission_review_duration_seconds",
                "Time to decide a review.",
                &["webhook"],
                SECONDS,
            ),
            unauthenticated: counter(
                "sluice_admission_unauthorized_requests_total",
                "Requests to the webhooks' port that lacked the token or named no webhook.",
            ),
            unreachable: gauge(
                "sluice_admission_unreachable",
                "1 while the API server gets no answer from the webhooks.",
            ),
        };
        for webhook in Webhook::ALL {
            metrics.reviews.with_label_values(&[webhook.name(), label(&Decision::Allow)]);
            metrics.duration.with_label_values(&[webhook.name()]);
        }
        metrics
    }

    pub(super) fn reviewed(&self, webhook: Webhook, answer: &Decision, took: Duration) {
        self.reviews.with_label_values(&[webhook.name(), label(answer)]).inc();
        self.duration.with_label_values(&[webhook.name()]).observe(took.as_secs_f64());
    }
}

fn label(answer: &Decision) -> &'static str {
    match answer {
        Decision::Allow => "allow",
        Decision::Warn(_) => "waived",
        Decision::Echo(_) => "probe",
        Decision::Promised => "promise",
        Decision::Patch(_) => "patch",
        Decision::Wait(_) | Decision::NoRoom(_) => "wait",
        Decision::Unreadable => "unreadable",
        Decision::Unknown(_) => "unknown",
        Decision::Late => "late",
    }
}
