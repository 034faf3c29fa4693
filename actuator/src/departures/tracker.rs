//! Knows which pods are leaving, and when to plan each namespace. It does no I/O and is told the time.
//!
//! A sync is [`Tracker::next`], [`Tracker::snapshot`], a plan, [`Tracker::accept`] and [`Tracker::finish`]. The
//! jobs that it accepts run on by themselves, and each ends with [`Tracker::settle`].

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use jiff::{SignedDuration, Timestamp};
use sluice_names as names;
use sluice_plan::shared::is_only_let_through;
use sluice_proto::planner::v1;
use tokio::time::Instant;

use super::{
    asks::Asks,
    draft::Draft,
    for_review,
    history::Histories,
    holds::Holds,
    job::Job,
    let_through::LetThrough,
    recorded::Recorded,
    snapshot::{self, Interest},
    spread,
    vetted::Vetted,
};
use crate::{
    cluster::Reply,
    index::{Diff, Index, Key, Name, Pod, Reach, Slice},
    slices,
    termination::{Effect, Settings},
    work::{Now, Schedule},
};

/// No event says that an unanswered slice write can no longer land.
const LOOK_AGAIN: Duration = Duration::from_secs(15);
/// After this long without progress, the leader keeps no caller waiting and no pod unready.
const STALLED: SignedDuration = SignedDuration::from_secs(15);
/// Enough writes to keep the API server busy from one plan to the next. Past it, further nodes' asks wait in line.
const FULL_BACKLOG: usize = 250;

#[derive(Debug)]
pub struct Tracker {
    pub recorded: Recorded,
    settings: Settings,
    schedule: Schedule<Name>,
    asks: Asks,
    holds: Holds,
    /// The pods that carry a departure's annotations, but for those in `let_through`.
    marked: BTreeSet<Key>,
    let_through: LetThrough,
    /// The namespaces that have a departure, or something to remember of one.
    namespaces: BTreeMap<Name, Namespace>,
    /// Those whose withdrawals are to be looked for in the slices again.
    to_look_at: BTreeSet<Name>,
    tickets: u64,
}

#[derive(Debug, Default)]
struct Namespace {
    histories: Histories,
    /// What the last snapshot was made from.
    interest: Interest,
    failing_since: Option<Timestamp>,
    /// The writes that have yet to be tried. One that expired counts until it is planned again, and so does each ask
    /// that was just let in.
    backlog: usize,
}

impl Tracker {
    pub fn new(settings: Settings) -> Self {
        let (recorded, asks, marked, namespaces, to_look_at) = Default::default();
        Self {
            recorded,
            settings,
            schedule: Schedule::new(),
            asks,
            holds: Holds::default(),
            marked,
            let_through: LetThrough::default(),
            namespaces,
            to_look_at,
            tickets: 0,
        }
    }

    /// The node's drain must be planned again before any of its asks is acted on.
    pub fn mark_asks_stale(&mut self, node: &Name) {
        self.asks.mark_stale(node);
    }

    pub fn set_asks(&mut self, index: &Index, node: &Name, asks: Vec<v1::Ask>) {
        if self.asks.is_stale(node) {
            index
                .pods
                .on_node(node)
                .filter(|pod| pod.marked)
                .for_each(|pod| self.schedule.add(&pod.key.namespace));
        }
        self.asks.set(node, asks).iter().for_each(|namespace| self.schedule.add(namespace));
    }

    pub fn pod_changed(&mut self, index: &Index, diff: &Diff<Pod>, now: Instant) {
        let Some(key) = diff.sides().next().map(|pod| &pod.key) else { return };
        let (was_marked, was_let_through) = (self.marked.remove(key), self.let_through.contains(key));
        if was_marked || was_let_through || diff.new.is_none() {
            self.recorded.pod_changed(diff, self.settings.policy_for(&key.namespace).admission);
        }
        let newly_marked = diff.new.as_ref().filter(|pod| pod.marked && !was_marked).map(|pod| pod.message());
        let let_through = newly_marked.filter(is_only_let_through);
        match &let_through {
            Some(pod) => self.let_through.put(key, pod.deletion_time.is_some(), now),
            None => self.let_through.remove(key),
        }
        let is_marked = (diff.new.as_ref().is_some_and(|pod| pod.marked) && let_through.is_none())
            || self.recorded.has_lost_promise(key);
        if is_marked {
            self.marked.insert(key.clone());
        }
        if let Some(namespace) =
            self.namespaces.get_mut(&key.namespace).filter(|_| was_marked && lost_marks(diff))
        {
            namespace.histories.lost_marks(&key.name);
        }
        self.holds.pod_changed(key, diff.new.as_deref()).iter().for_each(|it| self.schedule.add(it));
        // A namespace with no departure left is kept only for its histories, which end with their pods.
        let bears_on_one = |it: &Namespace| match it.interest.leaving.is_empty() {
            true => diff.new.is_none(),
            false => let_through.is_some() || diff.sides().any(|pod| it.interest.covers(index, pod)),
        };
        if was_marked || is_marked || self.namespaces.get(&key.namespace).is_some_and(bears_on_one) {
            self.schedule.add(&key.namespace);
        }
    }

