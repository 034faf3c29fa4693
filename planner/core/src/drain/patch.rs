//! Patches of a Node: closing it to new pods and load balancers, opening it again, and the finalizer.

use foldhash::HashSet;
use sluice_names as names;
use sluice_proto::planner::v1::{self, termination_write::Action};

use super::{
    conditions, deadline, goal, groups, node::Node, plan::Plan, progress::Drain, record::Record,
    snapshot::Snapshot,
};
use crate::departure::Pod;

/// Cordons, taints and labels the node, and records which of those were Sluice's doing. Returns whether
/// anything was missing.
pub(super) fn close(snapshot: &Snapshot, drain: &Drain, plan: &mut Plan) -> bool {
    let node = drain.node;
    let is_new = |pod: &&Pod| node.record.started.is_none() || groups::may_be_late(pod, node);
    let mut record = Record {
        queued: None,
        claim_deadline: deadline::of_claim(node, drain.claim),
        pods: node.record.pods.with(drain.pods().iter().map(|(_, pod)| *pod).filter(is_new)),
        displaced: conditions::displaced(node),
        ..node.record
    };
    let mut patch = v1::Patch::default();
    if !node.lifecycle.unschedulable {
        patch.unschedulable = Some(true);
        record.cordoned = true;
    }
    if !node.lifecycle.taints.iter().any(is_draining_taint) {
        let (key, effect) = (names::DRAINING_TAINT.into(), "NoSchedule".into());
        let taint = v1::Taint { key, effect, ..Default::default() };
        patch.taints =
            Some(v1::TaintList { items: node.lifecycle.taints.iter().cloned().chain([taint]).collect() });
        record.tainted = true;
    }
    let closes = patch != v1::Patch::default() || record.closed.is_none() || record.started.is_none();
    if closes {
        record.closed = Some(snapshot.now);
    }
    let exclusion = snapshot.traffic.exclusion_time(node.name());
    plan.recheck.at(exclusion);
    if exclusion <= snapshot.now && !node.message.labels.contains_key(names::EXCLUDE_FROM_LOAD_BALANCERS) {
        patch.set_labels.insert(names::EXCLUDE_FROM_LOAD_BALANCERS.into(), "true".into());
        record.labelled = true;
    }
    record.started.get_or_insert(snapshot.now);
    let reason = match () {
        () if closes => "Cordon",
        () if !patch.set_labels.is_empty() => "LeaveLoadBalancers",
        () => "UpdateRecord",
    };
    store(snapshot, node, &record, patch, reason, plan)
}

/// Leaves a drained node as `kubectl drain` does: cordoned, and no more.
pub(super) fn finish(snapshot: &Snapshot, drain: &Drain, plan: &mut Plan) {
    let Record { started, cordoned, .. } = drain.node.record;
    let displaced = drain.node.record.displaced.clone();
    let record = Record { started, cordoned, displaced, drained: Some(snapshot.now), ..Record::default() };
    store(snapshot, drain.node, &record, all_but_the_cordon(drain.node), "FinishDrain", plan);
}

/// Records the node's place in the queue.
pub(super) fn queue(snapshot: &Snapshot, drain: &Drain, plan: &mut Plan) {
    let record = &drain.node.record;
    let record = Record { queued: record.queued.or(Some(snapshot.now)), ..record.clone() };
    store(snapshot, drain.node, &record, v1::Patch::default(), "Queue", plan);
}

fn store(
    snapshot: &Snapshot,
    node: &Node,
    record: &Record,
    mut patch: v1::Patch,
    reason: &str,
    plan: &mut Plan,
) -> bool {
    if *record != node.record {
        patch
            .set_annotations
            .extend(serde_json::to_string(record).map(|json| (names::DRAIN_STATE.into(), json)));
    }
    patch.finalizers = with_finalizer(snapshot, node);
    let needed = patch != v1::Patch::default();
    if needed {
        plan.write(node.write(reason, Action::Patch(patch)));
    }
    needed
}

