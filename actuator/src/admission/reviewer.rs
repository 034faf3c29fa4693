//! Passes each review to its rule. What is unreadable, or takes too long to decide, is allowed.

use std::{sync::Arc, time::Duration};

use tokio::time::{Instant, timeout};

use super::{
    delay::Delays,
    eviction::{self, Verdict},
    eviction_request::EvictionRequest,
    health::Health,
    hold,
    metrics::Metrics,
    probe,
    review::{self, Decision},
    stop_delay,
    webhook::{TIMEOUT, Webhook},
};
use crate::{
    cluster::Outside,
    slices,
    state::{Shared, State},
};

/// The part of the API server's patience that is left for the answer to travel.
const TRAVEL: Duration = Duration::from_millis(250);

pub(super) struct Reviewer {
    pub state: Shared,
    pub outside: Arc<dyn Outside>,
    pub health: Health,
    pub withdraw_delay: Duration,
    pub metrics: Metrics,
}

impl Reviewer {
    pub(super) async fn answer(&self, webhook: Webhook, body: &[u8]) -> Vec<u8> {
        let started = Instant::now();
        let answer = self.decide(webhook, body).await.unwrap_or(Decision::Unreadable);
        self.metrics.reviewed(webhook, &answer, started.elapsed());
        answer.reply_to(body)
    }

    async fn decide(&self, webhook: Webhook, body: &[u8]) -> Option<Decision> {
        let delays = Delays { state: &self.state, usual: self.withdraw_delay };
        Some(match webhook {
            Webhook::Eviction => self.evict(EvictionRequest::read(body)?).await,
            Webhook::Hold if !self.health.is_working() => Decision::Allow,
            Webhook::Hold => hold::review(&review::read(body)?, self.outside.now()),
            Webhook::StopDelay => stop_delay::review(&review::read(body)?, &delays),
        })
    }

    async fn evict(&self, request: EvictionRequest) -> Decision {
        if probe::is_probe(&request) {
            return Decision::Warn(if self.health.is_working() { probe::ECHO } else { probe::IDLE_ECHO });
        }
        if !self.health.is_working() {
            return Decision::Allow;
        }
        match timeout(TIMEOUT - TRAVEL, eviction::review(&request, &self.state, &self.outside)).await {
            Ok(Verdict::Allow) => Decision::Allow,
            Ok(Verdict::Wait(message)) => Decision::Wait(message),
            Err(_) => Decision::Late,
        }
    }
}

/// The replies of the two webhooks that read a pod, in a cluster with no Service. For the fuzzer.
pub fn review_pod(body: &[u8]) -> [Vec<u8>; 2] {
    let (managed_by, policy) = Default::default();
    let state = Shared::new(State::new(slices::Settings {
        mode: slices::Mode::None,
        managed_by,
        policy,
        concurrency: 1,
    }));
    let delays = Delays { state: &state, usual: Duration::from_secs(5) };
    [
        review::read(body).map(|request| hold::review(&request, jiff::Timestamp::UNIX_EPOCH)),
        review::read(body).map(|request| stop_delay::review(&request, &delays)),
    ]
    .map(|answer| answer.unwrap_or(Decision::Unreadable).reply_to(body))
}