    /// Opening a node ends the evictions of its pods, and a node that leaves takes endpoints with it.
    pub fn node_changed(&mut self, index: &Index, diff: &Diff<v1::Node>) {
        let Some(node) = diff.sides().next().filter(|_| !self.namespaces.is_empty()) else { return };
        let came_or_went = diff.old.is_none() || diff.new.is_none();
        for pod in index.pods.on_node(&node.name).filter(|pod| pod.marked || came_or_went) {
            self.namespace_changed(&pod.key.namespace);
        }
    }

    /// Something in the namespace has changed, which matters if it has a departure.
    pub fn namespace_changed(&mut self, namespace: &str) {
        if let Some((name, _)) =
            self.namespaces.get_key_value(namespace).filter(|(_, it)| !it.interest.leaving.is_empty())
        {
            self.schedule.add(name);
        }
    }

    pub fn related_changed(&mut self, reach: &Reach) {
        match reach {
            Reach::Namespace(namespace) | Reach::Claims(namespace) => self.namespace_changed(namespace),
            Reach::EveryNamespace => {
                self.namespaces.keys().for_each(|namespace| self.schedule.add(namespace))
            }
            Reach::Node(_) | Reach::Instance(_) => {}
        }
    }

    /// The watches that departures need have synced.
    pub fn related_synced(&mut self) {
        let marked = self.marked.iter().map(|key| &key.namespace);
        marked
            .chain(self.asks.namespaces())
            .chain(self.namespaces.keys())
            .for_each(|it| self.schedule.add(it));
    }

    /// Slices have changed in this namespace or, for `None`, in any.
    pub fn slices_changed(&mut self, namespace: Option<&str>) {
        let expects_any = |(name, it): (&Name, &Namespace)| it.histories.expects_any().then(|| name.clone());
        match namespace {
            Some(name) => self.to_look_at.extend(self.namespaces.get_key_value(name).and_then(expects_any)),
            None => self.to_look_at.extend(self.namespaces.iter().filter_map(expects_any)),
        }
    }

    /// The slice watch has lost events, and one of them may have listed a withdrawn pod as ready.
    pub fn slices_relisted(&mut self) {
        self.namespaces.values_mut().for_each(|it| it.histories.forget_shown());
    }

    /// The same for one Service, whose slices a list has shown ahead of the watch.
    pub fn slices_listed(&mut self, service: &Key) {
        if let Some(namespace) = self.namespaces.get_mut(&service.namespace) {
            namespace.histories.forget_shown_in(&service.name, |_| true);
        }
    }

    /// A watch event, before the index has it.
    pub fn slice_seen(&mut self, index: &Index, slice: &Slice) {
        let Some(namespace) = self.namespaces.get_mut(&*slice.header.namespace) else { return };
        let Some(service) = slice.service() else { return };
        if index.slices.is_news(&service, slice) {
            namespace.histories.slice_seen(&service.name, slice);
        }
    }

    /// Whether the slices have shown the pod's withdrawal without a break since this time.
    pub(super) fn is_shown_since(&self, pod: &v1::ObjectRef, since: sluice_proto::Timestamp) -> bool {
        let history =
            self.namespaces.get(&*pod.namespace).and_then(|it| it.histories.get(&pod.name, &pod.uid));
        history.is_some_and(|it| it.withdrawal_shown_time == Some(since))
    }

    pub fn has_departure(&self, pod: &Key) -> bool {
        self.marked.contains(pod)
    }

    pub fn has_marked_pods(&self) -> bool {
        !self.marked.is_empty()
    }

    pub fn has_work(&self) -> bool {
        self.schedule.has_work() || !self.to_look_at.is_empty()
    }

    pub fn next(&mut self, index: &Index, now: Now) -> Option<Name> {
        for pod in self.let_through.take_due(now.instant) {
            self.schedule.add(&pod.namespace);
            self.marked.insert(pod);
        }
        while let Some(name) = self.to_look_at.pop_first() {
            if self.namespaces.get_mut(&name).is_some_and(|it| it.histories.look_at_slices(index, now)) {
                self.schedule.add(&name);
            }
        }
        self.schedule.pop(now.instant)
    }

