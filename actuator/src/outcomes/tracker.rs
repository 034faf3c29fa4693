//! Knows which pods have stopped, and which departures have ended without a stop. It does no I/O and is told the time.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
    time::Duration,
};

use jiff::Timestamp;
use sluice_names::syntax::is_later;
use sluice_objects::{
    history::{Evidence, Outcome, Record},
    time::from_message,
};
use sluice_plan::shared::{self, Marks, Requests, Stop, is_live};
use sluice_proto::planner::v1::{self, DeparturePhase, PodStep, Waiver};
use tokio::time::Instant;

use super::siblings::Siblings;
use crate::{
    departures,
    index::{Diff, Index, Name, Pod},
    slices,
    termination::Settings,
    work::Now,
};

/// Time for the other watches to show what caused a stop, such as a scale to zero.
const SETTLE: Duration = Duration::from_secs(1);
/// A standby keeps its stops for this long, so that it can record those that a failing leader did not.
const KEPT: Duration = Duration::from_secs(60);
/// A drainer that is slow to ask again starts a new departure, and that is no return.
const RETURNED_AFTER: Duration = Duration::from_secs(10);
/// The API server's stamps are whole seconds, and come from another clock.
const STAMP_ERROR: i64 = 3;
/// The judging holds the state's lock.
const MOST_AT_ONCE: usize = 100;
/// The reason of every return.
pub(super) const UNDONE: &str = "Undone";
/// The reason of every cut.
pub(super) const UNFINISHED: &str = "UnfinishedRequests";

#[derive(Debug)]
pub struct Tracker {
    settings: Settings,
    stops: VecDeque<Stopped>,
    /// By the pod's UID, the outcomes that wait for a gauge to see their pod exit.
    unseen: BTreeMap<String, Judged>,
    siblings: Siblings,
    /// By namespace, and then by the pod's UID.
    departures: BTreeMap<Name, BTreeMap<String, Departure>>,
}

#[derive(Debug)]
struct Stopped {
    /// As it was just before.
    pod: Arc<Pod>,
    /// `None` if a relist found it gone.
    after: Option<Arc<Pod>>,
    seen: Instant,
    /// How many other pods served each of its Services at that moment.
    others: BTreeMap<String, u32>,
}

/// What the plans have said of a pod before it stopped.
#[derive(Debug, Default)]
struct Departure {
    name: String,
    waivers: Vec<Waiver>,
    requesters: Vec<String>,
    /// Set once it has begun.
    cause: Option<&'static str>,
    /// Since when no plan names it.
    ended: Option<Instant>,
}

/// One outcome.
#[derive(Debug)]
pub struct Judged {
    pub record: Record,
    /// The pod and the message of its closing Event. A rollout has too many stops for an Event each.
    pub event: Option<(v1::ObjectRef, String)>,
    /// The pod's resourceVersion at its stop. Empty for a return, and where a relist found the pod gone.
    pub version: String,
}

impl Tracker {
    pub fn new(settings: Settings) -> Self {
        Self {
            settings,
            stops: VecDeque::new(),
            unseen: BTreeMap::new(),
            siblings: Siblings::default(),
            departures: BTreeMap::new(),
        }
    }

    pub(super) fn namespace(&self) -> Option<&str> {
        self.settings.history_namespace.as_deref()
    }

    pub fn pod_changed(&mut self, index: &Index, diff: &Diff<Pod>, now: Instant) {
        let Some(pod) = diff.old.as_ref().filter(|_| self.namespace().is_some() && diff.changes_endpoint())
        else {
            return;
        };
        let before = pod.endpoint_facts();
        let after =
            diff.new.as_ref().map(|it| (it, it.endpoint_facts())).filter(|(_, it)| it.uid == before.uid);
        if !is_live(&before) || pod.node.is_empty() || after.as_ref().is_some_and(|(_, it)| is_live(it)) {
            return;
        }
        // A marked pod may have lost the label by which its Services select it.
        let services = index.services.selecting(pod);
        if services.is_empty() && !pod.marked {
            return;
        }
        while self.stops.pop_front_if(|it| it.seen + KEPT < now).is_some() {
            self.siblings.clear();
        }
        let served = services.into_iter().filter(|_| pod.in_service || pod.marked);
        let others = served.map(|it| (it.key.name.to_string(), self.siblings.serving(index, it))).collect();
        self.stops.push_back(Stopped {
            pod: pod.clone(),
            after: after.map(|(it, _)| it.clone()),
            seen: now,
            others,
        });
    }

