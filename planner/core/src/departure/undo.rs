//! Takes a departure back: first the pod's withdrawal, then its release.

use jiff::SignedDuration;
use sluice_proto::planner::v1::{PodStep, Waiver};

use super::{
    case::Case,
    decision::{Call, Change, Decision, Step, Wait, Waived},
    facts::{answer::Answer, phase::Phase},
    ledger::{Ledger, budgets, surge::State},
    words::{blocker, notes},
};
use crate::view::clock;

/// The kubelet compares each pod's status with its own view every 10 s.
const KUBELET_PATIENCE: SignedDuration = SignedDuration::from_secs(15);
const REPLICA_SET_PATIENCE: SignedDuration = SignedDuration::from_mins(2);

/// For a pod that nobody asks for.
pub(super) fn start<'a>(case: &Case<'a>, ledger: &Ledger<'a>, waived: &mut Vec<Waived>) -> Decision {
    let (Case { snapshot, pod, .. }, state) = (case, case.replacement.state);
    let awaits_autoscaler = case.requests.as_ref().is_some_and(|it| it.awaits_autoscaler(case.now()));
    // Its ReplicaSet would delete the replacement, and an eviction that lands late would then take the pod too.
    let is_unanswered =
        pod.history.eviction.as_ref().is_some_and(|it| !it.dry_run && Answer::of(it) == Answer::Unknown);
    let may_be_evicted = pod.unconfirmed_until.filter(|_| is_unanswered && pod.is_released());
    let until = case.replacement.served_until.max(may_be_evicted).filter(|&it| case.now() < it);
    let stays_released = match state {
        _ if snapshot.policy.undoes_all => false,
        _ if until.is_some() => true,
        State::Crowded => true,
        State::Starting | State::Warming | State::Ready => awaits_autoscaler,
        _ => false,
    };
    if stays_released {
        let since = pod.marks.waiting_since.unwrap_or(case.now());
        let wait = Wait::on(PodStep::Replacing, blocker::replacing(snapshot, pod, since));
        return Decision::Wait(wait.until(until));
    }
    if ledger.spares.is_awaited_by(pod) {
        let wait = Wait::on(PodStep::Blocked, blocker::awaiting_replica_set(snapshot, pod));
        return Decision::mark(Change::AwaitSpare, wait);
    }
    // Nobody has seen the slices drop a replacement that turned unready by itself, so that takes the waiver too.
    if !case.replacement.goes_back_freely() {
        let note = case.replacement.takes_its_place().then(|| notes::replacement_deleted(pod));
        waived.push(Waived { waiver: Waiver::ReplacementDeleted, note });
    }
    Decision::Do(vec![Step::Mark(Change::Clear), Step::Mark(Change::GiveBack)], Wait::at(PodStep::Queued))
}

/// Puts the pod back in service, if need be, ahead of a decision that takes it to be serving.
pub(super) fn in_service<'a>(case: &Case<'a>, ledger: &Ledger<'a>, decision: Decision) -> Decision {
    let pod = case.pod;
    if !pod.is_out_of_service() && !pod.marks.held {
        return decision;
    }
    let (mut steps, wait) = decision.into_stop();
    // An eviction that lands late must not find the pod serving, unless nothing else can serve.
    if pod.is_unconfirmed() && pod.is_live() && ledger.floors.shortfall_without(pod).is_none() {
        steps.retain(|step| matches!(step, Step::Call(_)));
        return Decision::Do(steps, wait);
    }
    // A call would delay the patch. And a pod that was made unready stays released until it is ready again, since a
    // ReplicaSet with a pod too many deletes an unready one.
    let needs_kubelet = pod.marks.readiness.is_some() && pod.is_live();
    steps.retain(|step| matches!(step, Step::Mark(_)) && !needs_kubelet);
    steps.insert(0, Step::Mark(Change::PutBack));
    Decision::Do(steps, wait)
}

/// The rest of an undo that has begun. It is finished before any request is looked at.
pub(super) fn finish<'a>(case: &Case<'a>, ledger: &Ledger<'a>) -> Option<Decision> {
    let (Case { snapshot, pod, .. }, now) = (case, case.now());
    if let Phase::Returning { since } = Phase::of(snapshot, pod) {
        // A pod that is not ready in time is taken to be unready by itself.
        let (ready_by, done_by) =
            (clock::after(since, KUBELET_PATIENCE), clock::after(since, KUBELET_PATIENCE * 2));
        let wait = Wait::on(PodStep::Blocked, blocker::returning(pod, since));
        let has_room = snapshot.budget_of(pod).is_some_and(|budget| budgets::lists(budget, pod));
        return Some(match () {
            () if !pod.message.ready && pod.is_live() && now < ready_by => {
                Decision::Wait(wait.until(ready_by))
            }
            // The disruption controller counts the room again once the entry is gone.
            () if has_room && now < done_by => Decision::call(Call::Unreserve, wait.until(done_by)),
            () => Decision::mark(Change::Restored, wait),
        });
    }
    // Until the ReplicaSet has deleted a pod, this one keeps what decides which: its deletion cost or its withdrawal.
    let until = clock::after(pod.marks.given_back?, REPLICA_SET_PATIENCE);
    let wait = Wait::on(PodStep::Blocked, blocker::awaiting_replica_set(snapshot, pod));
    Some(match now < until && ledger.surge.has_too_many(pod) {
        true => Decision::Wait(wait.until(until)),
        false => Decision::mark(Change::Settled, wait),
    })
}
