//! Takes one node through its stages.

use jiff::{SignedDuration, Timestamp};
use sluice_names as names;
use sluice_proto::planner::v1::Stage;

use super::{
    blocker,
    conditions::{self, Conditions, State},
    deadline,
    goal::Goal,
    groups::{self, Group},
    instance, patch,
    plan::Plan,
    progress::Drain,
    snapshot::Snapshot,
};
use crate::view::clock;

/// How long the scheduler may go on binding pods to a node that has just been tainted.
const SETTLE_TIME: SignedDuration = SignedDuration::from_secs(5);

pub(super) fn advance<'a>(snapshot: &Snapshot<'a>, drain: &Drain<'_, 'a>, plan: &mut Plan<'a>) {
    let stage = match drain.goal {
        Goal::Cancel => cancel(snapshot, drain, plan),
        _ if drain.machine_is_gone => finalize(drain, !conditions::delete_claim(drain, plan), plan),
        _ if drain.node.record.drained.is_some() => stay_drained(snapshot, drain, plan),
        _ => proceed(snapshot, drain, plan),
    };
    plan.node(drain).set_stage(stage);
}

fn proceed<'a>(snapshot: &Snapshot<'a>, drain: &Drain<'_, 'a>, plan: &mut Plan<'a>) -> Stage {
    let node = drain.node;
    report(snapshot, drain, plan);

    // To go on without its options could evict pods that were meant to stay.
    if let Err(error) = &node.options {
        plan.node(drain).blockers.push(blocker::invalid_options(node, error));
        return Stage::Queued;
    }
    if drain.queued {
        plan.node(drain).blockers.push(blocker::queued(node, snapshot.policy.max_draining_nodes));
        plan.recheck.at(drain.latest_start());
        patch::queue(snapshot, drain, plan);
        return Stage::Queued;
    }
    if patch::close(snapshot, drain, plan) {
        let is_closed = node.record.started.is_some() && node.lifecycle.unschedulable;
        return drain.groups.current().filter(|_| is_closed).map_or(Stage::Cordoning, Group::stage);
    }
    let claim_is_settled = !conditions::delete_claim(drain, plan) && !conditions::copy_to_claim(drain, plan);

    let mut wanted = Conditions::new(node, snapshot.now);
    let stage = wait_for_pods(snapshot, drain, &mut wanted, plan)
        .or_else(|| wait_for_volumes(snapshot, drain, &mut wanted, plan))
        .or((drain.goal == Goal::Drain).then_some(Stage::Drained));
    // Whatever follows cannot be undone, so the conditions must be stored first.
    if wanted.write(plan) {
        return stage.unwrap_or(match snapshot.policy.instance_provider {
            true => Stage::TerminatingInstance,
            false => Stage::Finalizing,
        });
    }
    if stage == Some(Stage::Drained) {
        patch::finish(snapshot, drain, plan);
    }
    stage
        .or_else(|| wait_for_servers(snapshot, drain, plan))
        .or_else(|| instance::wait_until_gone(snapshot, drain, plan))
        .unwrap_or_else(|| finalize(drain, claim_is_settled, plan))
}

/// What starts on the node from now on is left alone. A stuck pod's volume may yet detach.
fn stay_drained<'a>(snapshot: &Snapshot<'a>, drain: &Drain<'_, 'a>, plan: &mut Plan<'a>) -> Stage {
    let mut wanted = Conditions::new(drain.node, snapshot.now);
    if !drain.volumes.any_should_detach {
        wanted.set(State::VolumesDetached);
    }
    if !wanted.write(plan) {
        conditions::copy_to_claim(drain, plan);
    }
    note_leftovers(snapshot, drain, plan);
    Stage::Drained
}

fn report<'a>(snapshot: &Snapshot<'a>, drain: &Drain<'_, 'a>, plan: &mut Plan<'a>) {
    let (node, notes) = (drain.node, &mut plan.node(drain).notes);
    notes.extend(deadline::unreadable(node, drain.claim));
    if !drain.pods().is_empty() {
        let past = drain.deadline.filter(|&deadline| deadline <= drain.deadline_set);
        notes.extend(past.map(|deadline| blocker::past_deadline(node, deadline)));
        notes.extend(snapshot.no_open_node.then(|| blocker::no_open_node(node)));
    }
    notes.extend(drain.groups.came_back.iter().map(|pod| blocker::came_back(pod)));
    note_leftovers(snapshot, drain, plan);
    plan.recheck.at(drain.deadline);
    plan.recheck.at(drain.volume_pods_turn());
    for (_, pod) in drain.pods() {
        plan.recheck.at(groups::stuck_time(snapshot, node, pod));
        plan.recheck.at(node.record.started.map(|start| groups::earliest_eviction(pod, start)));
    }
}

