//! Ends the machine behind a Node. Only the provider can say that it is gone.

use sluice_proto::planner::v1::{self, InstanceState, Stage, termination_write::Action};

use super::{
    blocker,
    conditions::{Conditions, State},
    plan::Plan,
    progress::Drain,
    record::is_in_future,
    snapshot::Snapshot,
};
use crate::view::clock;

const RETRY_AFTER_ERROR_SECONDS: i64 = 2;
/// An instance that still runs this long after the provider accepted is asked for again.
const REPEAT_SECONDS: i64 = 30;

/// `None` once the finalizer may go.
pub(super) fn wait_until_gone<'a>(
    snapshot: &Snapshot<'a>,
    drain: &Drain<'_, 'a>,
    plan: &mut Plan<'a>,
) -> Option<Stage> {
    let node = drain.node;
    if !snapshot.policy.instance_provider {
        return None;
    }
    let Some(provider_id) = node.provider_id() else {
        plan.node(drain).blockers.push(blocker::no_provider_id(node));
        return Some(Stage::TerminatingInstance);
    };
    let unknown = v1::Instance::default();
    let instance = snapshot.instance_of(node).unwrap_or(&unknown);

    let mut wanted = Conditions::new(node, snapshot.now);
    if instance.terminate_time.is_some() || instance.state() == InstanceState::Terminating {
        wanted.set(State::InstanceTerminating);
    }
    let recording = wanted.write(plan);
    if instance.state() == InstanceState::Gone {
        return recording.then_some(Stage::TerminatingInstance);
    }
    plan.node(drain).blockers.push(blocker::instance(node, instance));

    let after = |time, seconds| {
        clock::read(time)
            .filter(|_| !is_in_future(time, snapshot.now))
            .map(|time| clock::after_seconds(time, seconds))
    };
    let next = after(instance.terminate_time, REPEAT_SECONDS)
        .max(after(instance.error_time, RETRY_AFTER_ERROR_SECONDS));
    match next.filter(|&next| snapshot.now < next) {
        _ if recording || instance.state() == InstanceState::Terminating => {}
        Some(next) => plan.recheck.at(next),
        None => {
            let call = v1::InstanceTermination { provider_id: provider_id.into() };
            plan.write(node.write("TerminateInstance", Action::TerminateInstance(call)));
        }
    }
    Some(Stage::TerminatingInstance)
}
