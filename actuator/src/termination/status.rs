//! Publishes the actuator's settings and progress, at a bounded size and rate.

use std::time::Duration;

use serde_json::json;
use sluice_objects::{
    requests::{APPLY_PATCH, Request},
    status::{HEARTBEAT_SECONDS, KEY, NAME, Settings, Status},
};
use sluice_proto::planner::v1::Stage;
use tokio::time::{Instant, sleep, timeout};
use tracing::warn;

use super::writer::Writer;
use crate::work::BackOff;

const HEARTBEAT: Duration = Duration::from_secs(HEARTBEAT_SECONDS);
const MOST_PODS: usize = 1000;
const MOST_BYTES: usize = 512 << 10;
/// Every write is a whole new copy in etcd, so a large status is written less often.
const BYTES_PER_SECOND: f64 = 32_768.0;
const SHORTEST_PAUSE: Duration = Duration::from_millis(500);

/// It never returns.
pub(crate) async fn publish(writer: &Writer, settings: Settings, namespace: Option<String>) {
    let Some(namespace) = namespace else { return std::future::pending().await };
    let mut back_off = BackOff::new(Duration::from_secs(1), Duration::from_secs(600));
    let mut written: Option<(Status, Instant)> = None;
    loop {
        let (status, text) = current(writer, &settings);
        let is_busy = !status.departures.is_empty()
            || status.drains.iter().any(|it| it.progress.stage() != Stage::Drained);
        let is_known = written.as_ref().is_some_and(|(old, at)| {
            (&old.drains, &old.departures) == (&status.drains, &status.departures)
                && !(is_busy && at.elapsed() >= HEARTBEAT)
        });
        if !is_known {
            if let Err(error) = writer.api.write(request(&namespace, &text)).await {
                warn!(%error, "cannot publish the status; kubectl sluice will plan for itself");
                back_off.wait().await;
                continue;
            }
            back_off.reset();
            written = Some((status, Instant::now()));
        }
        sleep(Duration::from_secs_f64(text.len() as f64 / BYTES_PER_SECOND).max(SHORTEST_PAUSE)).await;
        let _ = timeout(HEARTBEAT, writer.reporter.changed.notified()).await;
    }
}

fn current(writer: &Writer, settings: &Settings) -> (Status, String) {
    let mut most = MOST_PODS;
    loop {
        let (drains, departures) = writer.reporter.status(most);
        let status = Status { time: writer.outside.now(), settings: settings.clone(), drains, departures };
        let text = json!(status).to_string();
        if text.len() <= MOST_BYTES || most == 0 {
            return (status, text);
        }
        most /= 2;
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
