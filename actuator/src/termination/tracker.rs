//! Knows which nodes and pods a drain concerns, and when to plan again. It does no I/O and is told the time.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};
use sluice_names::{self as names, Selector};
use sluice_objects::requests::Request;
use sluice_objects::time::from_message;
use sluice_proto::planner::v1::{self, InstanceState, Stage, termination_write::Action};

use super::{
    Refusal, RelatedEvent, Reply, Snapshot, guard,
    history::Histories,
    instances::Instances,
    related::Related,
    snapshot::{self, Interest, Sources},
    unseen::Unseen,
};
use crate::{
    index::{Diff, Index, Key, Name, Pod, Service},
    slices,
};

#[derive(Debug, Clone, Default)]
pub struct Settings {
    pub policy: v1::TerminationPolicy,
    pub node_claims: bool,
}

/// A pass is [`Self::next`], a plan, [`Self::accept`], and [`Self::wrote`] for each write that was sent.
/// Only one may be under way.
#[derive(Debug, Default)]
pub struct Tracker {
    settings: Settings,
    managed: Option<Selector>,
    draining: BTreeSet<Name>,
    /// Nodes whose finalizer is to be added or, when uninstalling, removed.
    wrong_finalizer: BTreeSet<Name>,
    /// Pods that carry a drain's annotations, on any node.
    marked: BTreeSet<Key>,
    related: Related,
    histories: Histories,
    instances: Instances,
    unseen: Unseen,
    /// Nodes and NodeClaims whose writes fail, by UID. The planner paces those of pods.
    back_offs: BTreeMap<String, BackOff>,
    /// What the last snapshot was made from.
    interest: Interest,
    /// The names of the Nodes whose instances the last plan waits for.
    ending: BTreeSet<String>,
    dirty: bool,
    recheck: Option<Timestamp>,
    failures: BackOff,
}

#[derive(Debug, Default)]
struct BackOff {
    count: u32,
    until: Option<Timestamp>,
}

impl BackOff {
    fn fail(&mut self, now: Timestamp) {
        let pause = SignedDuration::from_millis(250 << self.count.min(6));
        *self = Self { count: self.count.saturating_add(1), until: now.checked_add(pause).ok() };
    }
}

impl Tracker {
    pub fn new(settings: Settings) -> Self {
        let managed = settings.policy.manage_nodes.as_ref().and_then(|text| text.parse().ok());
        Self { settings, managed, ..Self::default() }
    }

    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    pub fn node_changed(&mut self, diff: &Diff<v1::Node>) {
        if let Some(old) = &diff.old {
            self.dirty |=
                self.draining.remove(old.name.as_str()) | self.wrong_finalizer.remove(old.name.as_str());
            if diff.differs(|node| node.lifecycle.as_ref().map(|it| &it.uid)) {
                old.lifecycle.iter().for_each(|lifecycle| self.instances.forget(&lifecycle.uid));
            }
        }
        let Some((node, lifecycle)) =
            diff.new.as_ref().and_then(|node| Some((node, node.lifecycle.as_ref()?)))
        else {
            return;
        };
        let has_finalizer = lifecycle.finalizers.iter().any(|finalizer| finalizer == names::FINALIZER);
        let annotated =
            [names::DRAIN, names::DRAIN_STATE].iter().any(|key| lifecycle.annotations.contains_key(*key));
        let managed = self.managed.as_ref().is_some_and(|selector| selector.matches(&node.labels));
        let wrong_finalizer =
            if self.settings.policy.uninstall { has_finalizer } else { managed && !has_finalizer };
        if annotated || (has_finalizer && lifecycle.deletion_time.is_some()) {
            self.dirty |= self.draining.insert(node.name.as_str().into());
        } else if wrong_finalizer {
            self.dirty |= self.wrong_finalizer.insert(node.name.as_str().into());
        }
    }

