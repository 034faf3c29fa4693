//! Stores the measured delays. Every replica gives new pods their stop delay, so the standbys read them.

use std::{sync::Arc, time::Duration};

use serde_json::json;
use sluice_objects::delays::{Delays, KEY, NAME};
use tokio::time::sleep;
use tracing::warn;

use super::reader::Access;
use crate::cluster::{Api, Outside, config_map};

/// `kubectl sluice measure` waits for longer than this, so that every replica knows its result when it returns.
const POLL: Duration = Duration::from_secs(5);
const TICK: Duration = Duration::from_millis(500);

/// It never returns.
pub(crate) async fn keep_delays(state: impl Access, outside: Arc<dyn Outside>, namespace: String) {
    let api = Api::new(outside.clone());
    // A leader first reads what the last one stored, or its own write would drop that.
    let mut has_read_as_leader = false;
    loop {
        let is_leading = outside.is_leading();
        let pause = if !(is_leading && has_read_as_leader) {
            let stored = api
                .config_map(&namespace, NAME, KEY)
                .await
                .inspect_err(|error| warn!(%error, "cannot read the measured delays"));
            has_read_as_leader = is_leading && stored.is_ok();
            let stored = stored.ok().flatten().and_then(|text| Delays::parse(&text).ok()).unwrap_or_default();
            state.edit(|index, _| index.gauged.delays.merge(stored, outside.now()));
            if has_read_as_leader { TICK } else { POLL }
        } else if let Some(text) = state.edit(|index, tracker| {
            std::mem::take(&mut tracker.has_measured).then(|| json!(index.gauged.delays).to_string())
        }) {
            match api.write(config_map::apply(&namespace, NAME, KEY, &text)).await {
                Ok(_) => config_map::pause_after(&text).max(TICK),
                Err(error) => {
                    warn!(%error, "cannot store the measured delays; retrying");
                    state.edit(|_, tracker| tracker.has_measured = true);
                    POLL
                }
            }
        } else {
            TICK
        };
        sleep(pause).await;
    }
}
