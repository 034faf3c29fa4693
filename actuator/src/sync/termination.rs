//! Runs the passes: snapshot, plan, write.

use std::{sync::Arc, time::Duration};

use futures::{StreamExt, TryStreamExt, stream};
use kube::api::ListParams;
use sluice_objects::requests::Request;
use sluice_objects::{self as objects, Object};
use sluice_proto::planner::v1::{self, termination_write::Action};
use tokio::{
    sync::OnceCell,
    time::{Instant, sleep},
};
use tokio_util::sync::CancellationToken;
use tracing::{Instrument, info_span, warn};

use super::watch;
use crate::{
    api::{Api, ApiError},
    events::Events,
    outside::{Outside, PlannerError},
    state::{Shared, State},
    termination::{Refusal, Reply, Reporter, Snapshot, Witness},
};

const CALLS_AT_ONCE: usize = 16;
/// Writes that have not started by then are planned afresh, so that none acts on old news.
const PLAN_LIFETIME: Duration = Duration::from_secs(2);
const SHORTEST_REST: Duration = Duration::from_millis(10);
const LONGEST_REST: Duration = Duration::from_secs(2);
/// Bounds the harm of a wall clock that jumps.
const LONGEST_SLEEP: Duration = Duration::from_secs(10);
/// Our own slice writes reach the index without a watch event to wake us.
const SLICE_CHECK_INTERVAL: Duration = Duration::from_millis(100);
const INSTANCE_CHECK_INTERVAL: Duration = Duration::from_secs(2);

pub(crate) struct Drainer {
    state: Shared,
    outside: Arc<dyn Outside>,
    api: Api,
    reporter: Reporter,
    related_wanted: tokio::sync::watch::Sender<bool>,
}