/// Undoes what the record says that Sluice did, and nothing else.
pub(super) fn undo(snapshot: &Snapshot, drain: &Drain, plan: &mut Plan) {
    let node = drain.node;
    let mut patch = v1::Patch::default();
    // A deleted Node is about to go, and must take no pods on its way.
    if node.deletion_time().is_none() {
        patch = all_but_the_cordon(node);
        patch.unschedulable = node.record.cordoned.then_some(false);
    }
    patch.remove_annotations.push(names::DRAIN_STATE.into());
    if snapshot.policy.undoes_all || goal::is_uncordoned(node.lifecycle) {
        patch.remove_annotations.extend(present(node, &[names::DRAIN]));
    }
    if snapshot.policy.undoes_all {
        patch.finalizers = node.has_finalizer().then(|| without_finalizer(node));
    }
    plan.write(node.write("Cancel", Action::Patch(patch)));
}

/// Removes the taint and the label, and the annotations that belong to one drain.
fn all_but_the_cordon(node: &Node) -> v1::Patch {
    let others = node.lifecycle.taints.iter().filter(|taint| !is_draining_taint(taint));
    v1::Patch {
        taints: node.record.tainted.then(|| v1::TaintList { items: others.cloned().collect() }),
        remove_labels: Vec::from_iter(
            node.record.labelled.then(|| names::EXCLUDE_FROM_LOAD_BALANCERS.into()),
        ),
        remove_annotations: present(node, &[names::DEADLINE, names::DRAIN_OPTIONS]),
        ..Default::default()
    }
}

/// Gives the finalizer to managed nodes. A draining node gets it with its other patches.
pub(super) fn add_finalizers(snapshot: &Snapshot, drains: &[Drain], plan: &mut Plan) {
    let draining: HashSet<_> = drains.iter().map(|drain| drain.node.name()).collect();
    for node in snapshot.nodes.iter().filter(|node| !draining.contains(node.name())) {
        store(snapshot, node, &node.record, v1::Patch::default(), "AddFinalizer", plan);
    }
}

pub(super) fn remove_finalizer(drain: &Drain, plan: &mut Plan) {
    // If other finalizers keep the Node, the annotation must not start a drain of it.
    let (finalizers, remove_annotations) =
        (Some(without_finalizer(drain.node)), present(drain.node, &[names::DRAIN]));
    let patch = v1::Patch { finalizers, remove_annotations, ..Default::default() };
    plan.write(drain.node.write("RemoveFinalizer", Action::Patch(patch)));
}

/// The node's finalizers with Sluice's added, if it should have that and does not.
fn with_finalizer(snapshot: &Snapshot, node: &Node) -> Option<v1::FinalizerList> {
    let policy = &snapshot.policy;
    let managed = policy.manage_nodes.as_ref().is_some_and(|selector| selector.matches(&node.message.labels));
    // The API server allows no new finalizer on a deleted object.
    (managed && !policy.undoes_all && !node.has_finalizer() && node.deletion_time().is_none()).then(|| {
        let items = node.lifecycle.finalizers.iter().cloned().chain([names::FINALIZER.into()]);
        v1::FinalizerList { items: items.collect() }
    })
}

fn without_finalizer(node: &Node) -> v1::FinalizerList {
    let others = node.lifecycle.finalizers.iter().filter(|finalizer| *finalizer != names::FINALIZER);
    v1::FinalizerList { items: others.cloned().collect() }
}

/// Those of the annotations that the node has.
fn present(node: &Node, keys: &[&str]) -> Vec<String> {
    keys.iter().filter(|key| node.annotation(key).is_some()).map(|&key| key.into()).collect()
}

fn is_draining_taint(taint: &v1::Taint) -> bool {
    taint.key == names::DRAINING_TAINT && taint.effect == "NoSchedule"
}
