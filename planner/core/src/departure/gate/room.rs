//! The pod's budget has room for its eviction.

use jiff::SignedDuration;
use sluice_proto::planner::v1::PodStep;

use super::retry;
use crate::{
    departure::{
        case::Case,
        decision::{Call, Decision, Wait},
        facts::answer::{Answer, Refuser},
        ledger::Ledger,
        request::{Asker, Exit, Request},
        words::blocker,
    },
    view::clock,
};

/// The API server looks at the pod and its budget for a promised eviction's dry run after the review. If Sluice took
/// either before then, the caller would not hear yes, and would not count the pod.
const REVIEW: SignedDuration = SignedDuration::from_secs(3);
/// A webhook that keeps a budget of its own may have changed its mind since an older dry run.
const DRY_RUN_TRUST: SignedDuration = SignedDuration::from_secs(15);

pub(super) fn decide<'a>(case: &Case<'a>, request: &Request, ledger: &Ledger<'a>) -> Decision {
    let (pod, now) = (case.pod, case.now());
    if !request.ends_in_eviction() {
        return Decision::Open;
    }
    let answer = pod.history.eviction.as_ref().map(|it| (Answer::of(it), clock::read(it.time)));
    let was_refused =
        matches!(answer, Some((Answer::Refused(Refuser::Budget), _))) && request.exit == Exit::Evict;
    if case.no_room.is_some() || was_refused {
        return retry::later(case, request, ledger);
    }
    if let Some(wait) = await_answer(case).filter(|_| !pod.budgets.is_empty()) {
        return wait;
    }
    let is_about_to_begin =
        request.asker == Asker::Caller && !pod.is_out_of_service() && now < request.last_wait;
    match answer {
        Some((Answer::Accepted | Answer::Refused(Refuser::Budget), Some(time)))
            if is_about_to_begin && clock::after(time, DRY_RUN_TRUST) <= now =>
        {
            Decision::call(Call::DryRun, Wait::at(PodStep::Blocked))
        }
        _ => Decision::Open,
    }
}

/// The last look before the eviction of a pod that has no budget.
pub(super) fn once_answered<'a>(case: &Case<'a>, _: &Request, _: &Ledger<'a>) -> Decision {
    await_answer(case).unwrap_or(Decision::Open)
}

fn await_answer(case: &Case) -> Option<Decision> {
    let promised = case.requests.as_ref()?.promised.filter(|&it| clock::has_come(it, case.now()))?;
    let answered = clock::after(promised, REVIEW);
    (case.now() < answered && !case.snapshot.policy.undoes_all)
        .then(|| Decision::Wait(Wait::at(PodStep::Blocked).until(answered)))
}

/// Some budgets charge a second time for a pod that was made unready. It stays withdrawn while the status catches up.
pub(super) fn once_unready<'a>(case: &Case<'a>, request: &Request, ledger: &Ledger<'a>) -> Decision {
    let pod = case.pod;
    let applies = pod.marks.held && request.ends_in_eviction() && case.now() < request.finish_by;
    match ledger.budgets.would_charge_unready(pod).filter(|it| applies && it.will_have_room) {
        Some(charge) => {
            Decision::Wait(Wait::on(PodStep::Blocked, blocker::status_behind(pod, charge.budget)))
        }
        None => Decision::Open,
    }
}
