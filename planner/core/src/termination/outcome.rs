//! Gathers what the rules decide into a plan.

use std::collections::BTreeMap;

use foldhash::HashMap;
use jiff::Timestamp;
use sluice_proto::planner::v1::{self, PodStep, termination_write::Action};

use super::{
    blocker, clock,
    drain::{Drain, Goal},
    eviction,
    marks::Marks,
    pod::Pod,
    snapshot::Snapshot,
};

/// What one plan does about one pod.
pub(super) struct Outcome {
    pub step: PodStep,
    /// The marks that the pod should have.
    pub marks: Marks,
    /// An eviction or a delete. A change of marks waits for the next plan if there is one of these.
    pub request: Option<(&'static str, Action)>,
    pub blockers: Vec<v1::Blocker>,
    pub notes: Vec<v1::Note>,
    pub withdrawal: Option<v1::Withdrawal>,
    rechecks: Vec<Timestamp>,
}

impl Outcome {
    pub(super) fn new(pod: &Pod) -> Self {
        Self {
            step: PodStep::Queued,
            marks: pod.marks.clone(),
            request: None,
            blockers: Vec::new(),
            notes: Vec::new(),
            withdrawal: None,
            rechecks: Vec::new(),
        }
    }

    /// A pod that must wait serves while it does.
    pub(super) fn hold(&mut self, step: PodStep, blocker: v1::Blocker) {
        self.step = step;
        self.blockers.push(blocker);
        self.marks.put_back_in_service();
    }

    pub(super) fn recheck_at(&mut self, time: Timestamp) {
        self.rechecks.push(time);
    }
}

pub(super) struct Plan<'a> {
    now: Timestamp,
    plan: v1::TerminationPlan,
    nodes: BTreeMap<&'a str, v1::NodeProgress>,
    /// Where each pod is in its node's `pods`.
    places: HashMap<(&'a str, &'a str), usize>,
    recheck: Option<Timestamp>,
}

impl<'a> Plan<'a> {
    pub(super) fn new(snapshot: &Snapshot<'a>, drains: &[Drain<'_, 'a>]) -> Self {
        let mut places = HashMap::default();
        let mut nodes = BTreeMap::new();
        for drain in drains {
            let waiting = &drain.groups.waiting;
            places.extend(waiting.iter().enumerate().map(|(place, (_, pod))| (pod.key(), place)));
            let pods = waiting.iter().map(|(group, pod)| v1::PodProgress {
                pod: Some(pod.reference()),
                step: PodStep::Queued.into(),
                stage: group.stage().into(),
            });
            let progress = v1::NodeProgress {
                node: Some(drain.node.reference()),
                terminating: drain.goal == Goal::Terminate,
                start_time: drain.node.record.started.map(clock::message),
                deadline: drain.deadline.map(clock::message),
                pods: pods.collect(),
                ..Default::default()
            };
            nodes.insert(drain.node.name(), progress);
        }
        let plan = v1::TerminationPlan { notes: snapshot.notes.clone(), ..Default::default() };
        Self { now: snapshot.now, plan, nodes, places, recheck: None }
    }

    pub(super) fn add_pod(&mut self, pod: &Pod<'a>, mut outcome: Outcome) {
        if let Some((reason, action)) = self.request(pod, &mut outcome) {
            self.write(v1::TerminationWrite {
                target: Some(pod.reference()),
                resource_version: pod.lifecycle.resource_version.clone(),
                node_name: pod.message.node_name.clone(),
                reason: reason.into(),
                action: Some(action),
            });
        }
        outcome.rechecks.into_iter().for_each(|time| self.recheck_at(time));
        self.plan.withdrawals.extend(outcome.withdrawal);
        match self.nodes.get_mut(pod.message.node_name.as_str()) {
            Some(node) => {
                if let Some(&place) = self.places.get(&pod.key()) {
                    node.pods[place].set_step(outcome.step);
                }
                node.blockers.extend(outcome.blockers);
                node.notes.extend(outcome.notes);
            }
            None => {
                self.plan.notes.extend(outcome.blockers.into_iter().map(blocker::into_note));
                self.plan.notes.extend(outcome.notes);
            }
        }
    }

    /// The pod's one write, unless it must wait out a refusal.
    fn request(&self, pod: &Pod, outcome: &mut Outcome) -> Option<(&'static str, Action)> {
        let patch = || outcome.marks.patch(pod).filter(|_| pod.is_live());
        let request = outcome.request.take().or_else(|| patch().map(|(why, it)| (why, Action::Patch(it))))?;
        if !pod.is_writable() {
            outcome.hold(PodStep::Blocked, blocker::incomplete_pod(pod));
            return None;
        }
        let refused = pod.history.refused_write.as_ref().filter(|_| !matches!(request.1, Action::Evict(_)));
        if let Some(answer) = refused {
            outcome.hold(PodStep::Blocked, blocker::write_refused(pod, answer));
            if let Some(retry) = eviction::retry_time(answer).filter(|&retry| self.now < retry) {
                outcome.recheck_at(retry);
                return None;
            }
        }
        Some(request)
    }

    pub(super) fn node(&mut self, drain: &Drain<'_, 'a>) -> &mut v1::NodeProgress {
        self.nodes.entry(drain.node.name()).or_default()
    }

    pub(super) fn write(&mut self, write: v1::TerminationWrite) {
        self.plan.writes.push(write);
    }

    /// Times that have passed are dropped.
    pub(super) fn recheck_at(&mut self, time: Timestamp) {
        if self.now < time && self.recheck.is_none_or(|earliest| time < earliest) {
            self.recheck = Some(time);
        }
    }

    pub(super) fn finish(mut self) -> v1::TerminationPlan {
        for node in self.nodes.values_mut() {
            // Many pods can raise the same note about their Service.
            node.notes.sort_by(|a, b| (&a.reason, &a.message).cmp(&(&b.reason, &b.message)));
            node.notes.dedup();
            for blocker in &mut node.blockers {
                blocker.since = blocker.since.or(node.start_time).or(Some(clock::message(self.now)));
            }
        }
        v1::TerminationPlan {
            nodes: self.nodes.into_values().collect(),
            recheck_time: self.recheck.map(clock::message),
            ..self.plan
        }
    }
}
