//! Waits out a budget or a refusal, and asks the API server again from time to time.

use jiff::SignedDuration;
use sluice_proto::planner::v1::PodStep;

use crate::{
    departure::{
        case::Case,
        decision::{Call, Decision, Wait},
        facts::answer::{self, Answer, Refuser},
        ledger::{Ledger, budgets::NoRoom, trouble::Among},
        request::{Asker, Exit, Request},
        words::blocker,
    },
    view::clock,
};

/// For this long after a sibling was created, it explains a spent budget.
const START_UP: SignedDuration = SignedDuration::from_secs(30);

pub(super) fn later<'a>(case: &Case<'a>, request: &Request, ledger: &Ledger<'a>) -> Decision {
    let (pod, wait) = (case.pod, explain(case, ledger));
    let failure = pod.failed_eviction();
    let is_callers_own = request.exit == Exit::ByCaller;
    // Such an answer keeps the first gate closed, and so a replacement from making room, until a newer one replaces it.
    let has_other_answer = failure.is_some_and(|(kind, _)| kind != Answer::Refused(Refuser::Budget));
    let is_passing = has_other_answer && failure.is_some_and(|(_, it)| !answer::says_no(it));
    match &case.no_room {
        // An attempt could take the room from a pod that is already out of service.
        Some(NoRoom::Claimed(_)) => return Decision::Wait(wait.until(ledger.budgets.counted_by())),
        // The caller's retries are attempts already.
        Some(_) if is_callers_own && !is_passing => return Decision::Wait(wait),
        _ if request.asker == Asker::Review => return Decision::Wait(wait),
        // A dry run could only repeat what the budget's status says. With thousands of pods waiting, those would slow
        // the API server, and so the replacements that they wait for.
        Some(NoRoom::Spent(_)) if pod.is_member() && !has_other_answer => return Decision::Wait(wait),
        // While a sibling leaves or starts, the budget is being refilled, and an attempt could only be refused.
        Some(NoRoom::Spent(_)) if !is_passing && !pod.is_out_of_service() => {
            let started = ledger.floors.last_creation(pod).map(|it| clock::after(it, START_UP));
            if let Some(until) = started.max(ledger.floors.leaving_until(pod)).filter(|&it| case.now() < it) {
                return Decision::Wait(wait.until(until.min(clock::after(case.now(), START_UP))));
            }
        }
        _ => {}
    }

    // The eviction is attempted all the same, since some operators take that as the cue to move the pod. For a
    // Service's pod it is a dry run, or the pod might be evicted by luck before it is withdrawn.
    let usual = if pod.is_member() || is_callers_own { Call::DryRun } else { Call::Evict };
    let cannot_succeed = case.no_room.as_ref().is_some_and(NoRoom::is_lasting) && !is_callers_own;
    let (retry, call) = match failure {
        // A webhook has no side effects in a dry run.
        Some((Answer::Refused(Refuser::Webhook), answer)) if answer.dry_run && cannot_succeed => {
            (None, Call::Evict)
        }
        Some((Answer::Refused(Refuser::Budget), answer)) if case.no_room.is_none() => {
            (clock::read(answer.time).map(|time| clock::after_seconds(time, 1)), usual)
        }
        _ => (pod.history.eviction.as_ref().and_then(answer::retry_time), usual),
    };
    match retry.filter(|&retry| case.now() < retry) {
        Some(retry) => Decision::Wait(wait.until(retry)),
        None => Decision::call(call, wait),
    }
}

fn explain<'a>(case: &Case<'a>, ledger: &Ledger<'a>) -> Wait {
    let (pod, mut wait) = (case.pod, Wait::at(PodStep::Blocked));
    if let Some(no_room) = &case.no_room {
        let trouble = match no_room {
            NoRoom::Spent(budget) => ledger.troubles.among(Among::Budget(&budget.name)),
            _ => None,
        };
        wait.blockers.push(blocker::delayed_by(blocker::budget(pod, no_room), trouble));
    }
    // The budget's own blocker says more than the API server's answer about it.
    let is_explained = |kind| match case.no_room {
        Some(NoRoom::Several(_) | NoRoom::Failing(_)) => kind != Answer::Refused(Refuser::Webhook),
        Some(_) => kind == Answer::Refused(Refuser::Budget),
        None => false,
    };
    let failure = pod.failed_eviction().filter(|(kind, _)| !is_explained(*kind));
    wait.blockers.extend(failure.map(|(kind, answer)| blocker::eviction_failed(pod, kind, answer)));
    wait
}
