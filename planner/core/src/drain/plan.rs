//! Gathers what the stages decide into a plan.

use std::collections::BTreeMap;

use sluice_names as names;
use sluice_proto::planner::v1::{self, PodStep, assumption::Fact, termination_write::Action};

use super::{goal::Goal, progress::Drain, snapshot::Snapshot};
use crate::view::clock::{self, Recheck};

pub(super) struct Plan<'a> {
    pub recheck: Recheck,
    now: sluice_proto::Timestamp,
    is_uninstalling: bool,
    plan: v1::DrainPlan,
    nodes: BTreeMap<&'a str, v1::NodeProgress>,
}

impl<'a> Plan<'a> {
    pub(super) fn new(snapshot: &Snapshot<'a>, drains: &[Drain<'_, 'a>]) -> Self {
        let asks = drains.iter().flat_map(|drain| drain.asks(snapshot.now)).collect();
        Self {
            recheck: Recheck::new(snapshot.now),
            now: clock::message(snapshot.now),
            is_uninstalling: snapshot.policy.undoes_all,
            plan: v1::DrainPlan { notes: snapshot.notes.clone(), asks, ..Default::default() },
            nodes: drains.iter().map(|drain| (drain.node.name(), progress(drain))).collect(),
        }
    }

    pub(super) fn node(&mut self, drain: &Drain<'_, 'a>) -> &mut v1::NodeProgress {
        self.nodes.entry(drain.node.name()).or_default()
    }

    pub(super) fn write(&mut self, mut write: v1::TerminationWrite) {
        if self.calls_node_empty(&write) {
            write.rests_on.push(v1::Assumption { fact: write.target.clone().map(Fact::HasNothingMore) });
        }
        self.plan.writes.push(write);
    }

    /// The pod watch can be behind by any amount. A pod that it has not shown at all would lose its machine without
    /// being evicted.
    fn calls_node_empty(&self, write: &v1::TerminationWrite) -> bool {
        let lacks_ours = |list: &v1::FinalizerList| list.items.iter().all(|it| it != names::FINALIZER);
        match &write.action {
            Some(Action::TerminateInstance(_)) => true,
            Some(Action::NodeConditions(change)) => {
                change.set.iter().any(|it| it.status == "True" && it.r#type != names::DRAIN_IN_PROGRESS)
            }
            Some(Action::Patch(patch)) => {
                patch.finalizers.as_ref().is_some_and(lacks_ours) && !self.is_uninstalling
            }
            _ => false,
        }
    }

    pub(super) fn finish(mut self) -> v1::DrainPlan {
        for node in self.nodes.values_mut() {
            for blocker in &mut node.blockers {
                blocker.since = blocker.since.or(node.start_time).or(Some(self.now));
            }
        }
        v1::DrainPlan {
            nodes: self.nodes.into_values().collect(),
            recheck_time: self.recheck.time().map(clock::message),
            ..self.plan
        }
    }
}

fn progress(drain: &Drain) -> v1::NodeProgress {
    let pods = drain.pods().iter().map(|(group, pod)| v1::PodProgress {
        pod: Some(pod.reference()),
        step: if pod.is_terminating() { PodStep::Terminating } else { PodStep::Queued }.into(),
        stage: group.stage().into(),
        waivers: Vec::new(),
    });
    v1::NodeProgress {
        node: Some(drain.node.reference()),
        terminating: drain.goal == Goal::Terminate,
        start_time: drain.node.record.started.map(clock::message),
        deadline: drain.deadline.map(clock::message),
        pods: pods.collect(),
        ..Default::default()
    }
}
