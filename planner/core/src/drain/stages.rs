//! Takes one node through its stages.

use jiff::{SignedDuration, Timestamp};
use sluice_names as names;
use sluice_proto::planner::v1::Stage;

use super::{
    blocker,
    conditions::{self, Conditions},
    deadline, fence,
    goal::Goal,
    groups, instance,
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
        _ => proceed(snapshot, drain, plan),
    };
    plan.node(drain).set_stage(stage);
}

fn proceed<'a>(snapshot: &Snapshot<'a>, drain: &Drain<'_, 'a>, plan: &mut Plan<'a>) -> Stage {
    let node = drain.node;
    report(snapshot, drain, plan);

    if drain.queued {
        plan.node(drain).blockers.push(blocker::queued(node, snapshot.policy.max_draining_nodes));
        plan.recheck.at(drain.latest_start());
        fence::queue(snapshot, drain, plan);
        return Stage::Queued;
    }
    if fence::raise(snapshot, drain, plan) {
        return Stage::Cordoning;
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
    stage
        .or_else(|| instance::wait_until_gone(snapshot, drain, plan))
        .unwrap_or_else(|| finalize(drain, claim_is_settled, plan))
}

fn report<'a>(snapshot: &Snapshot<'a>, drain: &Drain<'_, 'a>, plan: &mut Plan<'a>) {
    let notes = &mut plan.node(drain).notes;
    notes.extend(deadline::unreadable(drain.node, drain.claim));
    for pod in &drain.groups.stuck {
        notes.push(blocker::stuck(pod));
        if drain.goal == Goal::Terminate
            && !snapshot.policy.instance_provider
            && pod.is_controlled_by("StatefulSet")
        {
            notes.push(blocker::unconfirmed_shutdown(pod));
        }
    }
    plan.recheck.at(drain.deadline);
    for (_, pod) in drain.pods() {
        plan.recheck.at(groups::stuck_time(snapshot, pod));
        plan.recheck.at(drain.node.record.started.map(|start| groups::earliest_eviction(pod, start)));
    }
}

fn wait_for_pods<'a>(
    snapshot: &Snapshot<'a>,
    drain: &Drain<'_, 'a>,
    wanted: &mut Conditions,
    plan: &mut Plan<'a>,
) -> Option<Stage> {
    let record = &drain.node.record;
    if let Some(group) = drain.groups.current() {
        wanted.set(names::DRAINED, false, group.reason(), "Pods are leaving the node");
        if drain.node.condition(names::VOLUMES_DETACHED).is_some() && drain.volumes.any_should_detach {
            set_volumes_attached(drain, snapshot.now, wanted);
        }
        if drain.daemons_wait_for_volumes(snapshot.now) {
            name_attachments(drain, plan);
        }
        return Some(group.stage());
    }
    let settled = clock::after(record.fenced.unwrap_or(snapshot.now), SETTLE_TIME);
    if snapshot.now < settled {
        plan.recheck.at(settled);
        return Some(Stage::Settling);
    }
    wanted.set(names::DRAINED, true, names::DRAINED, "No pod is left to wait for");
    None
}

fn wait_for_volumes<'a>(
    snapshot: &Snapshot<'a>,
    drain: &Drain<'_, 'a>,
    wanted: &mut Conditions,
    plan: &mut Plan<'a>,
) -> Option<Stage> {
    if !drain.volumes.any_should_detach {
        wanted.set(
            names::VOLUMES_DETACHED,
            true,
            names::VOLUMES_DETACHED,
            "The volumes of the pods that left have detached",
        );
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
    let (reason, message) = match drain.is_past_deadline(now) {
        true => ("TerminationGracePeriodElapsed", "The deadline passed with volumes still attached"),
        false => ("AwaitingVolumeDetachment", "Volumes are still attached"),
    };
    wanted.set(names::VOLUMES_DETACHED, false, reason, message);
}

fn name_attachments<'a>(drain: &Drain<'_, 'a>, plan: &mut Plan<'a>) {
    let since = drain.node.condition(names::VOLUMES_DETACHED).and_then(|condition| condition.transition_time);
    let blockers = drain.volumes.left_behind.iter().map(|attachment| blocker::attachment(attachment, since));
    plan.node(drain).blockers.extend(blockers);
}

fn finalize<'a>(drain: &Drain<'_, 'a>, claim_is_settled: bool, plan: &mut Plan<'a>) -> Stage {
    if claim_is_settled {
        fence::remove_finalizer(drain, plan);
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
        fence::lower(snapshot, drain, plan);
    }
    Stage::Cancelling
}
