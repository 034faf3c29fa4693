//! What each Service still has to publish. It does no I/O and is told the time.
//!
//! Changes mark a Service and queue it. A sync is [`Tracker::next`], [`Tracker::snapshot`] and
//! [`Tracker::finish`]. The marks that a snapshot took are put back unless every write succeeded.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use sluice_names::MANAGED_BY_UPSTREAM;
use sluice_proto::planner::v1;
use tokio::time::Instant;

use super::{
    Mode, ServiceSnapshot, Settings, Shadow,
    ownership::Claim,
    pending::{Extent, Pending},
    refusals::Refusals,
    rival::Rival,
    snapshot::{node_facts, wants_zone_hints, zone},
};
use crate::{
    index::{Diff, Index, Key, Name, Pod, Service, Slice},
    work::queue::{Priority, Queue},
};

/// How many writes a plan gets before an urgent change may cut it short. Some, so that it always advances.
const UNINTERRUPTED_WRITES: usize = 10;

#[derive(Debug)]
pub struct Tracker {
    settings: Settings,
    /// Its workers are shared between namespaces.
    queue: Queue<Key, Name>,
    pending: BTreeMap<Key, Pending>,
    /// Services whose hints depend on every Node.
    hinted: BTreeSet<Key>,
    /// Services that have gained a `spec.selector`, and are published until upstream serves them.
    handing_back: BTreeSet<Key>,
    refusals: Refusals,
    rival: Rival,
    shadow: Shadow,
}

/// How a sync ended.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Outcome {
    /// Every write succeeded.
    Applied,
    /// Every write that was sent succeeded, but a complete snapshot must follow.
    Unfinished,
    /// Nothing was written, because the plan depends on slices that the snapshot left out.
    NeedsEverySlice,
    /// It failed before any write.
    NotPlanned,
    /// The API server was too busy for a request, after it had taken `written` writes. The slices are as we think.
    Throttled { retry_after: Duration, written: usize },
    /// A write was refused or is unconfirmed, so the slices may be other than we think.
    WriteFailed { retry_after: Duration },
    /// A create found its name in use.
    NameTaken(String),
    /// A create was forbidden, as by a quota or in a namespace that is being deleted.
    CreateForbidden,
}

impl Tracker {
    pub fn new(settings: Settings) -> Self {
        Self {
            queue: Queue::shared(settings.concurrency, |key| key.namespace.clone()),
            settings,
            pending: BTreeMap::new(),
            hinted: BTreeSet::new(),
            handing_back: BTreeSet::new(),
            refusals: Refusals::default(),
            rival: Rival::default(),
            shadow: Shadow::default(),
        }
    }

    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// What shadow mode has found.
    pub fn shadow(&mut self) -> &mut Shadow {
        &mut self.shadow
    }

    /// Whether the Service's slices are left alone for now, because upstream still writes them.
    pub fn stands_back_from(&self, service: &Key) -> bool {
        self.rival.writes(service)
    }

    /// Every such Service.
    pub fn left_to_upstream(&self) -> impl ExactSizeIterator<Item = &Key> {
        self.rival.services()
    }

    /// Whether there is any such Service.
    pub fn stands_back(&self) -> bool {
        self.left_to_upstream().len() > 0
    }

    pub fn pod_changed(&mut self, index: &Index, diff: &Diff<Pod>, now: Instant) {
        let (changes_endpoint, relabelled) = (diff.changes_endpoint(), diff.differs(|pod| &pod.labels));
        let Some(pod) = diff.sides().last().filter(|_| index.is_synced()) else { return };
        let sides = diff.sides().take(if relabelled { 2 } else { usize::from(changes_endpoint) });
        let transition = diff.new.as_ref().and_then(|new| new.ready_transition).filter(|transition| {
            diff.old.as_ref().is_none_or(|old| old.ready_transition < Some(*transition))
        });
        for service in sides.flat_map(|pod| index.services.selecting(pod)) {
            let [old, new] =
                [&diff.old, &diff.new].map(|side| side.as_ref().filter(|pod| service.selects(pod)));
            if !self.publishes(service) || !changes_endpoint && old.is_some() == new.is_some() {
                continue;
            }
            let leaves = old.is_some_and(|pod| pod.in_service) && !new.is_some_and(|pod| pod.in_service);
            self.mark(&service.key, if leaves { Priority::Urgent } else { Priority::Normal }).absorb(
                Pending {
                    pods: [pod.key.name.clone()].into(),
                    trigger_time: transition,
                    since: Some(now),
                    ..Pending::default()
                },
            );
        }
    }

