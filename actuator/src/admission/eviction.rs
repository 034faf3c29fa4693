//! Answers an eviction. The rules are the core's: this takes each step that they name, until they have an answer or
//! the API server's patience runs out.

use std::{sync::Arc, time::Duration};

use serde::Deserialize;
use sluice_names as names;
use sluice_objects::{self as objects, Metadata, requests::termination_request};
use sluice_plan::shared::{self, Answer, Deferral, Eviction, Found, NOT_NOW, Next, Record, Review, Verdict};
use sluice_proto::planner::v1::{self, Waiver};
use sluice_runtime::telemetry;
use tokio::time::{Instant, timeout};
use tracing::{Instrument, info, info_span, warn};

use super::{eviction_request::EvictionRequest, lookup::Lookups, webhook::TIMEOUT};
use crate::{
    cluster::{Api, Outside},
    index::Key,
    state::{Shared, State},
    work::Now,
};

/// The API server's patience, less the time for the answer to travel.
const PATIENCE: Duration = TIMEOUT.saturating_sub(Duration::from_millis(250));

/// The mutating phase. `None` leaves the eviction as it is.
pub async fn defer(
    request: &EvictionRequest,
    state: &Shared,
    outside: &Arc<dyn Outside>,
) -> Option<Deferral> {
    if request.dry_run || request.is_deferred() || request.is_sluices_own() {
        return None;
    }
    let mut call = Call::new(request, state, outside);
    let decide = async {
        call.wait_for_unknown_pod().await;
        if call.is_left_to_its_caller() {
            return Some(Deferral::Now);
        }
        loop {
            match call.run(shared::defer)? {
                Ok(deferral) => return Some(deferral),
                Err(lookup) => call.lookups.find(lookup).await,
            }
        }
    };
    timeout(PATIENCE, decide).await.ok()?
}

/// The validating phase. It runs on any replica, while some replica has the Lease and a planner responds.
pub async fn review(request: &EvictionRequest, state: &Shared, outside: &Arc<dyn Outside>) -> Verdict {
    if request.dry_run || request.is_sluices_own() {
        return Verdict::Allow(Vec::new());
    }
    let mut call = Call::new(request, state, outside);
    match timeout(PATIENCE, call.decide()).await {
        Ok(Some(verdict)) => verdict,
        Ok(None) | Err(_) => call.if_cut_short,
    }
}

struct Call<'a> {
    request: &'a EvictionRequest,
    key: Key,
    state: &'a Shared,
    outside: &'a Arc<dyn Outside>,
    api: Api,
    lookups: Lookups,
    /// The `now` of the last run of the rules.
    now: Now,
    /// Whether the pod was ready in that run.
    was_ready: Option<bool>,
    /// The answer that is true if the review ends at this moment.
    if_cut_short: Verdict,
}

impl<'a> Call<'a> {
    fn new(request: &'a EvictionRequest, state: &'a Shared, outside: &'a Arc<dyn Outside>) -> Self {
        let api = Api::new(outside.clone());
        Self {
            request,
            key: Key::new(&request.namespace, &request.name),
            state,
            outside,
            lookups: Lookups::new(api.clone()),
            api,
            now: Now { wall: outside.now(), instant: Instant::now() },
            was_ready: None,
            if_cut_short: match request.is_deferred() {
                true => Verdict::Wait(NOT_NOW.into()),
                false => Verdict::Allow(vec![Waiver::Unavailable]),
            },
        }
    }

    async fn decide(&mut self) -> Option<Verdict> {
        let mut has_read_pod = self.wait_for_unknown_pod().await;
        loop {
            let Some(next) = self.run(shared::review) else {
                return self.is_absent().then(|| Verdict::Allow(Vec::new())).filter(|_| has_read_pod);
            };
            match next {
                // Nothing was written, so this rests on the watch alone. The pod may have turned ready since, or
                // have a successor of its name.
                Next::Answer(Verdict::Allow(_)) if !has_read_pod && self.seems_out_of_service() => {
                    has_read_pod = self.catch_up().await.then_some(true)?;
                }
                // The promise that the watch shows may be that of an earlier pod of this name.
                Next::Answer(Verdict::Promised) if !has_read_pod => {
                    has_read_pod = self.catch_up().await.then_some(true)?;
                }
                Next::Answer(verdict) => return Some(verdict),
                Next::Refuse(verdict, requests) => {
                    self.state.lock().departures.recorded.remember(&self.key, *requests, self.now.instant);
                    return Some(verdict);
                }
                Next::Find(lookup) => self.lookups.find(lookup).await,
                Next::Record(record) => match self.record(*record).await {
                    Some(verdict) => return Some(verdict),
                    // After a conflict the watch has only moved on, perhaps to the end of an earlier pod of this name.
                    None => has_read_pod = self.lookups.found.recorded.is_some(),
                },
            }
        }
    }

