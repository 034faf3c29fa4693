//! The last rung of the ladder: make the pod unready, which any slice controller follows.
//!
//! 1. A label asks admission to keep the Ready condition False. It lapses unless the leader renews it.
//! 2. A status write checks no budget, so the pod's room is first reserved as the Eviction API would take it.
//! 3. The condition is set to False.
//!
//! To undo this, the label is removed. The kubelet then makes the pod ready, and the room is given back.

use jiff::{SignedDuration, Timestamp};
use sluice_proto::planner::v1::{self, PodStep, termination_write::Action};

use super::{
    blocker, budgets,
    case::Case,
    marks::Readiness,
    outcome::{Outcome, Request},
};
use crate::view::clock;

/// How long a pod stays unready after Sluice has stopped getting on.
pub const HOLD_SECONDS: i64 = 15;
const RENEW_BEFORE_SECONDS: i64 = 7;
/// A budget forgets a reservation after two minutes, so only a recent one is relied on.
const RESERVATION_TRUST: SignedDuration = SignedDuration::from_secs(30);
/// The kubelet compares each pod's status with its own view every 10 s.
const KUBELET_PATIENCE: SignedDuration = SignedDuration::from_secs(15);

/// Sets the label, or renews it in good time.
pub(super) fn hold(case: &Case, outcome: &mut Outcome) {
    let (now, marks) = (case.now(), &mut outcome.marks);
    let fresh = Timestamp::from_second(now.as_second().saturating_add(HOLD_SECONDS)).unwrap_or(now);
    let renewal = |lapse| clock::after_seconds(lapse, -RENEW_BEFORE_SECONDS);
    let lapse = marks.hold_lapse.filter(|&lapse| now < renewal(lapse) && lapse <= fresh).unwrap_or(fresh);
    marks.hold_lapse = Some(lapse);
    if case.pod.message.ready {
        marks.readiness = Some(Readiness::Held);
    }
    outcome.recheck.at(renewal(lapse));
}

/// Takes the next write for a pod that has the label and is still ready.
pub(super) fn make_unready<'a>(case: &Case<'a>, spends_budget: bool, outcome: &mut Outcome<'a>) {
    let (pod, now) = (case.pod, clock::message(case.now()));
    let is_recent = clock::read(pod.history.reserved_time)
        .is_some_and(|it| case.now() < clock::after(it, RESERVATION_TRUST));
    // A pod that needs no room still takes what there is, or another would be given it before the status has followed.
    match case.snapshot.budget_of(pod).filter(|budget| spends_budget || budget.disruptions_allowed > 0) {
        Some(budget) if !budgets::lists(budget, pod) => reserve(case, budget, Some(now), 1, outcome),
        Some(budget) if !is_recent => reserve(case, budget, Some(now), 0, outcome),
        _ => outcome.send("SetUnready", Action::SetUnready(v1::Unready { time: Some(now) })),
    }
}

/// Returns whether the pod is done returning. One that is not ready in time is taken to be unready by itself.
pub(super) fn restore<'a>(case: &Case<'a>, since: Timestamp, outcome: &mut Outcome<'a>) -> bool {
    let pod = case.pod;
    let ready_by = clock::after(since, KUBELET_PATIENCE);
    let done_by = clock::after(ready_by, KUBELET_PATIENCE);
    match case.snapshot.budget_of(pod).filter(|budget| budgets::lists(budget, pod)) {
        _ if !pod.message.ready && pod.is_live() && case.now() < ready_by => outcome.recheck.at(ready_by),
        // The disruption controller counts the room again once the entry is gone.
        Some(budget) if case.now() < done_by => {
            reserve(case, budget, None, 0, outcome);
            outcome.recheck.at(done_by);
        }
        _ => {
            outcome.marks.readiness = None;
            return true;
        }
    }
    outcome.wait(PodStep::Blocked, blocker::returning(pod, since));
    false
}

fn reserve<'a>(
    case: &Case<'a>,
    budget: &'a v1::Budget,
    time: Option<sluice_proto::Timestamp>,
    cost: i32,
    outcome: &mut Outcome<'a>,
) {
    let disruptions_allowed = budget.disruptions_allowed.saturating_sub(cost);
    let action =
        Action::Reserve(v1::Reservation { pod: Some(case.pod.reference()), time, disruptions_allowed });
    let reason = if time.is_some() { "Reserve" } else { "UndoReservation" };
    outcome.request = Some(Request { reason, action, budget: Some(budget) });
}
