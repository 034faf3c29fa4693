//! The end of a departure: how the pod is told to stop, and the wait until it has.

use sluice_proto::planner::v1::PodStep;

use super::{
    case::Case,
    decision::{Call, Change, Decision, Wait},
    facts::answer,
    request::{Exit, Request},
    words::blocker,
};

/// For a pod that has passed every gate.
pub(super) fn decide(case: &Case, request: &Request) -> Decision {
    let (pod, leaving) = (case.pod, Wait::at(PodStep::Evicting));
    match request.exit {
        Exit::Evict => evict(case),
        Exit::ByCaller => {
            let since = pod.marks.evicting.unwrap_or(case.now());
            Decision::mark(
                Change::AwaitCaller,
                Wait::on(PodStep::Evicting, blocker::awaiting_caller(pod, since)),
            )
        }
        Exit::Delete => {
            let grace_seconds = case.requested_grace().unwrap_or(pod.grace_seconds()).max(1);
            Decision::call(Call::Delete { grace_seconds }, leaving)
        }
        Exit::AtDeadline => Decision::Wait(Wait::on(PodStep::Withdrawing, blocker::awaiting_deadline(pod))),
        Exit::HandBack => Decision::mark(Change::GiveBack, leaving),
        Exit::Return => Decision::mark(Change::Measured, Wait::at(PodStep::Withdrawing)),
        Exit::Remain => Decision::mark(Change::AwaitCaller, Wait::at(PodStep::Withdrawing)),
    }
}

fn evict(case: &Case) -> Decision {
    let Some((kind, answer)) = case.pod.failed_eviction() else {
        return Decision::call(Call::Evict, Wait::at(PodStep::Evicting));
    };
    let wait = Wait::on(PodStep::Blocked, blocker::eviction_failed(case.pod, kind, answer));
    match answer::retry_time(answer).filter(|&retry| case.now() < retry) {
        Some(retry) => Decision::Wait(wait.until(retry)),
        None => Decision::call(Call::Evict, wait),
    }
}

/// The delete that its node's deadline calls for now, whatever the gates say.
pub(super) fn for_deadline(case: &Case) -> Option<Decision> {
    let grace_seconds = case.ask.deadline?.cut_grace(case.pod, case.now())?;
    Some(Decision::call(Call::Delete { grace_seconds }, Wait::at(PodStep::Deleting)))
}

/// For a pod that is shutting down.
pub(super) fn await_end(case: &Case) -> Decision {
    let blocker = match case.ask.node_unreachable {
        true => blocker::node_unreachable(case.pod),
        false => blocker::terminating(case.pod, case.now()),
    };
    Decision::Wait(Wait::on(PodStep::Terminating, blocker).until(case.pod.deletion_time()))
}