    pub fn pod_changed(&mut self, index: &Index, diff: &Diff<Pod>) {
        if let Some(old) = diff.old.as_ref().filter(|old| old.marked) {
            self.dirty |= self.marked.remove(&old.key);
        }
        if let Some(new) = diff.new.as_ref().filter(|new| new.marked) {
            self.dirty |= self.marked.insert(new.key.clone());
        }
        self.dirty = self.dirty
            || diff.sides().any(|pod| self.draining.contains(&pod.node) || self.interest.covers(index, pod));
    }

    pub fn service_changed(&mut self, diff: &Diff<Service>) {
        self.dirty |= diff.sides().any(|service| self.interest.covers_namespace(&service.key.namespace));
    }

    pub fn related_changed(&mut self, event: RelatedEvent) {
        if let Some(namespace) = self.related.apply(event) {
            self.dirty |=
                self.needs_related() && (namespace.is_empty() || self.interest.covers_namespace(&namespace));
        }
    }

    /// Whether the watches behind [`RelatedEvent`] should be running.
    pub fn needs_related(&self) -> bool {
        !self.draining.is_empty() || !self.marked.is_empty()
    }

    /// Whether [`Self::next`] is worth calling before [`Self::next_due`].
    pub fn may_have_work(&self) -> bool {
        self.dirty || self.histories.expects_any()
    }

    /// The snapshot for a pass, if one is due and the watches are fit for it.
    pub fn next(&mut self, index: &Index, slices: &slices::Tracker, now: Timestamp) -> Option<Snapshot> {
        self.dirty |= self.histories.look_at_slices(index, now);
        self.dirty |= self.recheck.take_if(|time| *time <= now).is_some();
        self.failures.until.take_if(|time| *time <= now);
        let synced =
            index.is_synced() && (self.related.is_synced(self.settings.node_claims) || !self.needs_related());
        if !(self.dirty
            && self.failures.until.is_none()
            && synced
            && self.unseen.catch_up(index, &self.related))
        {
            return None;
        }
        self.dirty = false;
        let sources = Sources {
            index,
            slices,
            related: &self.related,
            histories: &self.histories,
            instances: &self.instances,
        };
        let (mut request, interest) = snapshot::build(&sources, &self.draining, &self.marked);
        request
            .nodes
            .extend(self.wrong_finalizer.iter().filter_map(|name| Some((**index.nodes.get(name)?).clone())));
        request.policy = Some(self.settings.policy.clone());
        request.now = Some(sluice_objects::time::to_message(now));
        self.histories.retain(index, |key| interest.has_subject(key));
        self.interest = interest;
        Some(Snapshot { request })
    }

    /// When to call [`Self::next`] even if nothing happens.
    pub fn next_due(&self) -> Option<Timestamp> {
        self.failures.until.or(self.recheck)
    }

