//! Whether a leader renews its Lease and a planner responds. Otherwise, no eviction waits for it and no pod is held unready.

use std::time::Duration;

use tokio::{
    sync::watch,
    time::{Instant, sleep},
};

use crate::cluster::{leader::Leadership, planner::Planner};

/// A standby makes no plans, so every replica asks after the planner by itself.
const INTERVAL: Duration = Duration::from_secs(2);
/// A planner counts as there for this long after its last answer, so that one slow check lets nothing through.
const TRUST: Duration = Duration::from_secs(8);

#[derive(Clone)]
pub(crate) struct Health {
    anyones_leadership: Leadership,
    planner: Planner,
    planner_trusted_until: watch::Sender<Instant>,
}

impl Health {
    pub(crate) fn new(anyones_leadership: Leadership, planner: Planner) -> Self {
        Self { anyones_leadership, planner, planner_trusted_until: watch::Sender::new(Instant::now()) }
    }

    /// Whether some replica has the Lease and plans can be had. It only reads the clock.
    pub(super) fn is_working(&self) -> bool {
        self.anyones_leadership.is_held() && Instant::now() < *self.planner_trusted_until.borrow()
    }

    /// Checks on the planner for ever.
    pub(super) async fn keep(self) {
        loop {
            let can_plan = self.planner.can_plan().await;
            if can_plan {
                self.planner_trusted_until.send_replace(Instant::now() + TRUST);
            }
            sleep(if can_plan { INTERVAL } else { INTERVAL / 4 }).await;
        }
    }
}
