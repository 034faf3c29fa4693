//! Knows which nodes are draining, and when to plan each. It does no I/O and is told the time.
//!
//! A sync is [`Tracker::next`], [`Tracker::snapshot`], a plan, [`Tracker::accept`] and [`Tracker::finish`]. The
//! writes that it accepts run on by themselves, and each ends with [`Tracker::settle`].

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use sluice_names::{self as names, Selector};
use sluice_objects::time::to_message;
use sluice_plan::shared::{
    Place, has_finalizer, is_asked_to_drain, is_node_local, is_terminating, undoes_all,
};
use sluice_proto::planner::v1::{self, InstanceState, Stage, Turn};
use tokio::time::Instant;

use super::{
    guard,
    instances::Instances,
    snapshot::{DrainKey, NodeSnapshot},
};
use crate::{
    departures,
    index::{Diff, Index, Key, Name, Pod, Reach},
    termination::{Effect, Forbidden, Guarded, Settings},
    work::{BackOff, Now, Schedule},
};

const FIRST_RETRY: Duration = Duration::from_millis(250);
const LONGEST_RETRY: Duration = Duration::from_secs(16);
/// How long the plan may take to follow a change that leaves the drain waiting as it was.
const PROGRESS_DELAY: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub struct Tracker {
    settings: Settings,
    managed: Option<Selector>,
    schedule: Schedule<DrainKey>,
    /// The nodes that are draining, or whose finalizer is wrong.
    nodes: BTreeMap<Name, Node>,
    instances: Instances,
}

#[derive(Debug, Default)]
struct Node {
    /// `None` if only its finalizer is to be added or, when uninstalling, removed.
    place: Option<Place>,
    /// The writes for it that are on their way, or that the watches do not show yet, by the target's UID. While there
    /// are any, a plan rests on a Node that is out of date, so its writes are dropped.
    pending: BTreeMap<String, Pending>,
    /// For the Node and its NodeClaim, by UID.
    back_offs: BTreeMap<String, BackOff>,
    /// The namespaces in which its pods had claims at the last snapshot.
    claimed: BTreeSet<String>,
    /// The Services whose load balancers depended on its pods at the last snapshot.
    balanced: BTreeSet<Key>,
    /// What its deadline came from at the last snapshot, and since when.
    deadline: Option<((Option<String>, bool), sluice_proto::Timestamp)>,
    /// The UIDs of the pods that the last plan asked to leave now, and that have not gone.
    awaited: BTreeSet<String>,
    /// The UIDs of its pods that were seen to be bound since the drain was asked for.
    scheduled: BTreeSet<String>,
    /// Whether the last plan waits for its instance to end.
    is_ending: bool,
}

#[derive(Debug)]
struct Pending {
    write: v1::TerminationWrite,
    has_landed: bool,
}

/// What is to be done about a plan.
#[derive(Debug)]
pub struct Accepted {
    pub writes: Vec<Guarded>,
    pub forbidden: Vec<Forbidden>,
}

impl Tracker {
    pub fn new(settings: Settings) -> Self {
        let managed = settings.policy.manage_nodes.as_ref().and_then(|text| text.parse().ok());
        Self {
            settings,
            managed,
            schedule: Schedule::new(),
            nodes: BTreeMap::new(),
            instances: Instances::default(),
        }
    }

    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    pub fn node_changed(
        &mut self,
        index: &Index,
        diff: &Diff<v1::Node>,
        departures: &mut departures::Tracker,
    ) {
        let Some(name) = diff.sides().next().map(|node| Name::from(node.name.as_str())) else { return };
        let was = self.nodes.get(&name).map(|node| node.place);
        if diff.differs(|node| node.lifecycle.as_ref().map(|it| &it.uid)) {
            diff.old.iter().flat_map(|old| &old.lifecycle).for_each(|old| self.instances.forget(&old.uid));
            self.nodes.remove(&name);
        }
        let is = diff.new.as_deref().and_then(|node| self.place_of(node));
        match is {
            Some(place) => self.nodes.entry(name.clone()).or_default().place = place,
            None => drop(self.nodes.remove(&name)),
        }
        match (was.flatten(), is.flatten()) {
            (_, Some(_)) if diff.differs(orders) => departures.mark_asks_stale(&name),
            (Some(_), None) => departures.set_asks(index, &name, Vec::new()),
            _ => {}
        }
        if was.flatten() != is.flatten() && self.has_limit() {
            self.schedule.add(&DrainKey::Queue);
        }
        // A node that is done with gets one more sync, which clears what is reported of it.
        if was.is_some() || is.is_some() {
            self.wake(&name);
        }
    }

