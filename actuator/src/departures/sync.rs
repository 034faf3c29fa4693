//! One namespace's sync: snapshot, plan, and then its writes, beside the plans that follow.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

use futures::{StreamExt, future::join_all, stream};
use kube::api::ListParams;
use sluice_names::syntax::is_subdomain;
use sluice_objects::{
    self as objects, Object,
    requests::{Earlier, earlier},
};
use sluice_plan::shared::Answer;
use sluice_proto::planner::v1::{self, assumption::Fact, termination_write::Action};
use sluice_runtime::telemetry;
use tokio::{
    sync::{OnceCell, SetOnce},
    time::{Instant, timeout_at},
};
use tracing::{Instrument, info_span, warn};

use super::{
    job::{Job, Witness},
    report::{Report, locate},
    tracker::Tracker,
    vetted::Vetted,
    watched::{self, Shown},
};
use crate::{
    cluster::{Events, Reply},
    index::{Index, Key, Name, Slice},
    slices,
    termination::{Effect, Lane, Writer},
    work::{Now, PLAN_LIFETIME, offload},
};

/// Each departure makes its namespace due several times. Where there are many, a rest lets their changes share a plan.
const REST_PER_DEPARTURE: Duration = Duration::from_millis(2);
const FEW_DEPARTURES: usize = 10;
const WITNESSES_AT_ONCE: usize = 8;
/// Time for the watch to catch up with a witness that no longer serves.
const UNCONFIRMED_PAUSE: Duration = Duration::from_secs(1);

/// The part of the actuator's state that departures work on.
pub(crate) struct View<'a> {
    pub index: &'a Index,
    pub slices: &'a slices::Tracker,
    pub departures: &'a mut Tracker,
}

pub(crate) trait Access {
    /// Runs `change` under the state's lock, and then starts whatever has become due.
    fn edit<R>(&self, change: impl FnOnce(View) -> R) -> R;

    /// Says which departures the namespace has now.
    fn planned(&self, namespace: &Name, departures: &[v1::Departure], now: Now);
}

pub(crate) struct Departures<S> {
    state: S,
    writer: Arc<Writer>,
    report: Mutex<Report>,
}

impl<S: Access> Departures<S> {
    pub(crate) fn new(state: S, writer: Arc<Writer>, events: Events) -> Self {
        Self { state, writer, report: Report::new(events).into() }
    }

    pub(crate) async fn sync(self: Arc<Self>, namespace: Name) {
        let now = self.writer.now();
        let draft =
            self.state.edit(|state| state.departures.snapshot(state.index, state.slices, &namespace, now));
        let finish = |succeeded| {
            self.state.edit(|state| state.departures.finish(&namespace, succeeded, self.writer.now()))
        };
        let Some(draft) = draft else {
            self.state.planned(&namespace, &[], now);
            self.writer.reporter.departures(&namespace, &[]);
            lock(&self.report).planned(&namespace, &[]);
            return finish(true);
        };
        let size = draft.pod_count();
        let snapshot = offload::if_large(size, || draft.complete()).await;
        let (took, expiry) = (now.instant.elapsed(), snapshot.taken + PLAN_LIFETIME);
        let plan = self.writer.outside.plan_departures(snapshot.request.clone()).await;
        let Some(plan) = self.writer.reporter.usable(plan, expiry) else { return finish(false) };

        let vet = move || (snapshot.vet(&plan), snapshot.request.asks.clone(), plan.departures);
        let (mut vetted, asks, departures) = offload::if_large(size, vet).await;
        let located = self.state.edit(|state| {
            state.departures.accept(&namespace, &mut vetted, self.writer.now());
            locate(state.index, &asks, &departures)
        });
        let Vetted { jobs, floors, forbidden, .. } = vetted;
        self.writer.reporter.forbidden(&forbidden);
        self.state.planned(&namespace, &departures, self.writer.now());
        self.writer.reporter.departures(&namespace, &departures);
        lock(&self.report).planned(&namespace, &located);

        let floors =
            floors.into_iter().map(|witnesses| Floor { witnesses, stands: OnceCell::new() }).collect();
        let services = jobs.iter().flat_map(|job| &job.shown).flat_map(|shown| &shown.services);
        let writes = Writes {
            state: &self.state,
            writer: &self.writer,
            report: &self.report,
            namespace: &namespace,
            floors,
            slices: services.map(|service| (service.clone(), OnceCell::new())).collect(),
            drains: jobs
                .iter()
                .filter_map(Job::drained_node)
                .map(|node| (node.into(), OnceCell::new()))
                .collect(),
            versions: jobs.iter().map(|_| SetOnce::new()).collect(),
            expiry,
        };
        let rest = async {
            let many = Some(departures.len()).filter(|count| *count > FEW_DEPARTURES).unwrap_or(0);
            self.writer.rest(took, REST_PER_DEPARTURE * many as u32).await;
            finish(forbidden.is_empty());
        };
        let earlier = earlier(jobs.iter().map(|job| &job.guarded.write));
        let jobs = jobs.into_iter().zip(earlier).zip(&writes.versions);
        let jobs = jobs.map(|((job, earlier), version)| writes.carry_out(job, earlier, version));
        tokio::join!(biased; join_all(jobs), rest);
    }
}

