//! Runs the syncs: snapshot, plan, write.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use futures::{StreamExt, stream};
use kube::api::ListParams;
use sluice_names as names;
use sluice_objects::{
    self as objects,
    protobuf::{self, StoredSlice, Unreadable},
    requests::{Request, RequestError},
};
use sluice_plan::shared::Answer;
use sluice_proto::planner::v1::{self, SliceOperation};
use sluice_runtime::telemetry;
use tokio::{
    task::JoinSet,
    time::{Instant, MissedTickBehavior},
};
use tokio_util::sync::CancellationToken;
use tracing::{Instrument, debug, error, info, info_span, warn};

use super::{
    guard::Refusal,
    metrics::Metrics,
    pending::Removals,
    rival::SILENCE,
    settings::Mode,
    snapshot::ServiceSnapshot,
    tracker::{Outcome, Tracker},
};
use crate::{
    cluster::{Api, ApiError, Events, Outside, PlannerError},
    index::{Index, Key, Name, Slice},
};

/// How many of a Service's differences one line of shadow mode's log names.
const NAMED_DIFFERENCES: usize = 20;
const CONFIRMATIONS_AT_ONCE: usize = 8;

/// The part of the actuator's state that slices work on.
pub(crate) trait Access: Send + Sync + 'static {
    /// Runs `change` under the state's lock.
    fn edit<R>(&self, change: impl FnOnce(&mut Index, &mut Tracker) -> R) -> R;

    /// Returns once a Service may be waiting for a sync.
    fn has_work(&self) -> impl Future<Output = ()> + Send;

    /// Says that the namespace's slices have changed in the index without a watch event.
    fn changed(&self, namespace: &Name);

    /// Says that the Service's slices may have been through versions that the index never held.
    fn missed_writes(&self, service: &Key);
}

pub(crate) struct Publisher<S> {
    state: S,
    api: Api,
    outside: Arc<dyn Outside>,
    events: Events,
    metrics: Metrics,
}