fn note_leftovers<'a>(snapshot: &Snapshot<'a>, drain: &Drain<'_, 'a>, plan: &mut Plan<'a>) {
    let notes = &mut plan.node(drain).notes;
    for pod in drain.groups.stuck.iter().filter(|pod| !pod.has_ended_normally()) {
        notes.push(blocker::stuck(pod));
        if drain.goal == Goal::Terminate
            && !snapshot.policy.instance_provider
            && pod.is_controlled_by("StatefulSet")
        {
            notes.push(blocker::unconfirmed_shutdown(pod));
        }
    }
}

/// Pods that stay on a machine which is about to end must be out of service first.
fn wait_for_servers<'a>(
    snapshot: &Snapshot<'a>,
    drain: &Drain<'_, 'a>,
    plan: &mut Plan<'a>,
) -> Option<Stage> {
    let pod = drain.servers.iter().find(|pod| !pod.may_stop())?;
    let since = clock::read(drain.node.condition(names::DRAINED)?.transition_time)?;
    let give_up = clock::after(since, snapshot.policy.patience());
    if give_up <= snapshot.now || drain.is_past_deadline(snapshot.now) {
        return None;
    }
    plan.recheck.at(give_up);
    plan.node(drain).blockers.push(blocker::still_serving(pod));
    Some(Stage::DrainingDaemons)
}

fn wait_for_pods<'a>(
    snapshot: &Snapshot<'a>,
    drain: &Drain<'_, 'a>,
    wanted: &mut Conditions,
    plan: &mut Plan<'a>,
) -> Option<Stage> {
    let record = &drain.node.record;
    if let Some(group) = drain.groups.current() {
        wanted.set_progress(State::Draining(group.stage_and_reason().1));
        if drain.node.condition(names::VOLUMES_DETACHED).is_some() && drain.volumes.any_should_detach {
            set_volumes_attached(drain, snapshot.now, wanted);
        }
        if drain.daemons_wait_for_volumes(snapshot.now) {
            name_attachments(drain, plan);
        }
        return Some(group.stage());
    }
    let settled = clock::after(record.closed.unwrap_or(snapshot.now), SETTLE_TIME);
    if snapshot.now < settled {
        // Only a node that was drained before has a condition to take back.
        if drain.node.condition(names::DRAINED).is_some_and(|condition| condition.status == "True") {
            wanted.set_progress(State::Draining("Settling"));
        }
        plan.recheck.at(settled);
        return Some(Stage::Settling);
    }
    let is_partial = drain.node.options.as_ref().is_ok_and(|options| options.pod_selector.is_some());
    wanted.set_progress(if is_partial { State::SelectedPodsDrained } else { State::Drained });
    None
}

fn wait_for_volumes<'a>(
    snapshot: &Snapshot<'a>,
    drain: &Drain<'_, 'a>,
    wanted: &mut Conditions,
    plan: &mut Plan<'a>,
) -> Option<Stage> {
    if !drain.volumes.any_should_detach {
        wanted.set(State::VolumesDetached);
        return None;
    }
    set_volumes_attached(drain, snapshot.now, wanted);
    // A stuck pod's volume is not waited for, though it keeps the condition false.
    if drain.volumes.left_behind.is_empty() || drain.is_past_deadline(snapshot.now) {
        return None;
    }
    name_attachments(drain, plan);
    Some(Stage::DetachingVolumes)
}

fn set_volumes_attached(drain: &Drain, now: Timestamp, wanted: &mut Conditions) {
    wanted.set(if drain.is_past_deadline(now) { State::VolumesOverdue } else { State::VolumesAttached });
}

fn name_attachments<'a>(drain: &Drain<'_, 'a>, plan: &mut Plan<'a>) {
    let since = drain.node.condition(names::VOLUMES_DETACHED).and_then(|condition| condition.transition_time);
    let blockers = drain.volumes.left_behind.iter().map(|attachment| blocker::attachment(attachment, since));
    plan.node(drain).blockers.extend(blockers);
}

fn finalize<'a>(drain: &Drain<'_, 'a>, claim_is_settled: bool, plan: &mut Plan<'a>) -> Stage {
    if claim_is_settled {
        patch::remove_finalizer(drain, plan);
    }
    Stage::Finalizing
}

/// The record goes last: without it, nothing would say that there is more to undo.
fn cancel<'a>(snapshot: &Snapshot<'a>, drain: &Drain<'_, 'a>, plan: &mut Plan<'a>) -> Stage {
    let mut wanted = Conditions::new(drain.node, snapshot.now);
    let begun = drain.node.annotation(names::DRAIN_STATE).is_some();
    if begun {
        wanted.clear();
    }
    if !(wanted.write(plan) || (begun && conditions::copy_to_claim(drain, plan))) {
        patch::undo(snapshot, drain, plan);
    }
    Stage::Cancelling
}
