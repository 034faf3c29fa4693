//! Other software's evictions, which pass the API server's admission chain in its real order: Sluice's mutating
//! webhook, then the validating ones side by side, and the budget last.

use std::{sync::Arc, time::Duration};

use futures::FutureExt;
use sluice_actuator::{
    admission::{EvictionRequest, Verdict, defer, review_eviction},
    cluster::Outside,
    state::Shared,
};
use tokio::time::{Instant, sleep, timeout};

use super::{link::Link, outside::Model};
use crate::simulation::{
    bug::Bug,
    cluster::{Actor, Kind, Request},
    decision::{Decision, Heard, Waiver},
    journal,
};

const WEBHOOK_TIMEOUT: Duration = Duration::from_secs(3);
/// A review gives way to a leader that is this late.
const OVERDUE: Duration = Duration::from_secs(15);

pub(super) struct Replica {
    pub(super) link: Arc<Link>,
    pub(super) state: Shared,
}

pub(super) async fn evict([mutator, validator]: [Replica; 2], mut request: Request) {
    let (world, began) = (&validator.link.world, Instant::now());
    // A caller's own dry run asks for nothing.
    let is_dry_run = request.is_dry_run();
    let asks_for = |request: &Request| {
        let parts = &mut *world.lock();
        let pod = parts.store.get(Kind::Pod, &request.namespace, &request.name);
        let pod = pod.filter(|pod| !is_dry_run && !pod.is_deleting)?;
        parts.scenario.asked(&parts.store, &pod, request);
        Some(pod)
    };
    let pod = asks_for(&request);
    let mut review = review_of(&request);
    let mut decision = mutator.link.decide(Actor::Admission);
    let others = validator.link.notes().watched;
    decision.watched = std::array::from_fn(|kind| decision.watched[kind].min(others[kind]));

    let is_deferred = mutate(&mutator, &mut review, &mut decision).await;
    let verdict = validate(&validator, &review, is_deferred).await;
    journal::say(|| {
        format!("actuator {} answers {}'s {request}: {verdict:?}", validator.link.number, request.user)
    });
    if !is_deferred {
        let read = validator.link.notes().reviews_reads.get(&(review.namespace, review.name)).copied();
        decision.read_at = decision.read_at.max(read.unwrap_or(0));
    }
    let way_back = world.lock().faults.up_to(5);
    sleep(way_back).await;
    decision.was_troubled |= world.lock().faults.was_troubled_since(began - OVERDUE);

    // The API server looks the name up only after admission, and may find a successor that was born meanwhile.
    let pod = pod.filter(|pod| {
        let parts = &mut *world.lock();
        let now = parts.store.get(Kind::Pod, &request.namespace, &request.name);
        let is_succeeded = review.uid.is_none() && now.is_some_and(|it| it.uid != pod.uid);
        if is_succeeded {
            parts.scenario.answered(&parts.store, pod, Heard::Refused, &decision);
        }
        !is_succeeded
    });
    let pod = pod.or_else(|| review.uid.is_none().then(|| asks_for(&request))?);
    let heard = match verdict {
        Some(Verdict::Wait(_) | Verdict::NoRoom(_)) => Heard::Refused,
        Some(Verdict::Unknown(_)) => Heard::Unknown,
        // The webhook that records promises fails closed, and the other open.
        None if is_deferred => Heard::Unknown,
        verdict => {
            let is_recorded = verdict == Some(Verdict::Promised);
            match verdict {
                Some(Verdict::Allow(waivers)) => decision.waivers = waivers,
                None => (decision.waivers, decision.was_troubled) = (vec![Waiver::Unavailable], true),
                _ => {}
            }
            if is_deferred {
                request.body["deleteOptions"]["dryRun"] = ["All"].into();
            }
            match world.land(&request, &decision) {
                Ok(_) if is_deferred => Heard::Promised,
                Ok(_) => Heard::Accepted,
                Err(_) if is_recorded => Heard::RefusedAfterPromise,
                Err(_) => Heard::Refused,
            }
        }
    };
    journal::say(|| format!("{} hears {heard:?} for {request}", request.user));
    if let Some(pod) = pod {
        let parts = &mut *world.lock();
        parts.scenario.answered(&parts.store, &pod, heard, &decision);
    }
}

fn review_of(request: &Request) -> EvictionRequest {
    let options = request.delete_options();
    EvictionRequest {
        namespace: request.namespace.clone(),
        name: request.name.clone(),
        uid: options["preconditions"]["uid"].as_str().map(Into::into),
        grace_seconds: options["gracePeriodSeconds"].as_i64(),
        dry_run: request.is_dry_run(),
        user: request.user.into(),
        ..Default::default()
    }
}

/// Returns whether the eviction has become a dry run.
async fn mutate(replica: &Replica, review: &mut EvictionRequest, decision: &mut Decision) -> bool {
    let has = |bug| replica.link.world.has(bug);
    if has(Bug::WebhookAlwaysAllows) || has(Bug::WebhookWaivesFreely) {
        return false;
    }
    let deferral = replica.call(defer(review, &replica.state, &replica.outside())).await;
    journal::say(|| format!("actuator {} defers {}: {deferral:?}", replica.link.number, review.name));
    decision.was_troubled |= deferral.is_none();
    review.deferral = deferral.flatten();
    review.is_deferred()
}

async fn validate(replica: &Replica, review: &EvictionRequest, is_deferred: bool) -> Option<Verdict> {
    let has = |bug| replica.link.world.has(bug);
    match () {
        () if has(Bug::WebhookAlwaysAllows) => Some(Verdict::Allow(Vec::new())),
        () if has(Bug::WebhookWaivesFreely) => Some(Verdict::Allow(vec![Waiver::OutOfTime])),
        () if has(Bug::PromiseForgotten) && is_deferred => Some(Verdict::Promised),
        () => match replica.call(review_eviction(review, &replica.state, &replica.outside())).await {
            Some(Verdict::Promised) if has(Bug::EvictsAfterRefusal) => Some(Verdict::Wait("later".into())),
            verdict => verdict,
        },
    }
}

impl Replica {
    fn outside(&self) -> Arc<dyn Outside> {
        Arc::new(Model(self.link.clone(), Actor::Admission))
    }

    /// `None` if the API server gets no answer: the replica is not ready, cannot be reached, is slow, or dies.
    async fn call<T>(&self, review: impl Future<Output = T>) -> Option<T> {
        let is_ready =
            self.state.synced().now_or_never().is_some() && self.state.lock().index.related.is_synced(false);
        if !is_ready || self.link.fault(30) {
            return None;
        }
        timeout(WEBHOOK_TIMEOUT, review).await.ok().filter(|_| !self.link.notes().is_dead)
    }
}