    /// When to call [`Self::next`] even if nothing happens.
    pub fn next_due(&self) -> Option<Instant> {
        self.schedule.next_due().into_iter().chain(self.let_through.next_due()).min()
    }

    /// `None` when the namespace has no departure, or the watches that it takes have not synced.
    pub fn snapshot(
        &mut self,
        index: &Index,
        slices: &slices::Tracker,
        name: &Name,
        now: Now,
    ) -> Option<Draft> {
        self.schedule.recheck(name, None);
        let namespace = self.namespaces.entry(name.clone()).or_default();
        namespace.histories.catch_up(index, now.wall);
        let is_pending = |pod: &str| namespace.histories.is_pending(pod);
        self.holds.catch_up(name, is_pending).iter().for_each(|it| self.schedule.add(it));
        namespace.histories.look_at_slices(index, now);
        let is_synced = index.related.is_synced(self.settings.node_claims);
        // A marked pod is planned in any case, and would be put back without its ask.
        for pod in self.marked.range(Key::all_in(name)).filter_map(|key| index.pods.get(name, &key.name)) {
            self.asks.let_in(name, &pod.node);
        }
        if is_synced {
            namespace.backlog += self.asks.let_in_next(name, FULL_BACKLOG.saturating_sub(namespace.backlog));
            if self.asks.has_line(name) {
                self.schedule.add(name);
            }
        }
        let mut asks: BTreeMap<_, _> =
            self.asks.within(name).filter_map(|ask| Some((ask.pod.clone()?.name, ask))).collect();
        let marked = self.marked.range(Key::all_in(name)).map(|key| &*key.name);
        let mut names =
            asks.keys().map(String::as_str).chain(marked).chain(namespace.histories.pending()).peekable();
        // They take room and endpoints that the others would count on.
        let has_others = names.peek().is_some();
        let names = names.chain(self.let_through.within(name).filter(|_| has_others).map(|key| &*key.name));
        let leaving = names.filter_map(|pod| index.pods.get(name, pod));
        let (mut request, interest) = snapshot::around((index, slices, &self.settings), name, leaving, now);

        namespace.histories.retain(
            |pod| index.pods.get(name, pod).is_some_and(|it| interest.may_write_to(it)),
            |pod| index.pods.get(name, pod).is_some(),
        );
        namespace.interest = interest;
        if request.pods.is_empty() {
            namespace.backlog = 0;
            namespace.histories.expect(Vec::new());
            if namespace.histories.is_empty() {
                self.namespaces.remove(name);
            }
            return None;
        }
        if !is_synced {
            return None;
        }
        // A pod that an earlier leader marked must not be put back only because its node is not planned yet.
        for pod in request.pods.iter().filter(|pod| self.asks.is_stale(&pod.node_name)) {
            let reference = v1::ObjectRef {
                namespace: pod.namespace.clone(),
                name: pod.name.clone(),
                uid: pod.uid.clone(),
                ..Default::default()
            };
            asks.insert(pod.name.clone(), v1::Ask { pod: Some(reference), ..Default::default() });
        }
        request.pods.iter_mut().for_each(|pod| self.recorded.restore_promise(pod));
        request.free_holds = Some(self.holds.offer(name));
        request.asks = asks.into_values().collect();
        request.histories = namespace.histories.all().cloned().collect();
        request.departed_nodes = index.nodes.departed().map(str::to_owned).collect();
        let mut siblings = snapshot::siblings(index, name, &namespace.interest);
        siblings.extend(spread::add(index, request.pods.len(), &mut request));
        Some(Draft { request, siblings, taken: now.instant })
    }

    /// Takes a plan, whose jobs are then to be sent.
    pub fn accept(&mut self, name: &Name, plan: &mut Vetted, now: Now) {
        let Namespace { histories, backlog, .. } = self.namespaces.entry(name.clone()).or_default();
        histories.expect(std::mem::take(&mut plan.withdrawals));
        if !self.holds.admit(name, &mut plan.jobs) {
            self.schedule.add(name);
        }
        for job in &mut plan.jobs {
            self.tickets += 1;
            job.ticket = self.tickets;
            histories.start(job);
        }
        *backlog = histories.jobs();
        self.schedule.recheck(name, now.recheck(plan.recheck_time.as_ref()));
        if histories.awaits_slices() {
            self.schedule.recheck_by(name, now.instant + LOOK_AGAIN);
        }
        self.slices_changed(Some(name));
    }