#[derive(Debug, thiserror::Error)]
enum PassError {
    #[error("planning: {0}")]
    Plan(#[from] PlannerError),
    #[error("refused the plan: {0}")]
    Refused(#[from] Refusal),
}

impl Drainer {
    pub(crate) fn new(state: Shared, outside: Arc<dyn Outside>, api: Api, events: Events) -> Self {
        Self { state, outside, api, reporter: Reporter::new(events), related_wanted: Default::default() }
    }

    /// Drains until `stop`, or, when uninstalling, until nothing is left to undo.
    pub(crate) async fn run(self, stop: CancellationToken) {
        tokio::select! {
            biased;
            () = self.make_passes(stop) => {}
            () = watch::while_wanted(&*self.outside, &self.state, self.related_wanted.subscribe()) => {}
            () = self.check_instances() => {}
        }
    }

    async fn make_passes(&self, stop: CancellationToken) {
        while !stop.is_cancelled() {
            let started = Instant::now();
            let (snapshot, doubts, due, longest) = {
                let State { index, slices, drains, .. } = &mut *self.state.lock();
                if drains.settings().policy.uninstall && drains.is_at_rest() {
                    return;
                }
                self.related_wanted
                    .send_if_modified(|it| std::mem::replace(it, drains.needs_related()) != *it);
                let snapshot = drains.next(index, slices, self.outside.now());
                let longest = if drains.may_have_work() { SLICE_CHECK_INTERVAL } else { LONGEST_SLEEP };
                (snapshot, drains.doubts(), drains.next_due(), longest)
            };
            if let Some(snapshot) = snapshot {
                // The snapshot was built under the lock, which slices need too: leave them most of the time.
                let rest = (started.elapsed() * 10).clamp(SHORTEST_REST, LONGEST_REST);
                self.pass(snapshot).instrument(info_span!("sync_drains")).await;
                stop.run_until_cancelled(sleep(rest)).await;
            } else if !doubts.is_empty() {
                self.look_up(doubts).await;
            } else {
                let wait =
                    due.map(|due| due.duration_since(self.outside.now()).try_into().unwrap_or_default());
                let wait = wait.unwrap_or(longest).min(longest);
                stop.run_until_cancelled(tokio::time::timeout(wait, self.state.drain_work())).await;
            }
        }
    }

    async fn pass(&self, snapshot: Snapshot) {
        if let Err(error) = self.plan_and_write(&snapshot).await {
            warn!(%error, "drains were not planned; retrying");
            let cause = if matches!(error, PassError::Refused(_)) { "guard" } else { "planner" };
            self.reporter.plan_failures.with_label_values(&[cause]).inc();
            self.state.lock().drains.failed(self.outside.now());
        }
    }

    async fn plan_and_write(&self, snapshot: &Snapshot) -> Result<(), PassError> {
        let plan = self.outside.plan_termination(snapshot.request.clone()).await?;
        if !self.floors_stand(snapshot.witnesses(&plan)).await {
            self.state.lock().drains.failed(self.outside.now());
            return Ok(());
        }
        let writes = self.state.lock().drains.accept(snapshot, &plan, self.outside.now())?;
        self.reporter.planned(&plan);
        let planned = Instant::now();
        let fresh = writes.into_iter().take_while(|_| planned.elapsed() < PLAN_LIFETIME);
        let attachments = &OnceCell::new();
        let send = |(write, request)| async move {
            if !snapshot.must_confirm(write) || self.confirm(snapshot, write, attachments).await {
                self.write(write, request).await;
            } else {
                self.state.lock().drains.unconfirmed(write, self.outside.now());
            }
        };
        stream::iter(fresh).for_each_concurrent(CALLS_AT_ONCE, send).await;
        Ok(())
    }

    async fn floors_stand(&self, witnesses: Vec<Witness<'_>>) -> bool {
        let checks: Vec<_> = witnesses.iter().map(|witness| self.still_serves(witness)).collect();
        stream::iter(checks).buffer_unordered(CALLS_AT_ONCE).all(std::future::ready).await
    }

    async fn still_serves(&self, witness: &Witness<'_>) -> bool {
        let v1::Pod { namespace, name: pod, .. } = witness.0;
        let live = self.api.get::<objects::Pod>(namespace, pod).await;
        match live.map(|live| witness.still_serves(live.map(Into::into))) {
            Ok(true) => return true,
            Ok(false) => {
                warn!(namespace, pod, "the watch has not shown that the pod left service; drains wait")
            }
            Err(error) => warn!(namespace, pod, %error, "cannot confirm a floor; drains wait"),
        }
        false
    }

    /// Attachments cannot be listed by node, so a pass lists them once.
    async fn confirm(
        &self,
        snapshot: &Snapshot,
        write: &v1::TerminationWrite,
        attachments: &OnceCell<Vec<v1::VolumeAttachment>>,
    ) -> bool {
        async fn list<T: Object, M: From<T>>(api: &Api, which: ListParams) -> Result<Vec<M>, ApiError> {
            Ok(api.list::<T>("", which).await?.0.into_iter().map(M::from).collect())
        }
        let node = write.target.as_ref().map_or("", |node| &node.name);
        let pods = list::<objects::Pod, _>(
            &self.api,
            ListParams::default().fields(&format!("spec.nodeName={node}")),
        );
        let attachments = attachments
            .get_or_try_init(|| list::<objects::VolumeAttachment, _>(&self.api, ListParams::default()));
        match tokio::try_join!(pods, attachments) {
            Ok((pods, attachments)) if snapshot.shows_all_on(node, &pods, attachments) => return true,
            Ok(_) => warn!(node, "the watches have not shown everything on the node; its drain waits"),
            Err(error) => warn!(node, %error, "cannot confirm that the node is empty; its drain waits"),
        }
        false
    }

    async fn write(&self, write: &v1::TerminationWrite, request: Option<Request>) {
        let Some(request) = request else { return self.terminate_instance(write).await };
        let reply = Reply::to(write, self.api.write(request).await);
        self.reporter.wrote(write, &reply);
        self.state.lock().drains.wrote(write, &reply, self.outside.now());
    }

    async fn terminate_instance(&self, write: &v1::TerminationWrite) {
        if let (Some(node), Some(Action::TerminateInstance(call))) = (&write.target, &write.action)
            && self.outside.is_leading()
        {
            let answer = self.outside.terminate_instance(call.provider_id.clone()).await;
            self.note_provider(&call.provider_id, &answer);
            self.state.lock().drains.instance_terminated(&node.uid, answer, self.outside.now());
        }
    }

    async fn look_up(&self, doubts: Vec<v1::ObjectRef>) {
        async fn version<T: Object>(api: &Api, target: &v1::ObjectRef) -> Result<Option<String>, ApiError> {
            let object = api.get::<T>(&target.namespace, &target.name).await?;
            Ok(object.map(|object| object.metadata().resource_version.clone()))
        }
        let all = stream::iter(doubts).map(Ok).try_for_each_concurrent(CALLS_AT_ONCE, |target| async move {
            let version = match target.kind.as_str() {
                "Pod" => version::<objects::Pod>(&self.api, &target).await,
                "Node" => version::<objects::Node>(&self.api, &target).await,
                _ => version::<objects::NodeClaim>(&self.api, &target).await,
            };
            version.map(|version| self.state.lock().drains.looked_up(&target, version.as_deref()))
        });
        if let Err(error) = all.await {
            warn!(%error, "cannot learn what became of a write; drains wait");
            self.state.lock().drains.failed(self.outside.now());
        }
    }

    async fn check_instances(&self) {
        if !self.state.lock().drains.settings().policy.instance_provider {
            return std::future::pending().await;
        }
        loop {
            let instances = {
                let State { index, drains, .. } = &*self.state.lock();
                drains.instances_to_check(index)
            };
            let check = |(node_uid, provider_id): (String, String)| async move {
                let answer = self.outside.get_instance(provider_id.clone()).await;
                self.note_provider(&provider_id, &answer);
                self.state.lock().drains.instance_checked(&node_uid, answer);
                self.state.wake_drains();
            };
            stream::iter(instances).for_each_concurrent(CALLS_AT_ONCE, check).await;
            sleep(INSTANCE_CHECK_INTERVAL).await;
        }
    }

    fn note_provider(&self, provider_id: &str, answer: &Result<v1::InstanceState, String>) {
        if let Err(error) = answer {
            warn!(provider_id, error, "the instance provider failed; retrying");
            self.reporter.provider_errors.inc();
        }
    }
}
