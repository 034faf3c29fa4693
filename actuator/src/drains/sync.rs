//! One node's sync: snapshot, plan, and then its writes, beside the plans that follow.

use std::{
    collections::BTreeSet,
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

use futures::{StreamExt, future::join_all, stream::FuturesUnordered};
use kube::api::ListParams;
use sluice_objects::{self as objects, Object};
use sluice_plan::shared::Answer;
use sluice_proto::planner::v1::{self, termination_write::Action};
use tokio::time::{Instant, MissedTickBehavior, interval};
use tracing::warn;

use super::{
    report::Report,
    snapshot::{DrainKey, NodeSnapshot},
    tracker::{Accepted, Tracker},
};
use crate::{
    cluster::{Api, ApiError, Events},
    departures,
    index::Index,
    termination::{Effect, Guarded, Lane, Writer},
    work::PLAN_LIFETIME,
};

const POLL_INTERVAL: Duration = Duration::from_secs(2);
const LONGEST_WAIT_FOR_A_SLOT: Duration = Duration::from_secs(60);

/// The part of the actuator's state that drains work on.
pub(crate) struct View<'a> {
    pub index: &'a Index,
    pub drains: &'a mut Tracker,
    pub departures: &'a mut departures::Tracker,
}

pub(crate) trait Access {
    /// Runs `change` under the state's lock, and then starts whatever has become due.
    fn edit<R>(&self, change: impl FnOnce(View) -> R) -> R;
}

pub(crate) struct Drains<S> {
    state: S,
    writer: Arc<Writer>,
    report: Mutex<Report>,
    /// The last list of every attachment, and when it was asked for.
    attachments: tokio::sync::Mutex<Option<(Instant, Arc<Vec<v1::VolumeAttachment>>)>>,
}

impl<S: Access> Drains<S> {
    pub(crate) fn new(state: S, writer: Arc<Writer>, events: Events) -> Self {
        let report = Report::new(events, writer.reporter.clone()).into();
        Self { state, writer, report, attachments: Default::default() }
    }

    pub(crate) async fn sync(self: Arc<Self>, key: DrainKey) {
        let now = self.writer.now();
        let (snapshot, is_over) = self.state.edit(|state| {
            let is_over = matches!(&key, DrainKey::Node(name) if !state.drains.is_draining(name));
            (state.drains.snapshot(state.index, &key, now), is_over)
        });
        let took = now.instant.elapsed();
        if let (DrainKey::Node(name), true) = (&key, is_over) {
            self.report().planned(name, None);
        }
        let finish =
            |succeeded| self.state.edit(|state| state.drains.finish(&key, succeeded, Instant::now()));
        let Some(snapshot) = snapshot else { return finish(true) };
        let plan = self.writer.outside.plan_drains(snapshot.request.clone()).await;
        let Some(plan) = self.writer.reporter.usable(plan, snapshot.taken + PLAN_LIFETIME) else {
            return finish(false);
        };

        let Accepted { writes, forbidden } = self.state.edit(|state| {
            // A node whose drain ended during the call must not come back into the metrics.
            for node in snapshot.request.nodes.iter().filter(|node| state.drains.is_draining(&node.name)) {
                let is_its = |it: &&v1::NodeProgress| it.node.as_ref().is_some_and(|it| it.name == node.name);
                self.report().planned(&node.name, plan.nodes.iter().find(is_its));
            }
            state.drains.accept(state.index, (&key, &snapshot), &plan, state.departures, self.writer.now())
        });
        self.writer.reporter.forbidden(&forbidden);
        self.report().notes(&plan.notes);
        let rest = async {
            self.writer.rest(took, Duration::ZERO).await;
            finish(forbidden.is_empty());
        };
        tokio::join!(biased; join_all(writes.iter().map(|write| self.carry_out(&snapshot, write))), rest);
    }

    async fn carry_out(&self, snapshot: &NodeSnapshot, guarded: &Guarded) {
        let lane = match guarded.write.reason.as_str() {
            _ if guarded.request.is_none() => Lane::Provider,
            "AddFinalizer" => Lane::Finalizers,
            _ => Lane::Node(guarded.write.node_name.as_str().into()),
        };
        let sent =
            self.writer.slots.run(lane, snapshot.taken + PLAN_LIFETIME, self.send(snapshot, guarded)).await;
        self.state.edit(|state| {
            state.drains.settle(state.index, guarded, sent.unwrap_or(Effect::Unchanged), Instant::now())
        });
    }

