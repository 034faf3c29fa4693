//! Publishes the actuator's settings and progress, at a bounded size and rate.

use std::time::Duration;

use serde_json::json;
use sluice_objects::status::{HEARTBEAT_SECONDS, KEY, NAME, Settings, Status, Webhooks};
use sluice_proto::planner::v1::Stage;
use tokio::time::{Instant, sleep, timeout};
use tracing::warn;

use super::writer::Writer;
use crate::{cluster::config_map, work::BackOff};

const HEARTBEAT: Duration = Duration::from_secs(HEARTBEAT_SECONDS);
const MOST_PODS: usize = 1000;
const MOST_BYTES: usize = 512 << 10;
const SHORTEST_PAUSE: Duration = Duration::from_millis(500);
/// Nothing tells of a change in the webhooks' state.
const POLL: Duration = Duration::from_secs(2);

/// It never returns.
pub(crate) async fn publish(
    writer: &Writer,
    settings: Settings,
    namespace: Option<String>,
    webhooks: impl Fn() -> Option<Webhooks>,
) {
    let Some(namespace) = namespace else { return std::future::pending().await };
    let mut back_off = BackOff::new(Duration::from_secs(1), Duration::from_secs(600));
    let mut written: Option<(Status, Instant)> = None;
    loop {
        let (status, text) = current(writer, &settings, webhooks());
        let is_busy = status.webhooks.is_some()
            || !status.departures.is_empty()
            || status.drains.iter().any(|it| it.progress.stage() != Stage::Drained);
        let is_known = written.as_ref().is_some_and(|(old, at)| {
            (&old.drains, &old.departures, &old.webhooks)
                == (&status.drains, &status.departures, &status.webhooks)
                && !(is_busy && at.elapsed() >= HEARTBEAT)
        });
        if !is_known {
            if let Err(error) = writer.api.write(config_map::apply(&namespace, NAME, KEY, &text)).await {
                warn!(%error, "cannot publish the status; kubectl sluice will plan for itself");
                back_off.wait().await;
                continue;
            }
            back_off.reset();
            written = Some((status, Instant::now()));
        }
        sleep(config_map::pause_after(&text).max(SHORTEST_PAUSE)).await;
        let _ = timeout(POLL, writer.reporter.changed.notified()).await;
    }
}

fn current(writer: &Writer, settings: &Settings, webhooks: Option<Webhooks>) -> (Status, String) {
    let mut most = MOST_PODS;
    loop {
        let (drains, departures) = writer.reporter.status(most);
        let status = Status {
            time: writer.outside.now(),
            settings: settings.clone(),
            webhooks: webhooks.clone(),
            drains,
            departures,
        };
        let text = json!(status).to_string();
        if text.len() <= MOST_BYTES || most == 0 {
            return (status, text);
        }
        most /= 2;
    }
}