#[derive(Debug, thiserror::Error)]
enum SyncError {
    #[error("listing its slices: {0}")]
    List(ApiError),
    #[error("confirming a removal: {0}")]
    Confirm(ApiError),
    #[error("the watches are behind the slices")]
    Behind,
    #[error("planning: {0}")]
    Plan(#[from] PlannerError),
    #[error("refused the plan: {0}")]
    Refused(#[from] Refusal),
    /// `written` counts the plan's writes before this one.
    #[error("writing slice {slice}: {error}")]
    Write { slice: String, operation: SliceOperation, written: usize, error: ApiError },
}

impl SyncError {
    fn outcome(self) -> Outcome {
        let is_throttled = |error: &ApiError| error.reply().kind() == Answer::Throttled;
        match self {
            Self::List(error) | Self::Confirm(error) if is_throttled(&error) => {
                Outcome::Throttled { retry_after: error.retry_after(), written: 0 }
            }
            Self::Write { error, written, .. } if is_throttled(&error) => {
                Outcome::Throttled { retry_after: error.retry_after(), written }
            }
            Self::Write { slice, error, .. } if error.has_reason("AlreadyExists") => {
                Outcome::NameTaken(slice)
            }
            Self::Write { operation: SliceOperation::Create, error, .. } if error.code() == Some(403) => {
                Outcome::CreateForbidden
            }
            Self::Write { error, .. } => Outcome::WriteFailed { retry_after: error.retry_after() },
            _ => Outcome::NotPlanned,
        }
    }
}

impl<S: Access> Publisher<S> {
    pub(crate) fn new(state: S, api: Api, outside: Arc<dyn Outside>, events: Events) -> Self {
        Self { state, api, outside, events, metrics: Metrics::register() }
    }

    /// Syncs Services until `stop`, then lets the syncs in flight end.
    pub(crate) async fn run(self, audit_interval: Duration, stop: CancellationToken) {
        let this = Arc::new(self);
        let mut syncs = JoinSet::new();
        let mut audits = tokio::time::interval_at(Instant::now() + audit_interval, audit_interval);
        audits.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            let next_due = this.state.edit(|index, slices| {
                while let Some(key) = slices.next(index, Instant::now()) {
                    let span = info_span!("sync_service", service = %key);
                    syncs.spawn(this.clone().sync(key).instrument(span));
                }
                this.report(slices);
                slices.next_due().unwrap_or_else(|| Instant::now() + audit_interval)
            });
            tokio::select! {
                biased;
                () = stop.cancelled() => break,
                Some(ended) = syncs.join_next() => ended.expect("a sync panicked"),
                () = this.state.has_work() => {}
                () = tokio::time::sleep_until(next_due) => {}
                _ = audits.tick() => this.state.edit(|index, slices| {
                    slices.audit(index);
                    this.metrics.forget_all_but(|key| index.services.get(key).is_some());
                }),
            }
        }
        syncs.join_all().await;
    }

    /// Shows what the tracker has noticed.
    fn report(&self, tracker: &mut Tracker) {
        self.metrics.queued(tracker.depth());
        let contested = tracker.left_to_upstream().next();
        match (self.metrics.standing_back(contested.is_some()), contested) {
            (true, Some(service)) => error!(
                %service,
                "kube-controller-manager still writes EndpointSlices, so Sluice leaves each Service that it writes \
                 alone until it has been silent for {SILENCE:?}; start it with \
                 --controllers=*,-endpointslice-controller"
            ),
            (true, None) => info!("kube-controller-manager has gone silent; writing its slices again"),
            (false, _) => {}
        }
        for (service, differences) in tracker.shadow().come_of_age(Instant::now()) {
            let would = differences[..differences.len().min(NAMED_DIFFERENCES)].join("; ");
            warn!(%service, differences = differences.len(), would, "a takeover would change the slices");
        }
        self.metrics.differing(tracker.shadow().differing_services());
    }

    async fn sync(self: Arc<Self>, key: Key) {
        let (snapshot, result) = match self.snapshot(&key).await {
            Ok(Some((mut snapshot, request))) => {
                let result = self.plan_and_write(&mut snapshot, request).await;
                (Some(snapshot), result)
            }
            Ok(None) => (None, Ok(Outcome::Applied)),
            Err(error) => (None, Err(error)),
        };
        let outcome = result.unwrap_or_else(|error| self.failed(snapshot.as_ref(), error));

        self.state.edit(|index, slices| {
            if outcome == Outcome::Applied {
                self.metrics.synced(&key, snapshot.as_ref(), index, slices.settings());
            }
            slices.finish(index, &key, snapshot, outcome, Instant::now());
        });
        // Our own writes reach the index without a watch event.
        self.state.changed(&key.namespace);
    }

    async fn snapshot(
        &self,
        key: &Key,
    ) -> Result<Option<(ServiceSnapshot, v1::PlanSlicesRequest)>, SyncError> {
        // A loop, since a relist that ends during the call makes the slices unconfirmed again.
        loop {
            let snapshot = self.state.edit(|index, slices| {
                (!index.slices.unconfirmed.begin_list(key)).then(|| slices.snapshot(index, key))
            });
            if let Some(snapshot) = snapshot {
                return Ok(snapshot);
            }
            let selector = format!("{}={}", names::SERVICE_NAME, key.name);
            let list = self.api.list_slices(&key.namespace, ListParams::default().labels(&selector)).await;
            let (slices, version) = list
                .inspect_err(|_| self.state.edit(|index, _| index.slices.unconfirmed.require_list(key)))
                .map_err(SyncError::List)?;
            let slices = slices.into_iter().map(Slice::from).collect();
            if self.state.edit(|index, _| index.slices.listed(key, slices, version)) {
                self.state.missed_writes(key);
            }
            // The list may show as ready a pod whose withdrawal a late watch seemed to show. Its delay then starts again.
            self.state.changed(&key.namespace);
        }
    }

    async fn plan_and_write(
        &self,
        snapshot: &mut ServiceSnapshot,
        request: v1::PlanSlicesRequest,
    ) -> Result<Outcome, SyncError> {
        let key = &snapshot.key.clone();
        if let Some(since) = snapshot.changed_since() {
            telemetry::record_wait("watch_event", since.into_std());
        }
        let plan = self.outside.plan_slices(request).await?;
        if snapshot.is_too_narrow_for(&plan) {
            return Ok(Outcome::NeedsEverySlice);
        }
        let requests = snapshot.requests(&plan)?;
        if self.state.edit(|_, slices| slices.settings().mode == Mode::Shadow) {
            self.state.edit(|_, slices| slices.shadow().compare(snapshot, &plan, Instant::now()));
            return Ok(Outcome::Applied);
        }
        if let Some(removals) = snapshot.removals_to_confirm(&plan) {
            self.confirm(snapshot, removals).await?;
        }
        if let Some(service) = &snapshot.service {
            self.events.publish_notes(&reference(&service.message), &plan.notes);
        }
        if snapshot.is_audit() && !plan.writes.is_empty() {
            warn!(writes = plan.writes.len(), "an audit found slices that were wrong; please report this");
        }
        self.metrics.planned(snapshot, &plan);

        for (written, (write, request)) in plan.writes.iter().zip(requests).enumerate() {
            if self.state.edit(|_, slices| slices.should_interrupt(key, written)) {
                return Ok(Outcome::Unfinished);
            }
            self.write(snapshot, write, request, written).await?;
        }
        self.metrics.applied(snapshot, &plan);
        Ok(if plan.needs_complete_snapshot { Outcome::Unfinished } else { Outcome::Applied })
    }

    async fn confirm(&self, snapshot: &mut ServiceSnapshot, removals: Removals) -> Result<(), SyncError> {
        let Key { namespace, name } = &snapshot.key.clone();
        let require = |current: bool| if current { Ok(()) } else { Err(SyncError::Behind) };
        let service = self.api.get::<objects::Service>(namespace, name).await.map_err(SyncError::Confirm)?;
        require(snapshot.has_current_service(service.map(Into::into).as_ref()))?;

        let read = |pod: (String, String)| async move {
            (self.api.get::<objects::Pod>(namespace, &pod.0).await, pod)
        };
        let mut reads = stream::iter(removals).map(read).buffer_unordered(CONFIRMATIONS_AT_ONCE);
        // One failure does not end the reading: what is confirmed now need not be read again.
        let mut result = Ok(());
        while let Some((fresh, pod)) = reads.next().await {
            let confirmed = fresh.map(|fresh| snapshot.confirm_removal(pod, fresh.map(Into::into)));
            result = result.and(confirmed.map_err(SyncError::Confirm).and_then(require));
        }
        result
    }

    async fn write(
        &self,
        snapshot: &ServiceSnapshot,
        write: &v1::SliceWrite,
        request: Request<Bytes>,
        written: usize,
    ) -> Result<(), SyncError> {
        let planned = write.slice.as_ref().ok_or(Refusal::Malformed(RequestError::Lacks("slice")))?;
        let (key, name) = (&snapshot.key, &planned.name);
        let failed =
            |error| SyncError::Write { slice: name.into(), operation: write.operation(), written, error };
        self.state.edit(|index, _| index.slices.unconfirmed.sending(key, planned, Instant::now()));
        let sent = request.body.clone();
        let answer = self.api.write_slice(request).await;
        match &answer {
            Err(error) if error.may_have_effect() => {
                self.state.edit(|index, _| index.slices.unconfirmed.forget_old(Instant::now()))
            }
            _ => self.state.edit(|index, _| index.slices.unconfirmed.answered(key)),
        }
        let answer = answer.map_err(failed)?;
        if write.operation() == SliceOperation::Delete {
            self.state.edit(|index, _| index.slices.deleted(key, name, &planned.uid));
        } else {
            let slice = stored(&sent, &answer).map_err(|error| failed(error.into()))?;
            self.state.edit(|index, _| index.slices.wrote(key, slice));
        }
        debug!(slice = name, operation = write.operation().as_str_name(), "wrote");
        self.metrics.wrote(write.operation());
        Ok(())
    }

    /// Reports a failure as loudly as it deserves, and says what follows from it.
    fn failed(&self, snapshot: Option<&ServiceSnapshot>, failure: SyncError) -> Outcome {
        let SyncError::Write { error, .. } = &failure else {
            warn!(error = %failure, "sync failed; it will be retried");
            self.metrics.failed(matches!(failure, SyncError::Refused(_)));
            return failure.outcome();
        };
        if error.has_cause("NamespaceTerminating") {
            debug!(error = %failure, "the namespace is being deleted");
        } else if error.is_conflict() {
            debug!(error = %failure, "conflict; planning again");
            self.metrics.conflicted();
        } else {
            warn!(error = %failure, "sync failed; it will be retried");
            self.metrics.failed(false);
            if let Some(service) = snapshot.and_then(|snapshot| snapshot.service.as_ref()) {
                self.events.warn(
                    &reference(&service.message),
                    "FailedToUpdateEndpointSlices",
                    &failure.to_string(),
                );
            }
        }
        failure.outcome()
    }
}

fn stored(sent: &Bytes, answer: &Bytes) -> Result<Slice, Unreadable> {
    Ok(StoredSlice::written(&protobuf::open(sent)?, &protobuf::open(answer)?)?.into())
}

fn reference(service: &v1::Service) -> v1::ObjectRef {
    v1::ObjectRef {
        api_version: "v1".into(),
        kind: "Service".into(),
        namespace: service.namespace.clone(),
        name: service.name.clone(),
        uid: service.uid.clone(),
    }
}
