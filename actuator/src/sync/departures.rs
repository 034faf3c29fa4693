//! One namespace's sync: snapshot, plan, and then its writes, beside the plans that follow.

use std::{sync::Arc, time::Duration};

use futures::{StreamExt, future::join_all, stream};
use kube::api::ListParams;
use sluice_names::syntax::is_subdomain;
use sluice_objects::{self as objects, Object};
use sluice_plan::shared::Answer;
use sluice_proto::planner::v1::{self, termination_write::Action};
use sluice_runtime::telemetry;
use tokio::{sync::OnceCell, time::Instant};
use tracing::{Instrument, info_span, warn};

use super::shift::{Lane, Shift};
use crate::{
    aside,
    departures::{Fate, Job, Premise, Vetted, Witness},
    index::Name,
    reply::Reply,
    schedule::PLAN_LIFETIME,
};

/// Each departure makes its namespace due several times. Where there are many, a rest lets their changes share a plan.
const REST_PER_DEPARTURE: Duration = Duration::from_millis(2);
const FEW_DEPARTURES: usize = 10;
const WITNESSES_AT_ONCE: usize = 8;
/// Time for the watch to catch up with a witness that no longer serves.
const UNCONFIRMED_PAUSE: Duration = Duration::from_secs(1);

pub(super) async fn sync(shift: Arc<Shift>, namespace: Name) {
    let now = shift.now();
    let draft =
        shift.state.edit(|state| state.departures.snapshot(&state.index, &state.slices, &namespace, now));
    let finish =
        |succeeded| shift.state.edit(|state| state.departures.finish(&namespace, succeeded, shift.now()));
    let Some(draft) = draft else {
        shift.reporter.departures(&namespace, &[]);
        return finish(true);
    };
    let size = draft.pod_count();
    let snapshot = aside::if_large(size, || draft.complete()).await;
    let (took, expiry) = (now.instant.elapsed(), snapshot.taken + PLAN_LIFETIME);
    let plan = shift.outside.plan_departures(snapshot.request.clone()).await;
    let Some(plan) = shift.reporter.usable(plan, expiry) else { return finish(false) };

    let vet = move || (snapshot.vet(&plan), snapshot.request.asks.clone(), plan.departures);
    let (mut vetted, asks, departures) = aside::if_large(size, vet).await;
    let located = shift.state.edit(|state| {
        state.departures.accept(&namespace, &mut vetted, shift.now());
        shift.reporter.locate(&state.index, &asks, &departures)
    });
    let Vetted { jobs, floors, forbidden, .. } = vetted;
    shift.reporter.forbidden(&forbidden);
    shift.reporter.departures(&namespace, &located);

    let floors = floors.into_iter().map(|witnesses| Floor { witnesses, stands: OnceCell::new() }).collect();
    let writes = Writes { shift: &shift, namespace: &namespace, floors, expiry };
    let rest = async {
        let many = Some(departures.len()).filter(|count| *count > FEW_DEPARTURES).unwrap_or(0);
        shift.rest(took, REST_PER_DEPARTURE * many as u32).await;
        finish(forbidden.is_empty());
    };
    tokio::join!(biased; join_all(jobs.iter().map(|job| writes.carry_out(job))), rest);
}

struct Writes<'a> {
    shift: &'a Shift,
    namespace: &'a Name,
    floors: Vec<Floor>,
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

impl Writes<'_> {
    async fn carry_out(&self, job: &Job) {
        let shift = self.shift;
        let span = info_span!(parent: None, "departure", namespace = job.pod.namespace, pod = job.pod.name, step = job.checked.write.reason);
        telemetry::join_trace_of(&span, &job.pod.uid);
        let is_eviction = matches!(job.checked.write.action, Some(Action::Evict(_)));
        let lane = if is_eviction { Lane::Evictions } else { Lane::Pods }(self.namespace.clone());
        let sent = shift.slots.run(lane, self.expiry, self.send(job).instrument(span)).await;
        let fate = match sent.unwrap_or(Err(Unsent::Outdated)) {
            Ok(reply) => {
                shift.state.edit(|state| state.departures.answered(job, &reply, shift.outside.now()));
                let changed = match reply.kind() {
                    // The history tells the planner of an accepted eviction, so that needs no wait for the watch.
                    Answer::Accepted => !is_eviction,
                    Answer::Unknown if reply.0.dry_run => false,
                    _ => reply.leaves_doubt() && shift.has_changed(&job.checked).await,
                };
                if reply.kind() == Answer::Conflict && !changed {
                    shift.pause(UNCONFIRMED_PAUSE).await;
                }
                if changed { Fate::Changed } else { Fate::Unchanged }
            }
            Err(Unsent::Outdated) => Fate::Unchanged,
            Err(Unsent::Unconfirmed) => {
                shift.pause(UNCONFIRMED_PAUSE).await;
                Fate::Failed
            }
        };
        shift.state.edit(|state| state.departures.settle(job, fate));
    }

    async fn send(&self, job: &Job) -> Result<Reply, Unsent> {
        for floor in job.floors.iter().map(|&floor| &self.floors[floor]) {
            if !*floor.stands.get_or_init(|| self.all_serve(&floor.witnesses)).await {
                return Err(Unsent::Unconfirmed);
            }
        }
        for premise in &job.premises {
            if !self.holds(job, premise).await {
                let (namespace, pod) = (&job.pod.namespace, &job.pod.name);
                warn!(
                    namespace,
                    pod, "the watches may be behind on the pod or its owner; its eviction waits"
                );
                return Err(Unsent::Unconfirmed);
            }
        }
        let is_current = Instant::now() < self.expiry
            && !self.shift.stop.is_cancelled()
            && self.shift.state.lock().departures.is_still_asked(job);
        let request = job.checked.request.as_ref().filter(|_| is_current).ok_or(Unsent::Outdated)?;
        Ok(self.shift.send(&job.checked, request).await)
    }

    async fn holds(&self, job: &Job, premise: &Premise) -> bool {
        match premise {
            Premise::Unchanged => !self.shift.has_changed(&job.checked).await,
            Premise::Unwanted(owner) if owner.kind == "Deployment" => {
                self.is_unwanted::<objects::Deployment>(owner).await
            }
            Premise::Unwanted(owner) => self.is_unwanted::<objects::ReplicaSet>(owner).await,
        }
    }

    /// It lists, since the actuator's rights on workloads are to list and to watch.
    async fn is_unwanted<T: Object + Into<v1::Workload>>(&self, owner: &v1::OwnerRef) -> bool {
        // A pod's author wrote the name, and no workload has one that could alter the selector.
        if !is_subdomain(&owner.name) {
            return true;
        }
        let by_name = ListParams::default().fields(&format!("metadata.name={}", owner.name));
        let wants_pods = |it: v1::Workload| it.uid == owner.uid && !it.deleting && it.replicas != Some(0);
        let live = self.shift.api.list::<T>(self.namespace, by_name).await;
        live.is_ok_and(|(live, _)| !live.into_iter().map(Into::into).any(wants_pods))
    }

    async fn all_serve(&self, witnesses: &[Witness]) -> bool {
        let checks: Vec<_> = witnesses.iter().map(|witness| self.serves(witness)).collect();
        stream::iter(checks).buffer_unordered(WITNESSES_AT_ONCE).all(std::future::ready).await
    }

    async fn serves(&self, witness: &Witness) -> bool {
        let (namespace, pod) = (&**self.namespace, &witness.name);
        let live = self.shift.api.get::<objects::Pod>(namespace, pod).await;
        match live.map(|live| witness.still_serves(live.map(Into::into))) {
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