fn lock(report: &Mutex<Report>) -> MutexGuard<'_, Report> {
    report.lock().expect("a panic ends the actuator")
}

/// One plan's writes.
struct Writes<'a, S> {
    state: &'a S,
    report: &'a Mutex<Report>,
    writer: &'a Writer,
    namespace: &'a Name,
    floors: Vec<Floor>,
    /// Each Service's slices are listed once for all the writes that rely on them.
    slices: BTreeMap<String, OnceCell<Option<Vec<Slice>>>>,
    /// So is each Node, for whether its drain goes on.
    drains: BTreeMap<String, OnceCell<bool>>,
    /// By job, the resourceVersion that it has left its target at. `None` if it was not accepted.
    versions: Vec<SetOnce<Option<String>>>,
    expiry: Instant,
}

struct Floor {
    witnesses: Vec<Witness>,
    /// The witnesses are read once for all the writes that rely on them.
    stands: OnceCell<bool>,
}

enum Unsent {
    /// The plan is too old, or what it was for has been taken back.
    Outdated,
    Unconfirmed,
}

impl<S: Access> Writes<'_, S> {
    async fn carry_out(&self, mut job: Job, earlier: Earlier, version: &SetOnce<Option<String>>) {
        let may_follow = timeout_at(self.expiry, self.follow(&mut job, earlier)).await == Ok(true);
        let (job, writer) = (&job, self.writer);
        let span = info_span!(parent: None, "departure", namespace = job.pod.namespace, pod = job.pod.name, step = job.guarded.write.reason);
        telemetry::join_trace_of(&span, &job.pod.uid);
        let is_eviction = matches!(job.guarded.write.action, Some(Action::Evict(_)));
        let lane = if is_eviction { Lane::Evictions } else { Lane::Pods }(self.namespace.clone());
        let sent = match may_follow {
            true => writer.slots.run(lane, self.expiry, self.send(job).instrument(span)).await,
            false => None,
        };
        let sent = sent.unwrap_or(Err(Unsent::Outdated));
        _ = version.set(sent.as_ref().ok().and_then(|(_, version)| version.clone()));
        let effect = match sent {
            Ok((reply, _)) => {
                if is_eviction {
                    lock(self.report).eviction_answered(&reply);
                }
                self.state
                    .edit(|state| state.departures.answered(state.index, job, &reply, writer.outside.now()));
                let changed = match reply.kind() {
                    // The history tells the planner of an accepted eviction, so that needs no wait for the watch.
                    Answer::Accepted => !is_eviction,
                    Answer::Unknown if reply.0.dry_run => false,
                    _ => reply.needs_reread() && writer.has_changed(&job.guarded).await,
                };
                if reply.kind() == Answer::Conflict && !changed {
                    writer.pause(UNCONFIRMED_PAUSE).await;
                }
                if changed { Effect::Changed } else { Effect::Unchanged }
            }
            Err(Unsent::Outdated) => Effect::Unchanged,
            Err(Unsent::Unconfirmed) => {
                writer.pause(UNCONFIRMED_PAUSE).await;
                Effect::Failed
            }
        };
        self.state.edit(|state| state.departures.settle(job, effect));
    }

    /// Waits for the writes that the job follows. Returns whether all were accepted.
    async fn follow(&self, job: &mut Job, earlier: Earlier) -> bool {
        for place in earlier.accepted {
            let Some(version) = self.versions[place].wait().await else { return false };
            if earlier.version_from == Some(place) {
                job.guarded.rebase(version);
            }
        }
        true
    }

    async fn send(&self, job: &Job) -> Result<(Reply, Option<String>), Unsent> {
        if let Some(shown) = &job.shown
            && !self.is_still_shown(&job.pod, shown).await
        {
            return Err(Unsent::Unconfirmed);
        }
        if let Some(node) = job.drained_node()
            && !*self.drains[node].get_or_init(|| watched::still_drains(&self.writer.api, node)).await
        {
            warn!(
                node,
                pod = job.pod.name,
                "cannot confirm that the node's drain goes on; the pod's write waits"
            );
            return Err(Unsent::Unconfirmed);
        }
        for floor in job.floors.iter().map(|&floor| &self.floors[floor]) {
            if !*floor.stands.get_or_init(|| self.all_serve(&floor.witnesses)).await {
                return Err(Unsent::Unconfirmed);
            }
        }
        for assumption in &job.guarded.write.rests_on {
            if !self.is_true(job, assumption).await {
                let (namespace, pod) = (&job.pod.namespace, &job.pod.name);
                warn!(
                    namespace,
                    pod, "the watches may be behind on the pod, its siblings or its owner; its write waits"
                );
                return Err(Unsent::Unconfirmed);
            }
        }
        let is_current = Instant::now() < self.expiry
            && !self.writer.stop.is_cancelled()
            && self.state.edit(|state| state.departures.is_still_asked(job));
        let request = job.guarded.request.as_ref().filter(|_| is_current).ok_or(Unsent::Outdated)?;
        Ok(self.writer.send(&job.guarded, request).await)
    }

    async fn is_still_shown(&self, pod: &v1::ObjectRef, shown: &Shown) -> bool {
        for name in &shown.services {
            let service = Key::new(self.namespace, name);
            let listed =
                self.slices[&**name].get_or_init(|| watched::list_slices(&self.writer.api, &service));
            let Some(listed) = listed.await else { return false };
            while !self.state.edit(|state| watched::has_caught_up(state.index, &service, listed, &pod.name)) {
                if self.expiry <= Instant::now() || self.writer.stop.is_cancelled() {
                    let (namespace, pod) = (&pod.namespace, &pod.name);
                    warn!(namespace, pod, "the slice watch is behind on the pod; its eviction waits");
                    return false;
                }
                self.writer.pause(watched::CATCH_UP_PAUSE).await;
            }
        }
        self.state.edit(|state| state.departures.is_shown_since(pod, shown.since))
    }

    async fn is_true(&self, job: &Job, assumption: &v1::Assumption) -> bool {
        match &assumption.fact {
            Some(Fact::Unchanged(_)) => !self.writer.has_changed(&job.guarded).await,
            Some(Fact::WantsNoPods(owner)) if owner.kind == "Deployment" => {
                self.is_unwanted::<objects::Deployment>(owner).await
            }
            Some(Fact::WantsNoPods(owner)) => self.is_unwanted::<objects::ReplicaSet>(owner).await,
            Some(Fact::ServeAsKnown(_)) => match &job.siblings {
                Some(siblings) => siblings.are_known(&self.writer.api, self.namespace).await,
                None => false,
            },
            Some(Fact::HasNothingMore(_)) | None => false,
        }
    }

    /// It lists, since the actuator's rights on workloads are to list and to watch.
    async fn is_unwanted<T: Object + Into<v1::Workload>>(&self, owner: &v1::ObjectRef) -> bool {
        // A pod's author wrote the name, and no workload has one that could alter the selector.
        if !is_subdomain(&owner.name) {
            return true;
        }
        let by_name = ListParams::default().fields(&format!("metadata.name={}", owner.name));
        let wants_pods = |it: v1::Workload| it.uid == owner.uid && !it.deleting && it.replicas != Some(0);
        let fresh = self.writer.api.list::<T>(self.namespace, by_name).await;
        fresh.is_ok_and(|(fresh, _)| !fresh.into_iter().map(Into::into).any(wants_pods))
    }

    async fn all_serve(&self, witnesses: &[Witness]) -> bool {
        let checks: Vec<_> = witnesses.iter().map(|witness| self.serves(witness)).collect();
        stream::iter(checks).buffer_unordered(WITNESSES_AT_ONCE).all(std::future::ready).await
    }

    async fn serves(&self, witness: &Witness) -> bool {
        let (namespace, pod) = (&**self.namespace, &witness.name);
        let fresh = self.writer.api.get::<objects::Pod>(namespace, pod).await;
        match fresh.map(|fresh| witness.still_serves(fresh.map(Into::into), self.writer.outside.now())) {
            Ok(true) => return true,
            Ok(false) => warn!(
                namespace,
                pod, "the watch has not shown that the pod left service; its Service's pods wait"
            ),
            Err(error) => warn!(namespace, pod, %error, "cannot confirm a floor; its Service's pods wait"),
        }
        false
    }
}
