//! Passes each review to its rule. What is unreadable is allowed, unless Sluice has made it a dry run.

use std::{sync::Arc, time::Duration};

use sluice_plan::shared::{NOT_NOW, Verdict, explain_waiver};
use sluice_proto::planner::v1::Waiver;
use tokio::time::Instant;
use tracing::info;

use super::{
    delay::Delays,
    eviction,
    eviction_request::EvictionRequest,
    health::Health,
    hold,
    metrics::Metrics,
    probe,
    review::{self, Decision, Request},
    stop_delay,
    webhook::Webhook,
};
use crate::{
    cluster::Outside,
    index::Key,
    slices,
    state::{Shared, State},
};

pub(super) struct Reviewer {
    pub state: Shared,
    pub outside: Arc<dyn Outside>,
    pub health: Health,
    pub withdraw_delay: Duration,
    /// The configurations of an earlier leader may still send it reviews.
    pub observes: bool,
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
            Webhook::Defer => self.defer(EvictionRequest::read(body)?).await,
            Webhook::Promise => match EvictionRequest::read(body) {
                Some(request) => self.evict(request).await,
                None => Decision::Wait(NOT_NOW.into()),
            },
            Webhook::Eviction | Webhook::Probe => self.evict(EvictionRequest::read(body)?).await,
            Webhook::Hold => self.hold(&review::read(body)?),
            Webhook::StopDelay if self.observes => Decision::Allow,
            Webhook::StopDelay => {
                let pod = stop_delay::Pod::read(body)?;
                delays.await_workload(&pod.message).await;
                pod.review(&delays)
            }
        })
    }

    fn protects(&self) -> bool {
        self.health.is_working() && !self.observes
    }

    fn hold(&self, request: &Request<hold::Pod>) -> Decision {
        let (key, now) = (Key::new(&request.namespace, &request.name), self.outside.now());
        let is_working = self.protects() && !self.state.lock().departures.is_stalled(&key, now);
        if is_working { hold::review(request, now) } else { Decision::Allow }
    }

    async fn defer(&self, request: EvictionRequest) -> Decision {
        if !self.protects() {
            return Decision::Allow;
        }
        let deferral = eviction::defer(&request, &self.state, &self.outside).await;
        deferral.map_or(Decision::Allow, |deferral| Decision::Patch(request.patch(deferral)))
    }

    async fn evict(&self, request: EvictionRequest) -> Decision {
        if probe::is_probe(&request) {
            return Decision::Echo(if self.health.is_working() { probe::ECHO } else { probe::IDLE_ECHO });
        }
        if !self.protects() {
            return if request.is_deferred() { Decision::Wait(NOT_NOW.into()) } else { Decision::Allow };
        }
        match eviction::review(&request, &self.state, &self.outside).await {
            Verdict::Allow(waivers) => match waivers.first() {
                // Its owner has asked for exactly that.
                None | Some(Waiver::OptedOut) => Decision::Allow,
                Some(_) if waivers.contains(&Waiver::Unavailable) => Decision::Late,
                // Its budget is about to refuse it. If not, the outcome says so.
                Some(Waiver::AttemptAccepted) => Decision::Allow,
                Some(&waiver) => {
                    let EvictionRequest { namespace, name: pod, user, .. } = &request;
                    info!(namespace, pod, user, ?waivers, "let an eviction through unprotected");
                    Decision::Warn(format!("Requests to this pod may be lost: {}", explain_waiver(waiver)))
                }
            },
            Verdict::Promised => Decision::Promised,
            Verdict::Wait(message) => Decision::Wait(message),
            Verdict::NoRoom(message) => Decision::NoRoom(message),
            Verdict::Unknown(message) => Decision::Unknown(message),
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
        stop_delay::Pod::read(body).map(|pod| pod.review(&delays)),
    ]
    .map(|answer| answer.unwrap_or(Decision::Unreadable).reply_to(body))
}