    pub fn pod_changed(&mut self, index: &Index, diff: &Diff<Pod>, now: Instant) {
        for pod in diff.sides() {
            let Some(node) = self.nodes.get_mut(&pod.node).filter(|node| node.place.is_some()) else {
                continue;
            };
            let uid = pod.endpoint_facts().uid;
            if diff.new.is_none() {
                node.scheduled.remove(&uid);
            } else if diff.old.as_ref().is_some_and(|old| old.node.is_empty()) {
                node.scheduled.insert(uid.clone());
            }
            let was_awaited =
                if diff.new.is_some() { node.awaited.contains(&uid) } else { node.awaited.remove(&uid) };
            // Each pod changes several times as it leaves, and the drain moves on only when the last has gone.
            match was_awaited && node.awaited.len() > usize::from(diff.new.is_some()) {
                true => self.schedule.recheck_by(&self.key_of(&pod.node), now + PROGRESS_DELAY),
                false => self.wake(&pod.node),
            }
        }
        let Some(pod) = diff.new.as_ref().filter(|pod| pod.in_service && !self.nodes.is_empty()) else {
            return;
        };
        for service in index.services.selecting(pod).into_iter().filter(|it| is_node_local(&it.message)) {
            self.wake_where(|_, node| node.balanced.contains(&service.key));
        }
    }

    pub fn related_changed(&mut self, index: &Index, reach: &Reach) {
        match reach {
            Reach::Node(name) if self.is_draining(name) => self.wake(&name.as_str().into()),
            Reach::Claims(namespace) => self.wake_where(|_, node| node.claimed.contains(namespace)),
            Reach::Instance(id) => self.wake_where(|name, _| provider_id(index, name) == Some(id)),
            _ => {}
        }
    }

    /// The watches that drains need have synced.
    pub fn related_synced(&mut self) {
        self.wake_where(|_, _| true);
    }

    pub fn is_draining(&self, node: &str) -> bool {
        self.nodes.get(node).is_some_and(|node| node.place.is_some())
    }

    pub fn has_drains(&self) -> bool {
        self.nodes.values().any(|node| node.place.is_some())
    }

    pub fn has_work(&self) -> bool {
        self.schedule.has_work()
    }

    pub fn next(&mut self, now: Instant) -> Option<DrainKey> {
        self.schedule.pop(now)
    }

    /// When to call [`Self::next`] even if nothing happens.
    pub fn next_due(&self) -> Option<Instant> {
        self.schedule.next_due()
    }

    /// `None` when there is nothing to plan, or the watches that it takes have not synced.
    pub fn snapshot(&mut self, index: &Index, key: &DrainKey, now: Now) -> Option<NodeSnapshot> {
        self.schedule.recheck(key, None);
        let mut snapshot = NodeSnapshot::new(&self.settings.policy, now);
        let names: Vec<Name> = match key {
            DrainKey::Node(name) => self.nodes.contains_key(name).then(|| name.clone()).into_iter().collect(),
            DrainKey::Queue => self.nodes.keys().cloned().collect(),
        };
        let mut draining = Vec::new();
        for name in names {
            let is_its_key = self.key_of(&name) == *key;
            let (node, message) = self.nodes.get_mut(&name).zip(index.nodes.get(&name))?;
            node.pending.retain(|_, it| !it.has_landed || index.still_shows_target(&it.write));
            let is_starting = || node.pending.values().any(|it| it.write.reason == "Cordon");
            match node.place {
                Some(Place::Unstarted) if *key == DrainKey::Queue && is_starting() => {
                    snapshot.request.other_draining_nodes += 1
                }
                Some(Place::Busy) if !is_its_key => snapshot.request.other_draining_nodes += 1,
                _ if !is_its_key => {}
                Some(_) => {
                    let since = node.deadline_since(message, now);
                    snapshot.request.deadline_set_times.extend(since.map(|since| (name.to_string(), since)));
                    snapshot.request.scheduled_pod_uids.extend(node.scheduled.iter().cloned());
                    draining.push(&**message);
                }
                None => snapshot.request.nodes.push((**message).clone()),
            }
            snapshot.unsettled.extend((!node.pending.is_empty()).then_some(name));
        }
        if !draining.is_empty() && !index.related.is_synced(self.settings.node_claims) {
            return None;
        }
        let is_sole_owner = |id: &str| {
            self.nodes.keys().filter(|it| provider_id(index, it).is_some_and(|it| it == id)).count() == 1
        };
        snapshot.add(index, &self.instances, &draining, is_sole_owner);
        for pod in &snapshot.request.pods {
            if let Some(node) = self.nodes.get_mut(&*pod.node_name)
                && sluice_plan::shared::claim_names(pod).next().is_some()
            {
                node.claimed.insert(pod.namespace.clone());
            }
        }
        let balanced = snapshot.request.services.iter().filter(|service| is_node_local(service));
        let balanced: BTreeSet<_> = balanced.map(|it| Key::new(&it.namespace, &it.name)).collect();
        for node in &snapshot.request.nodes {
            self.nodes.entry(node.name.as_str().into()).and_modify(|it| it.balanced.clone_from(&balanced));
        }
        (!snapshot.request.nodes.is_empty()).then_some(snapshot)
    }