    /// Runs the rules on the index. `None` if the pod is unknown, or this replica cannot judge it now.
    fn run<T>(&mut self, rules: impl FnOnce(&Review) -> T) -> Option<T> {
        let (request, state) = (self.request, self.state.lock());
        self.now = Now { wall: self.outside.now(), instant: Instant::now() };
        let mut snapshot = state.departures.for_review(&state.index, &state.slices, &self.key, self.now)?;
        // A budget may let an unready pod go for free, so a dry run says nothing about one that has changed since.
        let is_ready = snapshot.pods[0].ready;
        if self.was_ready.replace(is_ready) == Some(!is_ready) {
            self.lookups.found.dry_run = None;
        }
        self.lookups.complete(&mut snapshot);
        let eviction = Eviction {
            name: &request.name,
            uid: request.uid.as_deref(),
            resource_version: request.resource_version.as_deref(),
            user: &request.user,
            grace_seconds: request.grace_seconds,
            deferral: request.deferral,
        };
        let remembered = state.departures.recorded.remembered(&self.key, self.now.instant);
        Some(rules(&Review { snapshot: &snapshot, eviction, found: &self.lookups.found, remembered }))
    }

    /// On a closed node only a promise is deferred. Most evictions are a drainer's retries, and need no snapshot for that.
    fn is_left_to_its_caller(&self) -> bool {
        let State { index, departures, .. } = &*self.state.lock();
        let node =
            index.pods.get(&self.key.namespace, &self.key.name).and_then(|pod| index.nodes.get(&pod.node));
        node.is_some_and(|it| shared::is_closed(it)) && !departures.has_departure(&self.key)
    }

    fn is_absent(&self) -> bool {
        let pods = &self.state.lock().index.pods;
        pods.is_synced() && pods.get(&self.key.namespace, &self.key.name).is_none()
    }

    fn seems_out_of_service(&self) -> bool {
        let pods = &self.state.lock().index.pods;
        let is_another = |uid: String| self.request.uid.as_ref().is_some_and(|it| *it != uid);
        (pods.get(&self.key.namespace, &self.key.name))
            .is_none_or(|it| !it.in_service || is_another(it.endpoint_facts().uid))
    }

    /// A pod that the watch has not yet shown on its node may already serve. Returns whether the pod was read.
    async fn wait_for_unknown_pod(&self) -> bool {
        let Key { namespace, name } = &self.key;
        let is_known =
            self.state.lock().index.pods.get(namespace, name).is_some_and(|pod| !pod.node.is_empty());
        !is_known && self.catch_up().await
    }

    /// Waits until the watch shows the pod as the API server has it. Returns whether that could be read.
    async fn catch_up(&self) -> bool {
        let Key { namespace, name } = &self.key;
        match self.api.get::<objects::Pod>(namespace, name).await {
            Ok(Some(pod)) => {
                let version = v1::Pod::from(pod).lifecycle.unwrap_or_default().resource_version;
                self.state
                    .pods_show(|it| it.get(namespace, name).is_some() && it.has_reached(&self.key, &version))
                    .await;
                true
            }
            answer => answer.is_ok(),
        }
    }

    /// Sends the write. `None` asks for another run of the rules.
    async fn record(&mut self, record: Record) -> Option<Verdict> {
        #[derive(Deserialize)]
        struct Written {
            metadata: Metadata,
        }
        let Record { write, landed, refused, failed, unanswered, remember } = record;
        let EvictionRequest { namespace, name: pod, user, .. } = self.request;
        let Ok(Some(request)) = termination_request(&write) else { return Some(failed) };
        {
            let recorded = &mut self.state.lock().departures.recorded;
            remember.into_iter().for_each(|it| recorded.remember(&self.key, it, self.now.instant));
            recorded.writing(&self.key, &write, self.now.instant);
        }
        let span = info_span!(parent: None, "departure", namespace, pod, step = "Request");
        write.target.iter().for_each(|pod| telemetry::join_trace_of(&span, &pod.uid));
        self.if_cut_short = unanswered.clone();
        let answer = self.api.write_as_any_replica(request).instrument(span).await.and_then(|it| it.decode());
        self.if_cut_short = failed.clone();

        let error = match answer {
            // Another webhook may have dropped the change.
            Ok(Written { metadata }) if is_dropped(&write, &metadata) => None,
            Ok(_) if landed.is_some() => {
                info!(
                    namespace,
                    pod,
                    user,
                    is_promised = landed == Some(Verdict::Promised),
                    "recorded an eviction"
                );
                return landed;
            }
            Ok(Written { metadata }) => {
                self.state.pods_show(|pods| pods.has_reached(&self.key, &metadata.resource_version)).await;
                // The budget may have changed while the write was on its way.
                self.lookups.found =
                    Found { recorded: Some(self.now.wall), dry_run: None, ..self.lookups.found.clone() };
                return None;
            }
            Err(error) => Some(error),
        };
        let kind = error.as_ref().map(|error| error.reply().kind());
        if kind != Some(Answer::Unknown) {
            self.state.lock().departures.recorded.failed(&self.key);
        }
        if kind == Some(Answer::Conflict) {
            let is_stale =
                |pod: &crate::index::Pod| pod.lifecycle().resource_version == write.resource_version;
            self.state.pods_show(|pods| !pods.get(namespace, pod).is_some_and(|it| is_stale(it))).await;
            return None;
        }
        warn!(namespace, pod, error = error.map(|it| it.to_string()), "cannot record an eviction");
        Some(match kind {
            None | Some(Answer::Refused(_)) => refused,
            Some(Answer::Unknown) => unanswered,
            Some(_) => failed,
        })
    }
}

fn is_dropped(write: &v1::TerminationWrite, stored: &Metadata) -> bool {
    let Some(v1::termination_write::Action::Patch(patch)) = &write.action else { return false };
    patch
        .set_annotations
        .get(names::REQUESTERS)
        .is_some_and(|it| stored.annotations.kept.get(names::REQUESTERS) != Some(it))
}
