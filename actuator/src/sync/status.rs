//! Publishes the actuator's settings and progress, at a bounded size and rate.

use std::time::Duration;

use clap::ValueEnum;
use serde_json::json;
use sluice_objects::{
    requests::{APPLY_PATCH, Request},
    status::{HEARTBEAT_SECONDS, KEY, NAME, Settings, Status},
};
use sluice_proto::planner::v1::{self, Stage};
use tokio::time::{Instant, sleep, timeout};
use tracing::warn;

use super::shift::Shift;
use crate::{back_off::BackOff, state::State};

const HEARTBEAT: Duration = Duration::from_secs(HEARTBEAT_SECONDS);
const MOST_PODS: usize = 1000;
const MOST_BYTES: usize = 512 << 10;
/// Every write is a whole new copy in etcd, so a large status is written less often.
const BYTES_PER_SECOND: f64 = 32_768.0;
const SHORTEST_PAUSE: Duration = Duration::from_millis(500);

/// It never returns.
pub(super) async fn publish(shift: &Shift) {
    let (settings, namespace) = {
        let state = shift.state.lock();
        (settings(&state), state.drains.settings().status_namespace.clone())
    };
    let Some(namespace) = namespace else { return std::future::pending().await };
    let mut back_off = BackOff::new(Duration::from_secs(1), Duration::from_secs(600));
    let mut written: Option<(Status, Instant)> = None;
    loop {
        let (status, text) = current(shift, &settings);
        let is_busy = !status.departures.is_empty()
            || status.drains.iter().any(|it| it.progress.stage() != Stage::Drained);
        let is_known = written.as_ref().is_some_and(|(old, at)| {
            (&old.drains, &old.departures) == (&status.drains, &status.departures)
                && !(is_busy && at.elapsed() >= HEARTBEAT)
        });
        if !is_known {
            if let Err(error) = shift.api.write(request(&namespace, &text)).await {
                warn!(%error, "cannot publish the status; kubectl sluice will plan for itself");
                back_off.wait().await;
                continue;
            }
            back_off.reset();
            written = Some((status, Instant::now()));
        }
        sleep(Duration::from_secs_f64(text.len() as f64 / BYTES_PER_SECOND).max(SHORTEST_PAUSE)).await;
        let _ = timeout(HEARTBEAT, shift.reporter.changed.notified()).await;
    }
}

fn current(shift: &Shift, settings: &Settings) -> (Status, String) {
    let mut most = MOST_PODS;
    loop {
        let (drains, departures) = shift.reporter.status(most);
        let status = Status { time: shift.outside.now(), settings: settings.clone(), drains, departures };
        let text = json!(status).to_string();
        if text.len() <= MOST_BYTES || most == 0 {
            return (status, text);
        }
        most /= 2;
    }
}

fn settings(state: &State) -> Settings {
    let slices = state.slices.settings();
    Settings {
        services: slices.mode.to_possible_value().map(|it| it.get_name().into()).unwrap_or_default(),
        slices: v1::SlicePolicy { managed_by: slices.managed_by.clone(), ..slices.policy.clone() },
        drains: state.drains.settings().policy.clone(),
    }
}

/// An apply creates the ConfigMap too, and RBAC can then allow that for this one name.
fn request(namespace: &str, text: &str) -> Request {
    let labels = json!({sluice_names::APP_NAME: "sluice"});
    let body = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": NAME, "labels": labels}, "data": {KEY: text}});
    Request {
        method: "PATCH",
        path: format!(
            "/api/v1/namespaces/{namespace}/configmaps/{NAME}?fieldManager=sluice-actuator&force=true"
        ),
        content_type: APPLY_PATCH,
        body: body.to_string(),
    }
}
