//! The proxies have had time to hear of the withdrawal, and the pod to finish its requests.

use sluice_proto::planner::v1::{PodStep, Waiver};

use super::method;
use crate::{
    departure::{
        case::Case,
        decision::{Decision, Wait},
        facts::phase::Phase,
        ledger::Ledger,
        request::Request,
        words::{blocker, end::MAY_STOP, notes},
    },
    view::clock,
};

pub(super) fn decide<'a>(case: &Case<'a>, request: &Request, ledger: &Ledger<'a>) -> Decision {
    let (pod, method) = (case.pod, method::of(case, request, ledger));
    let phase = Phase::of(case.snapshot, pod);
    // A pod that was left for its caller too early skips these gates from then on, so it keeps the reason.
    let cut_short =
        [Waiver::OutOfTime, Waiver::WithdrawalNotShown].into_iter().find(|it| pod.marks.waivers.contains(it));
    if let (Phase::Evicting { .. }, Some(waiver)) = (phase, cut_short) {
        return Decision::waived(waiver, None);
    }
    // In any other phase the delay is over, or the gate before this one was waived.
    let (Phase::Withdrawn { since: shown }, Some(first)) = (phase, method.services.first()) else {
        return Decision::Open;
    };
    let end = clock::after(shown, method.delay);
    match case.now() {
        now if end <= now => Decision::Open,
        now if request.finish_by <= now => {
            let note = notes::not_withdrawn(pod, Waiver::OutOfTime, method.services.iter().copied());
            Decision::waived(Waiver::OutOfTime, note)
        }
        _ => {
            let blocker = blocker::withdrawing(pod, first, pod.marks.withdrawn.unwrap_or(shown), true);
            let end = end.min(request.finish_by);
            Decision::Wait(Wait::on(PodStep::Withdrawing, blocker).until(end).ends(end, MAY_STOP))
        }
    }
}
