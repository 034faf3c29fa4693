//! The proxies have had time to hear of the withdrawal, and the pod to finish its requests.
//!
//! Where a gauge shows that traffic goes on, the pod stays for longer. Without a recent reading only the time counts.

use jiff::{SignedDuration, Timestamp};
use sluice_proto::planner::v1::{self, Activity, PodStep, Waiver};

use super::method::{self, Method};
use crate::{
    departure::{
        case::Case,
        decision::{Decision, Wait},
        facts::{phase::Phase, service::Service},
        ledger::Ledger,
        request::{Asker, Request},
        words::{
            blocker,
            end::{MAY_STOP, UNLESS_BUSY, WITHOUT_WITHDRAWAL},
            notes,
        },
    },
    traffic,
    view::clock,
};

/// An older reading is that of a gauge which has stopped answering.
const READING_LIFETIME: SignedDuration = SignedDuration::from_secs(3);
/// No reading wakes a plan, so it looks again this often.
const LOOK_AGAIN: SignedDuration = SignedDuration::from_millis(500);

pub(super) fn decide<'a>(case: &Case<'a>, request: &Request, ledger: &Ledger<'a>) -> Decision {
    let (pod, method) = (case.pod, method::of(case, request, ledger));
    let phase = Phase::of(case.snapshot, pod);
    // A pod that was left for its caller too early skips these gates from then on, so it keeps the reason.
    let cut_short = [Waiver::OutOfTime, Waiver::WithdrawalNotShown, Waiver::StillBusy]
        .into_iter()
        .find(|it| pod.marks.waivers.contains(it));
    if let (Phase::Evicting { .. }, Some(waiver)) = (phase, cut_short) {
        return Decision::waived(waiver, None);
    }
    // In any other phase the delay is over, or the gate before this one was waived.
    let (Phase::Withdrawn { since: shown }, Some(first)) = (phase, method.services.first()) else {
        return Decision::Open;
    };
    let end = clock::after(shown, method.delay);
    let look_again = method.quiet_timeout.map_or(Timestamp::MAX, |_| clock::after(case.now(), LOOK_AGAIN));
    let last = last_wait(case, request, &method, end);
    match case.now() {
        now if end <= now && activity(case, &method, end) != Activity::Busy => Decision::Open,
        now if end <= now && last <= now => {
            Decision::waived(Waiver::StillBusy, notes::still_busy(pod, first))
        }
        now if end <= now => {
            let wait = Wait::on(PodStep::Withdrawing, blocker::still_busy(pod, first, shown));
            Decision::Wait(wait.until(look_again.min(last)).ends(last, WITHOUT_WITHDRAWAL))
        }
        now if request.finish_by <= now => {
            let note = notes::not_withdrawn(pod, Waiver::OutOfTime, method.services.iter().copied());
            Decision::waived(Waiver::OutOfTime, note)
        }
        _ => {
            let blocker = blocker::withdrawing(pod, first, pod.marks.withdrawn.unwrap_or(shown), true);
            let end = end.min(request.finish_by);
            Decision::Wait(
                Wait::on(PodStep::Withdrawing, blocker)
                    .until(look_again.min(end))
                    .ends(end, if last > end { UNLESS_BUSY } else { MAY_STOP }),
            )
        }
    }
}

/// What the gauge shows of a withdrawn pod, for the plan's caller to learn from.
pub(in crate::departure) fn observe(
    case: &Case,
    request: &Request,
    method: &Method,
) -> Option<v1::Observation> {
    let (Phase::Withdrawn { since }, Some(_)) = (Phase::of(case.snapshot, case.pod), method.quiet_timeout)
    else {
        return None;
    };
    let end = clock::after(since, method.delay);
    let activity = activity(case, method, end);
    let over = if activity == Activity::Busy { last_wait(case, request, method, end) } else { end };
    Some(v1::Observation {
        pod: Some(case.pod.reference()),
        services: method.services.iter().map(|it| it.reference()).collect(),
        activity: activity.into(),
        elapsed: Some(case.now().duration_since(since).max(SignedDuration::ZERO).unsigned_abs().into()),
        is_final: over <= case.now(),
    })
}

/// A Service whose last wait was in vain gets none, unless a user asks.
fn last_wait(case: &Case, request: &Request, method: &Method, delay_end: Timestamp) -> Timestamp {
    let is_in_vain = |it: &&Service| case.snapshot.measured_delay(it).is_some_and(|it| it.in_vain);
    let is_skipped = request.asker != Asker::Measurement && method.services.iter().all(is_in_vain);
    let timeout = method.quiet_timeout.filter(|_| !is_skipped).unwrap_or_default();
    clock::after(delay_end, timeout.max(SignedDuration::ZERO)).min(request.finish_by)
}

fn activity(case: &Case, method: &Method, delay_end: Timestamp) -> Activity {
    let now = case.now();
    let is_recent = |it: &&v1::Traffic| {
        clock::read(it.time).is_some_and(|it| now.duration_since(it).abs() < READING_LIFETIME)
    };
    let Some(reading) =
        case.snapshot.traffic_of(case.pod).filter(|_| method.quiet_timeout.is_some()).filter(is_recent)
    else {
        return Activity::Unobserved;
    };
    let serves_udp = method.services.iter().any(|it| traffic::serves_udp(it.message));
    let is_busy = traffic::has_arrivals(reading, case.pod.lifecycle, serves_udp)
        || reading.connections.iter().any(|it| traffic::is_in_use(it, now, delay_end));
    if is_busy { Activity::Busy } else { Activity::Quiet }
}
