//! Nobody but a budget says no: not the pod's owner, another webhook, or the API server.

use sluice_proto::planner::v1::{PodStep, Waiver};

use super::retry;
use crate::departure::{
    case::Case,
    decision::{Call, Change, Decision, Step, Wait},
    facts::answer::{self, Answer, Refuser},
    ledger::Ledger,
    request::{Asker, Exit, Request},
    words::{blocker, end::GOES_ON},
};

/// Some operators refuse every dry run, and move the pod only on the real eviction. After so many refusals in a row,
/// about five minutes, the pod is withdrawn for one.
const REFUSALS_PER_REAL_TRY: u32 = 10;

pub(super) fn decide<'a>(case: &Case<'a>, request: &Request, ledger: &Ledger<'a>) -> Decision {
    let (pod, now) = (case.pod, case.now());
    if request.exit == Exit::AtDeadline {
        return Decision::waived(Waiver::Deadline, None);
    }
    // A measurement is not worth a replacement, nor a wait for room.
    if request.asker == Asker::Measurement
        && (case.no_room.is_some() || ledger.floors.shortfall_without(pod).is_some())
    {
        return Decision::mark(Change::Measured, Wait::at(PodStep::Blocked));
    }
    let is_own = matches!(request.asker, Asker::Drain | Asker::Surplus) && request.exit != Exit::HandBack;
    if let Some(wish) = pod.do_not_disrupt(case.snapshot.policy, now).filter(|_| is_own) {
        let (end, mut steps) = (wish.end, Vec::new());
        if case.replacement.goes_back_freely() {
            steps.extend([Change::Clear, Change::GiveBack].map(Step::Mark));
        }
        return Decision::Do(
            steps,
            Wait::on(PodStep::Blocked, blocker::do_not_disrupt(pod, wish)).until(end).ends(end, GOES_ON),
        );
    }
    if !request.ends_in_eviction() {
        return Decision::Open;
    }
    let is_in_time = now < request.finish_by;
    if let Some(next_try) = case.requests.as_ref().and_then(|it| it.refused_until(now)).filter(|_| is_in_time)
    {
        return Decision::Wait(
            Wait::on(PodStep::Blocked, blocker::refused_by_another(pod))
                .until(next_try)
                .ends(next_try, GOES_ON),
        );
    }
    let Some((kind, answer)) = pod.failed_eviction() else {
        // Nothing begins for a caller until it is known that no other webhook wants the pod to wait.
        let must_ask =
            request.asker == Asker::Caller && pod.history.eviction.is_none() && !pod.is_out_of_service();
        return if must_ask {
            Decision::call(Call::DryRun, Wait::at(PodStep::Blocked))
        } else {
            Decision::Open
        };
    };
    match kind {
        Answer::Refused(Refuser::Budget) => Decision::Open,
        // Nobody looked at the real eviction, so the pod stays withdrawn and it is sent again.
        Answer::Throttled | Answer::NotSent if !answer.dry_run => Decision::Open,
        // That may be meant for Sluice alone. The caller's own eviction will tell.
        _ if request.exit == Exit::ByCaller && answer::says_no(answer) => Decision::Open,
        Answer::Refused(Refuser::Webhook)
            if answer.dry_run
                && answer.refusals.is_multiple_of(REFUSALS_PER_REAL_TRY)
                && case.no_room.is_none() =>
        {
            Decision::Open
        }
        _ => retry::later(case, request, ledger),
    }
}