    /// Takes a plan, hands its asks to `departures`, and returns the writes to send.
    pub fn accept(
        &mut self,
        index: &Index,
        (key, snapshot): (&DrainKey, &NodeSnapshot),
        plan: &v1::DrainPlan,
        departures: &mut departures::Tracker,
        now: Now,
    ) -> Accepted {
        let guard::Verdict { mut writes, mut asks, forbidden } = guard::check(&snapshot.request, plan);
        // A node that was given other orders during the call is in the queue again already.
        let is_current =
            |node: &&v1::Node| index.nodes.get(&node.name).is_some_and(|it| orders(it) == orders(node));
        let current: BTreeSet<_> =
            snapshot.request.nodes.iter().filter(is_current).map(|it| it.name.as_str()).collect();
        for &name in &current {
            let asks = asks.remove(name).unwrap_or_default();
            if let Some(node) = self.nodes.get_mut(name) {
                let pods =
                    asks.iter().filter(|ask| ask.turn() == Turn::Now).filter_map(|ask| ask.pod.as_ref());
                let is_there = |pod: &&v1::ObjectRef| index.pods.get(&pod.namespace, &pod.name).is_some();
                node.awaited = pods.filter(is_there).map(|pod| pod.uid.clone()).collect();
            }
            departures.set_asks(index, &name.into(), asks);
        }
        for progress in &plan.nodes {
            if let Some(node) = progress.node.as_ref().and_then(|node| self.nodes.get_mut(&*node.name)) {
                node.is_ending = progress.stage() == Stage::TerminatingInstance;
            }
        }

        let mut rechecks = Vec::from_iter(now.recheck(plan.recheck_time.as_ref()));
        writes.retain(|Guarded { target, write, .. }| {
            let name = write.node_name.as_str();
            let may_write = current.contains(name) && !snapshot.unsettled.contains(name);
            let Some(node) =
                self.nodes.get_mut(name).filter(|node| may_write && !node.pending.contains_key(&target.uid))
            else {
                return false;
            };
            let pause = node.back_offs.get(&target.uid).and_then(|it| it.paused_until(now.instant));
            rechecks.extend(pause);
            if pause.is_none() {
                node.pending.insert(target.uid.clone(), Pending { write: write.clone(), has_landed: false });
            }
            pause.is_none()
        });
        rechecks.into_iter().for_each(|at| self.schedule.recheck_by(key, at));
        Accepted { writes, forbidden }
    }

    /// Ends a sync. One that did not succeed is repeated after a pause.
    pub fn finish(&mut self, key: &DrainKey, succeeded: bool, now: Instant) {
        self.schedule.finish(key, succeeded, now);
    }

    /// Ends a write.
    pub fn settle(
        &mut self,
        index: &Index,
        Guarded { target, write, .. }: &Guarded,
        effect: Effect,
        now: Instant,
    ) {
        let Some(node) = self.nodes.get_mut(&*write.node_name) else { return };
        match effect {
            Effect::Changed => {
                node.back_offs.remove(&target.uid);
                node.pending.entry(target.uid.clone()).and_modify(|it| it.has_landed = true);
                // No plan can go on before the watch shows the write, and that wakes the node.
                if index.still_shows_target(write) {
                    return;
                }
            }
            Effect::Unchanged => drop(node.pending.remove(&target.uid)),
            Effect::Failed => {
                node.pending.remove(&target.uid);
                let new = || BackOff::new(FIRST_RETRY, LONGEST_RETRY);
                node.back_offs.entry(target.uid.clone()).or_insert_with(new).failed(now);
            }
        }
        self.wake(&write.node_name.as_str().into());
    }