    /// Takes a plan, and returns the writes to send, each with its request unless it is for the provider.
    pub fn accept<'p>(
        &mut self,
        snapshot: &Snapshot,
        plan: &'p v1::TerminationPlan,
        now: Timestamp,
    ) -> Result<Vec<(&'p v1::TerminationWrite, Option<Request>)>, Refusal> {
        let mut writes = guard::requests(&snapshot.request, plan)?;
        self.failures = BackOff::default();
        self.histories.expect(&plan.withdrawals);
        let ending = plan.nodes.iter().filter(|node| node.stage() == Stage::TerminatingInstance);
        self.ending = ending.filter_map(|progress| Some(progress.node.as_ref()?.name.clone())).collect();

        let uid =
            |write: &'p v1::TerminationWrite| write.target.as_ref().map_or("", |target| target.uid.as_str());
        let targets: BTreeSet<_> = plan.writes.iter().map(uid).collect();
        self.back_offs.retain(|uid, _| targets.contains(uid.as_str()));
        let pause = |back_off: &BackOff| back_off.until.filter(|until| now < *until);
        writes.retain(|(write, _)| self.back_offs.get(uid(write)).and_then(pause).is_none());
        let recheck = plan.recheck_time.as_ref().and_then(from_message);
        self.recheck = self.back_offs.values().filter_map(pause).chain(recheck).min();
        self.dirty |= !writes.is_empty();
        Ok(writes)
    }

    /// Ends a pass that got no plan, a refused or an outdated one, or whose doubts could not be looked up.
    pub fn failed(&mut self, now: Timestamp) {
        self.failures.fail(now);
        self.dirty = true;
    }

    pub fn wrote(&mut self, write: &v1::TerminationWrite, reply: &Reply, now: Timestamp) {
        let Some(target) = &write.target else { return };
        if reply.may_land_late() && takes_out_of_service(write) {
            self.histories.unanswered(target, now);
        }
        if let Some(Action::Evict(eviction)) = &write.action {
            // The history tells the planner of an accepted eviction, so that needs no wait.
            self.histories.evicted(target, eviction.dry_run, reply, now);
            if reply.is_conflict() || (reply.is_inconclusive() && !eviction.dry_run) {
                self.unseen.add(target, &write.resource_version, false);
            }
            return;
        }
        if reply.succeeded() || reply.is_conflict() || reply.is_inconclusive() {
            self.unseen.add(target, &write.resource_version, reply.succeeded());
        }
        if target.kind == "Pod" {
            self.histories.wrote(target, reply, now);
        } else if reply.succeeded() {
            self.back_offs.remove(&target.uid);
        } else if !reply.is_conflict() {
            self.back_offs.entry(target.uid.clone()).or_default().fail(now);
        }
    }

    /// Puts off a write to a Node that could not be confirmed, as if it had failed.
    pub fn unconfirmed(&mut self, write: &v1::TerminationWrite, now: Timestamp) {
        if let Some(node) = &write.target {
            self.back_offs.entry(node.uid.clone()).or_default().fail(now);
        }
    }

    /// Objects that may be ahead of the watches. No pass starts until each has been read from the API
    /// server and given to [`Self::looked_up`], or has changed in the watch.
    pub fn doubts(&self) -> Vec<v1::ObjectRef> {
        if self.failures.until.is_some() { Vec::new() } else { self.unseen.doubts() }
    }

    /// `version` is `None` for an object that is gone.
    pub fn looked_up(&mut self, target: &v1::ObjectRef, version: Option<&str>) {
        self.unseen.looked_up(&target.uid, version);
    }

    /// The UID and provider ID of each deleted Node whose instance may be gone.
    pub fn instances_to_check(&self, index: &Index) -> Vec<(String, String)> {
        let nodes = self.draining.iter().filter_map(|name| index.nodes.get(name));
        (nodes.filter(|node| !node.ready || self.ending.contains(&node.name)))
            .filter_map(|node| node.lifecycle.as_ref())
            .filter(|node| node.deletion_time.is_some() && !node.provider_id.is_empty())
            .map(|node| (node.uid.clone(), node.provider_id.clone()))
            .collect()
    }

    pub fn instance_checked(&mut self, node_uid: &str, answer: Result<InstanceState, String>) {
        self.dirty |= self.instances.got(node_uid, answer);
    }

    pub fn instance_terminated(
        &mut self,
        node_uid: &str,
        answer: Result<InstanceState, String>,
        now: Timestamp,
    ) {
        self.instances.terminated(node_uid, answer, now);
    }

    /// Whether the last pass left nothing to do or to wait for.
    pub fn is_at_rest(&self) -> bool {
        !self.may_have_work() && self.back_offs.is_empty() && self.recheck.is_none()
    }
}

fn takes_out_of_service(write: &v1::TerminationWrite) -> bool {
    match &write.action {
        Some(Action::Evict(eviction)) => !eviction.dry_run,
        Some(Action::Patch(patch)) => patch.set_annotations.contains_key(names::WITHDRAWN),
        _ => false,
    }
}