    /// Ends a sync. One that did not succeed is repeated after a pause.
    pub fn finish(&mut self, name: &Name, succeeded: bool, now: Now) {
        if let Some(namespace) = self.namespaces.get_mut(name) {
            namespace.failing_since = (!succeeded).then(|| namespace.failing_since.unwrap_or(now.wall));
        }
        self.schedule.finish(name, succeeded, now.instant);
    }

    /// Whether the drain still asks what it did when the job was planned. It does not after a cancel.
    pub fn is_still_asked(&self, job: &Job) -> bool {
        let ask = job.ask.as_ref().filter(|ask| ask.turn() != v1::Turn::Unspecified);
        ask.is_none_or(|ask| self.asks.holds(&job.guarded.write.node_name, ask))
    }

    pub fn answered(&mut self, index: &Index, job: &Job, reply: &Reply, now: Timestamp) {
        if let Some(namespace) = self.namespaces.get_mut(&*job.pod.namespace) {
            job.pods().for_each(|pod| namespace.histories.answered(index, job, pod, reply, now));
            namespace.backlog = namespace.backlog.saturating_sub(1);
        }
    }

    /// Ends a job, whether or not it was sent.
    pub fn settle(&mut self, job: &Job, effect: Effect) {
        if let Some(namespace) = self.namespaces.get_mut(&*job.pod.namespace) {
            namespace.histories.settle(job, effect);
            namespace.backlog = namespace.backlog.saturating_sub((effect == Effect::Failed).into());
        }
        self.schedule.add(&job.pod.namespace.as_str().into());
    }

    /// Whether nothing is left to do or to wait for.
    pub fn is_at_rest(&self) -> bool {
        let is_waiting =
            |it: &Namespace| it.histories.pending().next().is_some() || it.histories.expects_any();
        self.schedule.is_idle()
            && self.let_through.next_due().is_none()
            && !self.namespaces.values().any(is_waiting)
    }

    /// What a review of the pod's eviction is made from. `None` if the pod is unknown, or if this replica leads and
    /// knows that it is making no progress with it.
    pub fn for_review(
        &self,
        index: &Index,
        slices: &slices::Tracker,
        key: &Key,
        now: Now,
    ) -> Option<v1::PlanDeparturesRequest> {
        let pod = index
            .pods
            .get(&key.namespace, &key.name)
            .filter(|_| index.is_synced() && index.related.is_synced(self.settings.node_claims))?;
        let (request, interest) =
            snapshot::around((index, slices, &self.settings), &key.namespace, [pod].into_iter(), now);
        if self.is_stalled(key, now.wall) {
            return None;
        }
        let namespace = &*key.namespace;
        let leaving = self
            .marked
            .range(Key::all_in(namespace))
            .chain(self.let_through.within(namespace))
            .chain(self.recorded.within(namespace));
        let is_leaving =
            |pod: &Pod| pod.marked || self.marked.contains(&pod.key) || self.recorded.is_writing(&pod.key);
        let mut request = for_review::complete(index, request, &interest, leaving, is_leaving);
        request.pods.iter_mut().for_each(|pod| self.recorded.restore_promise(pod));
        request.pods.iter_mut().skip(1).for_each(|pod| self.recorded.show_on(pod, now.instant));
        Some(request)
    }

    /// Whether this replica leads, and has failed for a while to plan the pod's namespace or to patch the pod.
    pub fn is_stalled(&self, key: &Key, now: Timestamp) -> bool {
        let Some(namespace) = self.namespaces.get(&key.namespace) else { return false };
        let is_long_ago = |time| now.duration_since(time) >= STALLED;
        // A patch that failed and is no longer wanted is never tried again, so only a recent failure counts.
        let patches = namespace.histories.failures(&key.name);
        namespace.failing_since.is_some_and(is_long_ago)
            || patches.is_some_and(|(first, last)| is_long_ago(first) && !is_long_ago(last))
    }
}

/// Whether the pod is still there, and the leader's annotations on it have all gone at once.
fn lost_marks(diff: &Diff<Pod>) -> bool {
    let (Some(old), Some(new)) = (&diff.old, &diff.new) else { return false };
    let (old, new) = (old.endpoint_facts(), new.endpoint_facts());
    let has = |pod: &v1::Pod| {
        [names::DRAIN_STATE, names::WITHDRAWN].iter().any(|it| pod.annotations.contains_key(*it))
    };
    old.uid == new.uid && has(&old) && !has(&new)
}