    pub fn planned(&mut self, index: &Index, namespace: &Name, departures: &[v1::Departure], now: Instant) {
        if self.namespace().is_none() {
            return;
        }
        let known = self.departures.entry(namespace.clone()).or_default();
        known.values_mut().for_each(|it| _ = it.ended.get_or_insert(now));
        for (pod, departure) in departures.iter().filter_map(|it| Some((it.pod.as_ref()?, it))) {
            match departure.step() {
                PodStep::Queued => {}
                // Such a plan names no waivers, and the pod's outcome may be recorded already.
                PodStep::Terminating => known.get_mut(&pod.uid).into_iter().for_each(|it| it.ended = None),
                _ => {
                    let entry = known.entry(pod.uid.clone()).or_default();
                    let has_begun = departure.phase() != DeparturePhase::Waiting;
                    let cause =
                        || match index.pods.get(namespace, &pod.name).is_some_and(|it| it.is_measured()) {
                            true => "Measurement",
                            false => "Eviction",
                        };
                    *entry = Departure {
                        name: pod.name.clone(),
                        waivers: departure.waivers().collect(),
                        requesters: match departure.requesters.is_empty() {
                            true => std::mem::take(&mut entry.requesters),
                            false => departure.requesters.clone(),
                        },
                        cause: entry.cause.or_else(|| has_begun.then(cause)),
                        ended: None,
                    };
                }
            }
        }
    }

    pub fn has_stops(&self) -> bool {
        !self.stops.is_empty()
    }

    /// Drops the stops that an earlier leader has recorded.
    pub fn skip_through(&mut self, version: &str) {
        self.stops.retain(|it| version.is_empty() || is_later(&it.version(), version));
    }

    /// The outcomes that are due, or `None` if no stop is. With `is_last`, no stop waits for the other watches.
    pub fn judge(
        &mut self,
        index: &Index,
        slices: &slices::Tracker,
        now: Now,
        is_last: bool,
    ) -> Option<Vec<Judged>> {
        let is_synced = index.related.is_synced(self.settings.node_claims);
        let is_due = |it: &mut Stopped| is_synced && (is_last || it.seen + SETTLE <= now.instant);
        let due: Vec<_> = std::iter::from_fn(|| self.stops.pop_front_if(is_due)).take(MOST_AT_ONCE).collect();
        self.siblings.clear();
        let mut judged = Vec::new();
        for stop in &due {
            let uid = stop.pod.endpoint_facts().uid;
            match self.judge_stop(index, slices, stop, now) {
                Some(it) if index.gauged.evidence.contains_key(&uid) => drop(self.unseen.insert(uid, it)),
                it => judged.extend(it),
            }
        }
        let evidence = |uid: &String| index.gauged.evidence.get(uid).copied();
        let seen = self.unseen.extract_if(.., |uid, _| is_last || evidence(uid) != Some(None));
        judged.extend(seen.map(|(uid, it)| it.with(evidence(&uid).flatten())));
        (!due.is_empty() || !judged.is_empty()).then_some(judged)
    }

    fn judge_stop(
        &mut self,
        index: &Index,
        slices: &slices::Tracker,
        stop: &Stopped,
        now: Now,
    ) -> Option<Judged> {
        let time = stop.time(now);
        let mut snapshot =
            departures::of_pod((index, slices, &self.settings), &stop.pod, Now { wall: time, ..now });
        snapshot
            .departed_nodes
            .extend(index.nodes.departed().find(|it| *it == &*stop.pod.node).map(String::from));
        if let Some((lifecycle, after)) = snapshot.pods[0].lifecycle.as_mut().zip(stop.after.as_ref()) {
            lifecycle.disruption_reason = after.lifecycle().disruption_reason;
        }
        let pod = &snapshot.pods[0];
        let departure = self.departures.get_mut(&*pod.namespace).and_then(|it| it.remove(&pod.uid));
        let departure = departure.filter(|it| it.ended.is_none_or(|ended| stop.seen <= ended));
        let outcome = shared::outcome(&Stop {
            snapshot: &snapshot,
            name: &pod.name,
            grace_seconds: stop.grace_seconds(),
            others: &stop.others,
            waivers: departure.as_ref().map(|it| &it.waivers[..]),
        })?;
        let had_departure = departure.is_some() || Marks::read(pod, time) != Marks::default();
        let asked = || Requests::of(pod).into_iter().flat_map(|it| it.requesters).map(|it| it.user).collect();
        let (kind, reason) = match outcome.protection {
            Ok(protection) => (Outcome::Protected, format!("{protection:?}")),
            Err(waiver) => (Outcome::Unprotected, format!("{waiver:?}")),
        };
        let record = Record {
            cause: format!("{:?}", outcome.cause),
            requesters: departure.map_or_else(asked, |it| it.requesters),
            outcome: kind,
            reason,
            detail: outcome.to_string(),
            workload: index
                .related
                .owners_of(pod)
                .last()
                .map(|it| format!("{}/{}", it.kind, it.name))
                .unwrap_or_default(),
            ..about(pod, time)
        };
        let event = had_departure.then(|| (reference(pod), outcome.message(&pod.name)));
        Some(Judged { record, event, version: stop.version() })
    }