    pub fn service_changed(&mut self, index: &Index, diff: &Diff<Service>) {
        let Some(key) = diff.sides().last().map(|service| &service.key) else { return };
        match &diff.new {
            Some(new) if self.settings.publishes(&new.message) && wants_zone_hints(&new.message) => {
                self.hinted.insert(key.clone())
            }
            _ => self.hinted.remove(key),
        };
        if diff.differs(|service| &service.message.uid) {
            self.pending.remove(key);
            self.refusals.forget(key);
        }
        let routes =
            diff.differs(|service| (&service.message.uid, &service.selector, &service.message.ports));
        self.mark_complete(index, key, if routes { Priority::Normal } else { Priority::Housekeeping });
    }

    pub fn node_changed(&mut self, index: &Index, diff: &Diff<v1::Node>) {
        let Some(node) = diff.sides().last().filter(|_| index.is_synced()) else { return };
        if diff.differs(zone) {
            let priority = if diff.new.is_none() { Priority::Urgent } else { Priority::Normal };
            for pod in index.pods.on_node(&node.name) {
                for service in index.services.selecting(pod) {
                    if self.publishes(service) {
                        self.mark(&service.key, priority).pods.insert(pod.key.name.clone());
                    }
                }
            }
        }
        if !self.hinted.is_empty() && diff.differs(node_facts) {
            for key in self.hinted.clone() {
                self.mark_complete(index, &key, Priority::Housekeeping);
            }
        }
    }

    /// The watch showed a slice, whoever wrote it.
    pub fn slice_seen(&mut self, index: &Index, slice: &Slice, now: Instant) {
        let adopted = self.settings.mode == Mode::All
            && self.settings.managed_by == MANAGED_BY_UPSTREAM
            && slice.managed_by() == MANAGED_BY_UPSTREAM;
        if let Some(time) = slice.upstream_write.filter(|_| adopted)
            && let Some(service) = slice.service()
        {
            self.rival.saw_write(service, time, index.slices.is_synced(), now);
        }
    }

    /// Somebody else wrote one of the Service's slices.
    pub fn slices_changed(&mut self, index: &Index, service: &Key) {
        self.forget_if_sliceless(index, service);
        self.mark_complete(index, service, Priority::Normal);
    }

    /// A watch finished a list: the first, or one after a break.
    pub fn relisted(&mut self, index: &Index) {
        for key in index.services.iter().map(|service| &service.key).chain(index.slices.services()) {
            self.mark_complete(index, key, Priority::Housekeeping);
        }
    }

    /// Checks every Service with a complete snapshot, in case partial ones have missed something.
    pub fn audit(&mut self, index: &Index) {
        for service in index.services.iter().filter(|_| index.is_synced()) {
            if self.settings.publishes(&service.message) {
                self.mark(&service.key, Priority::Housekeeping).audit = true;
            }
        }
    }

    /// Forgets which pods changed, while another actuator publishes them. A standby would otherwise
    /// remember every pod that ever was, and date its first writes by changes long since published.
    pub fn stand_by(&mut self) {
        for pending in self.pending.values_mut() {
            *pending = Pending { extent: Extent::Complete, ..Pending::default() };
        }
    }

    /// The next Service to sync, if one is due and there is room. [`Self::finish`] must follow.
    pub fn next(&mut self, index: &mut Index, now: Instant) -> Option<Key> {
        while let Some(key) = self.refusals.lift_bar(now) {
            self.mark_complete(index, &key, Priority::Normal);
        }
        while let Some(key) = self.rival.resume(now) {
            if self.pending.contains_key(&key) {
                self.queue.add(&key, Priority::Normal);
            }
        }
        loop {
            let key = self.queue.pop(now)?;
            if !self.is_left_to_upstream(index, &key) {
                index.slices.begin_writes(&key);
                return Some(key);
            }
            // Its changes stay pending, and it is queued again when upstream has gone silent.
            self.queue.done(&key);
        }
    }

    /// Takes the Service's pending changes into a snapshot. `None` when there is nothing to plan.
    ///
    /// If the Service's slices are unconfirmed, they must be listed first.
    pub fn snapshot(&mut self, index: &Index, key: &Key) -> Option<(ServiceSnapshot, v1::PlanSlicesRequest)> {
        let pending = self.pending.remove(key)?;
        let taken = ServiceSnapshot::take(&self.settings, index, key, pending, &self.refusals);
        if taken.is_none() {
            self.shadow.clear(key);
        }
        taken
    }

    /// Whether to drop the rest of a long plan, because a pod has left service since it was made.
    pub fn should_interrupt(&self, key: &Key, written: usize) -> bool {
        written >= UNINTERRUPTED_WRITES && self.queue.asked_again(key) == Some(Priority::Urgent)
    }