    /// Each deleted Node whose instance may be gone, with its UID and provider ID.
    pub fn instances_to_check(&self, index: &Index) -> Vec<(Name, String, String)> {
        let to_check = |(name, node): (&Name, &Node)| {
            let message =
                index.nodes.get(name).filter(|it| node.place.is_some() && (!it.ready || node.is_ending))?;
            let lifecycle = message
                .lifecycle
                .as_ref()
                .filter(|it| it.deletion_time.is_some() && !it.provider_id.is_empty())?;
            Some((name.clone(), lifecycle.uid.clone(), lifecycle.provider_id.clone()))
        };
        self.nodes.iter().filter_map(to_check).collect()
    }

    pub fn instance_polled(&mut self, node: &Name, uid: &str, answer: Result<InstanceState, String>) {
        if self.is_draining(node) && self.instances.got(uid, answer) {
            self.wake(node);
        }
    }

    pub fn instance_terminated(
        &mut self,
        node: &v1::ObjectRef,
        answer: Result<InstanceState, String>,
        now: Now,
    ) {
        if self.is_draining(&node.name) {
            self.instances.terminated(&node.uid, answer, now.wall);
        }
    }

    /// Whether nothing is left to do or to wait for.
    pub fn is_at_rest(&self) -> bool {
        self.schedule.is_idle() && self.nodes.values().all(|node| node.pending.is_empty())
    }

    /// `None` for a node that needs nothing, and `Some(None)` for one that needs only its finalizer changed.
    fn place_of(&self, node: &v1::Node) -> Option<Option<Place>> {
        let lifecycle = node.lifecycle.as_deref()?;
        let annotated =
            [names::DRAIN, names::DRAIN_STATE].iter().any(|key| lifecycle.annotations.contains_key(*key));
        if annotated || is_terminating(lifecycle) {
            return Some(Some(Place::of(node)));
        }
        let wants_finalizer = !undoes_all(&self.settings.policy)
            && (has_finalizer(lifecycle) || self.managed.as_ref().is_some_and(|it| it.matches(&node.labels)));
        (wants_finalizer != has_finalizer(lifecycle)).then_some(None)
    }

    fn has_limit(&self) -> bool {
        self.settings.policy.max_draining_nodes > 0
    }

    fn key_of(&self, name: &Name) -> DrainKey {
        match self.nodes.get(name).and_then(|node| node.place) {
            Some(Place::Unstarted) if self.has_limit() => DrainKey::Queue,
            _ => DrainKey::Node(name.clone()),
        }
    }

    fn wake(&mut self, name: &Name) {
        let key = self.key_of(name);
        if self.is_draining(name) { self.schedule.add(&key) } else { self.schedule.add_chore(&key) }
    }

    fn wake_where(&mut self, wanted: impl Fn(&Name, &Node) -> bool) {
        let draining = self.nodes.iter().filter(|(name, node)| node.place.is_some() && wanted(name, node));
        for name in draining.map(|(name, _)| name.clone()).collect::<Vec<_>>() {
            self.wake(&name);
        }
    }
}

impl Node {
    /// When its deadline last changed. That of the first snapshot is taken to be as old as the drain.
    fn deadline_since(&mut self, node: &v1::Node, now: Now) -> Option<sluice_proto::Timestamp> {
        let lifecycle = node.lifecycle.as_deref()?;
        let source = (lifecycle.annotations.get(names::DEADLINE).cloned(), is_terminating(lifecycle));
        let since = match self.deadline.take() {
            Some((known, _)) if known != source => to_message(now.wall),
            known => known.map(|(_, since)| since).unwrap_or_default(),
        };
        Some(self.deadline.insert((source, since)).1).filter(|since| since.seconds > 0)
    }
}

/// What a drain's asks rest on. Once this has changed, they may no longer hold.
fn orders(node: &v1::Node) -> Option<impl PartialEq + use<'_>> {
    node.lifecycle.as_deref().map(|it| (&it.uid, &it.annotations, is_terminating(it), is_asked_to_drain(it)))
}

fn provider_id<'a>(index: &'a Index, node: &str) -> Option<&'a String> {
    Some(&index.nodes.get(node)?.lifecycle.as_ref()?.provider_id)
}