    async fn send(&self, snapshot: &NodeSnapshot, guarded: &Guarded) -> Effect {
        if self.writer.stop.is_cancelled() {
            return Effect::Unchanged;
        }
        if !guarded.write.rests_on.is_empty() && !self.is_empty(snapshot, &guarded.target.name).await {
            return Effect::Failed;
        }
        let Some(request) = &guarded.request else { return self.terminate_instance(guarded).await };
        let (reply, _) = self.writer.send(guarded, request).await;
        self.report().wrote(guarded, &reply);
        match reply.kind() {
            Answer::Accepted => Effect::Changed,
            _ if reply.needs_reread() && self.writer.has_changed(guarded).await => Effect::Changed,
            _ => Effect::Failed,
        }
    }

    /// Whether the API server itself knows of nothing on the node that the snapshot lacks.
    async fn is_empty(&self, snapshot: &NodeSnapshot, node: &str) -> bool {
        let pods = list::<objects::Pod, _>(
            &self.writer.api,
            ListParams::default().fields(&format!("spec.nodeName={node}")),
        );
        match tokio::try_join!(biased; pods, self.attachments_since(snapshot.taken)) {
            Ok((pods, attachments)) if snapshot.shows_all_on(node, &pods, &attachments) => return true,
            Ok(_) => warn!(node, "the watches have not shown everything on the node; its drain waits"),
            Err(error) => warn!(node, %error, "cannot confirm that the node is empty; its drain waits"),
        }
        false
    }

    /// Attachments cannot be listed by node, so nodes that finish together share one list.
    async fn attachments_since(&self, since: Instant) -> Result<Arc<Vec<v1::VolumeAttachment>>, ApiError> {
        let mut last = self.attachments.lock().await;
        if let Some((_, attachments)) = last.as_ref().filter(|(asked, _)| since < *asked) {
            return Ok(attachments.clone());
        }
        let asked = Instant::now();
        let attachments =
            Arc::new(list::<objects::VolumeAttachment, _>(&self.writer.api, ListParams::default()).await?);
        *last = Some((asked, attachments.clone()));
        Ok(attachments)
    }

    async fn terminate_instance(&self, Guarded { target, write, .. }: &Guarded) -> Effect {
        let (Some(Action::TerminateInstance(call)), true) = (&write.action, self.writer.outside.is_leading())
        else {
            return Effect::Failed;
        };
        let answer = self.writer.outside.terminate_instance(call.provider_id.clone()).await;
        self.report().provider_responded(&call.provider_id, &answer);
        self.state.edit(|state| state.drains.instance_terminated(target, answer, self.writer.now()));
        Effect::Unchanged
    }

    /// Never returns. Each instance is asked about on its own, so that one slow answer delays no other.
    pub(crate) async fn poll_instances(&self) {
        if !self.state.edit(|state| state.drains.settings().policy.instance_provider) {
            return std::future::pending().await;
        }
        let (mut calls, mut asked) = (FuturesUnordered::new(), BTreeSet::new());
        let mut ticks = interval(POLL_INTERVAL);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            tokio::select! {
                biased;
                Some(uid) = calls.next() => drop(asked.remove(&uid)),
                _ = ticks.tick() => {
                    let instances = self.state.edit(|state| state.drains.instances_to_check(state.index));
                    for (node, uid, provider_id) in instances.into_iter().filter(|(_, uid, _)| asked.insert(uid.clone())) {
                        calls.push(async move {
                            let call = async { self.writer.outside.get_instance(provider_id.clone()).await };
                            let start_by = Instant::now() + LONGEST_WAIT_FOR_A_SLOT;
                            if let Some(answer) = self.writer.slots.run(Lane::Provider, start_by, call).await {
                                self.report().provider_responded(&provider_id, &answer);
                                self.state.edit(|state| state.drains.instance_polled(&node, &uid, answer));
                            }
                            uid
                        });
                    }
                }
            }
        }
    }

    fn report(&self) -> MutexGuard<'_, Report> {
        self.report.lock().expect("a panic ends the actuator")
    }
}

async fn list<T: Object, M: From<T>>(api: &Api, which: ListParams) -> Result<Vec<M>, ApiError> {
    Ok(api.list::<T>("", which).await?.0.into_iter().map(M::from).collect())
}