    /// Ends the departures that no plan has named for a while.
    pub fn returns(&mut self, index: &Index, now: Now) -> Vec<Judged> {
        let mut returns = Vec::new();
        for (namespace, known) in &mut self.departures {
            let is_over = |_: &String, it: &mut Departure| {
                it.ended.is_some_and(|it| it + RETURNED_AFTER <= now.instant)
            };
            for (uid, departure) in known.extract_if(.., is_over) {
                let Some(cause) = departure.cause else { continue };
                let pod = index
                    .pods
                    .get(namespace, &departure.name)
                    .filter(|it| !index.services.selecting(it).is_empty());
                let Some(pod) = pod.map(|it| it.endpoint_facts()).filter(|it| it.uid == uid && is_live(it))
                else {
                    continue;
                };
                let record = Record {
                    cause: cause.into(),
                    requesters: departure.requesters,
                    outcome: Outcome::Returned,
                    reason: UNDONE.into(),
                    detail: "was put back, since nobody asks for it any more".into(),
                    ..about(&pod, now.wall)
                };
                let event = Some((reference(&pod), format!("Pod {} {}", pod.name, record.detail)));
                returns.push(Judged { record, event, version: String::new() });
            }
        }
        self.departures.retain(|_, known| !known.is_empty());
        returns
    }
}

impl Judged {
    /// What a gauge saw counts for more than what the times promised.
    fn with(mut self, evidence: Option<Evidence>) -> Self {
        let Some(seen) = evidence else { return self };
        let record = &mut self.record;
        record.evidence = evidence;
        let remedy = match seen.cut_requests {
            Some(1..) => {
                (record.outcome, record.reason) = (Outcome::Cut, UNFINISHED.into());
                ". Have it finish its requests on SIGTERM".into()
            }
            _ if seen.observed
                && seen.quiet_after_seconds.is_none()
                && record.outcome == Outcome::Protected =>
            {
                (record.outcome, record.reason) = (Outcome::Unprotected, format!("{:?}", Waiver::StillBusy));
                format!(", so requests may have been lost: {}", shared::explain_waiver(Waiver::StillBusy))
            }
            _ => String::new(),
        };
        self.event.iter_mut().for_each(|(_, message)| *message += &format!(". Its traffic: {seen}{remedy}"));
        self
    }
}

impl Stopped {
    fn version(&self) -> String {
        self.after.as_ref().map(|it| it.lifecycle().resource_version).unwrap_or_default()
    }

    fn grace_seconds(&self) -> Option<i64> {
        match &self.after {
            Some(after) => after.lifecycle().deletion_grace_seconds,
            None => self.pod.lifecycle().grace_seconds,
        }
    }

    /// When the watch showed it, unless the watch was late. The routes must not be credited with that time.
    fn time(&self, now: Now) -> Timestamp {
        let seen = now.wall.checked_sub(now.instant - self.seen).unwrap_or(now.wall);
        let end = self.after.as_ref().and_then(|it| from_message(&it.endpoint_facts().deletion_time?));
        let stamped = end.zip(self.grace_seconds()).map(|(end, grace)| end.as_second().saturating_sub(grace));
        let latest = stamped.and_then(|it| Timestamp::from_second(it.saturating_add(STAMP_ERROR)).ok());
        latest.map_or(seen, |it| it.min(seen))
    }
}

fn about(pod: &v1::Pod, time: Timestamp) -> Record {
    let time = Timestamp::from_second(time.as_second()).unwrap_or(time);
    Record {
        time,
        namespace: pod.namespace.clone(),
        pod: pod.name.clone(),
        node: pod.node_name.clone(),
        ..Record::default()
    }
}

fn reference(pod: &v1::Pod) -> v1::ObjectRef {
    let (namespace, name, uid) = (pod.namespace.clone(), pod.name.clone(), pod.uid.clone());
    v1::ObjectRef { api_version: "v1".into(), kind: "Pod".into(), namespace, name, uid }
}