    /// Ends a sync.
    pub fn finish(
        &mut self,
        index: &mut Index,
        key: &Key,
        snapshot: Option<ServiceSnapshot>,
        outcome: Outcome,
        now: Instant,
    ) {
        if let Some(snapshot) = snapshot.filter(|_| outcome != Outcome::Applied) {
            let pending = self.pending.entry(key.clone()).or_default();
            pending.absorb(snapshot.pending);
            pending.extent = pending.extent.max(match outcome {
                Outcome::NotPlanned => Extent::Nearby,
                Outcome::NeedsEverySlice => Extent::EverySlice,
                _ => Extent::Complete,
            });
        }
        match outcome {
            Outcome::Applied => {
                self.refusals.forget_names(key);
                self.queue.done(key);
            }
            Outcome::Unfinished | Outcome::NeedsEverySlice => {
                self.queue.add(key, self.queue.priority(key).unwrap_or(Priority::Normal));
                self.queue.done(key);
            }
            Outcome::NotPlanned => self.queue.retry(key, Duration::ZERO, now),
            Outcome::Throttled { retry_after, written } => {
                // Otherwise a long plan would slow to one write in each longest pause.
                if written > 0 {
                    self.queue.forget_failures(key);
                }
                self.queue.retry(key, retry_after, now);
            }
            Outcome::WriteFailed { retry_after } => {
                index.slices.unconfirmed.require_list(key);
                self.queue.retry(key, retry_after, now);
            }
            Outcome::NameTaken(name) => {
                self.refusals.name_is_taken(key, name);
                index.slices.unconfirmed.require_list(key);
                self.queue.retry(key, Duration::ZERO, now);
            }
            Outcome::CreateForbidden => {
                self.refusals.bar_creates(key, now);
                self.queue.retry(key, Duration::ZERO, now);
            }
        }
        if index.slices.end_writes(key) {
            self.slices_changed(index, key);
        }
        // Our own write may have removed the last pod that upstream lacks, and no event would say so.
        if self.handing_back.contains(key) && self.claim(index, key).is_none_or(|claim| !claim.publish) {
            self.mark_complete(index, key, Priority::Normal);
        }
        self.forget_if_sliceless(index, key);
    }

    /// When there is next something to do without any event.
    pub fn next_due(&self) -> Option<Instant> {
        [self.queue.next_due(), self.refusals.next_due(), self.rival.next_due(), self.shadow.next_due()]
            .into_iter()
            .flatten()
            .min()
    }

    /// How many Services wait for a sync.
    pub fn depth(&self) -> usize {
        self.queue.depth()
    }

    /// Whether everything is published and nothing is remembered.
    pub fn is_idle(&self) -> bool {
        self.queue.is_idle() && self.pending.is_empty() && self.refusals.is_empty()
    }

    fn publishes(&self, service: &Service) -> bool {
        self.settings.publishes(&service.message) || self.handing_back.contains(&service.key)
    }

    fn claim(&self, index: &Index, key: &Key) -> Option<Claim> {
        self.settings.claim(index.services.get(key).map(|service| &service.message), index.slices.of(key))
    }

    fn is_left_to_upstream(&self, index: &Index, key: &Key) -> bool {
        self.stands_back_from(key)
            && self.claim(index, key).is_some_and(|claim| claim.managed_by == MANAGED_BY_UPSTREAM)
    }

    fn forget_if_sliceless(&mut self, index: &Index, service: &Key) {
        if index.slices.of(service).next().is_none() {
            self.rival.forget(service);
        }
    }

    fn mark(&mut self, key: &Key, priority: Priority) -> &mut Pending {
        self.queue.add(key, priority);
        self.pending.entry(key.clone()).or_default()
    }

    fn mark_complete(&mut self, index: &Index, key: &Key, priority: Priority) {
        if !index.is_synced() {
            return;
        }
        let claim = self.claim(index, key);
        let is_ours = index.services.get(key).is_some_and(|it| self.settings.publishes(&it.message));
        match claim.as_ref().is_some_and(|claim| claim.publish && !is_ours) {
            true => self.handing_back.insert(key.clone()),
            false => self.handing_back.remove(key),
        };
        match claim {
            Some(claim) => {
                let unpublished = !index.slices.of(key).any(|slice| claim.covers(slice));
                self.mark(key, if unpublished { Priority::Urgent } else { priority }).extent =
                    Extent::Complete;
            }
            // A write in flight, or an unconfirmed one, may yet give it a slice.
            None if self.queue.priority(key).is_some() || index.slices.unconfirmed.needs_list(key) => {
                self.mark(key, priority).extent = Extent::Complete;
            }
            None => self.shadow.clear(key),
        }
    }
}
