//! The slices show the pod as out of service.
//!
//! Where the `method` is to make the pod unready, that takes three writes, which one plan holds in order:
//!
//! 1. A label asks admission to keep the Ready condition False, up to an end that is stored once.
//! 2. A status write checks no budget, so the pod's room is first reserved as the Eviction API would take it.
//! 3. That condition and ContainersReady are set to False.

use jiff::{SignedDuration, Timestamp};
use sluice_proto::planner::v1::{PodStep, Waiver};

use super::method::{self, Method};
use crate::{
    departure::{
        case::Case,
        decision::{Call, Change, Decision, Step, Wait, Waived},
        facts::{
            marks::{LONGEST_HOLD, Readiness},
            phase::Phase,
        },
        ledger::{Ledger, budgets},
        request::Request,
        words::{blocker, end, notes},
    },
    view::clock,
};

/// A budget forgets a reservation after two minutes, so only a recent one is relied on.
const RESERVATION_TRUST: SignedDuration = SignedDuration::from_secs(30);
/// A hold outlasts the wait for the slices by this, which leaves time for the eviction.
const EVICTION: SignedDuration = SignedDuration::from_mins(1);

/// Waits for what a withdrawal needs, and names the Services for which there is none.
pub(super) fn can_begin<'a>(case: &Case<'a>, request: &Request, ledger: &Ledger<'a>) -> Decision {
    let (pod, now) = (case.pod, case.now());
    let method = method::of(case, request, ledger);
    if let Some((budget, until)) = method.awaits_status {
        let wait = Wait::on(PodStep::Blocked, blocker::status_behind(pod, budget)).until(until);
        return Decision::mark(Change::StartWaiting, wait.ends(until, end::WITHOUT_WITHDRAWAL));
    }
    let until_out_of_time = |blocker| {
        let wait = Wait::on(PodStep::Blocked, blocker).until(request.finish_by);
        Decision::Wait(wait.ends(request.finish_by, end::WITHOUT_WITHDRAWAL))
    };
    if method.holds && !pod.marks.held && ledger.free_holds == 0 && now < request.finish_by {
        return until_out_of_time(blocker::too_many_held(pod));
    }
    // Their withdrawals or evictions may yet fail, and then this pod would have stopped in service for nothing.
    if method.may_not_be_last && now < request.finish_by {
        return until_out_of_time(blocker::sibling_leaving(pod, pod.marks.waiting_since.unwrap_or(now)));
    }
    let waiver_of = |waiver| match waiver {
        Waiver::LastEndpoint if method.may_not_be_last => Waiver::OutOfTime,
        waiver => waiver,
    };
    let mut waivers: Vec<_> = method.unprotected.iter().map(|(_, waiver)| waiver_of(*waiver)).collect();
    waivers.sort();
    waivers.dedup();
    let explain = |waiver| {
        let services =
            method.unprotected.iter().filter(|(_, its)| waiver_of(*its) == waiver).map(|(it, _)| *it);
        // An unready pod gets no requests, unless it turns ready just before its eviction.
        Waived { waiver, note: pod.is_endpoint().then(|| notes::not_withdrawn(pod, waiver, services)) }
    };
    if waivers.is_empty() {
        Decision::Open
    } else {
        Decision::Waived(waivers.into_iter().map(explain).collect())
    }
}

pub(super) fn decide<'a>(case: &Case<'a>, request: &Request, ledger: &Ledger<'a>) -> Decision {
    let (Case { snapshot, pod, .. }, now) = (case, case.now());
    let method = method::of(case, request, ledger);
    let is_in_time = now < request.finish_by;
    // It must come back first, or the room that it has reserved would keep it from being evicted.
    if pod.marks.held && !method.holds && is_in_time {
        return Decision::mark(Change::PutBack, Wait::at(PodStep::Blocked));
    }
    let Some(first) = method.services.first() else { return Decision::Open };
    let (since, is_shown) = match (Phase::of(snapshot, pod), pod.marks.withdrawn) {
        (Phase::Withdrawing { since }, _) => (since, false),
        (Phase::Withdrawn { .. } | Phase::Evicting { .. }, Some(since)) => (since, true),
        _ => (now, false),
    };
    let give_up = clock::after(clock::after(since, snapshot.policy.patience()), method.delay);
    let hold_until = method.holds.then(|| hold_end(case, &method));
    let is_stored = (pod.marks.withdrawn, pod.marks.hold_until) == (Some(since), hold_until)
        && pod.marks.held == method.holds
        && (is_shown || pod.marks.evicting.is_none());
    let must_make_unready = method.holds && pod.message.ready;
    // AWS keeps such a pod registered, and sends to it as soon as its health check passes. It takes no room in a budget.
    let is_half_ready = method.holds && pod.lifecycle.only_containers_ready;
    let waive =
        |waiver| Decision::waived(waiver, notes::not_withdrawn(pod, waiver, method.services.iter().copied()));
    let wait = Wait::on(PodStep::Withdrawing, blocker::withdrawing(pod, first, since, false));
    let last = give_up.min(request.finish_by);
    let wait = wait.until(last).ends(last, end::WITHOUT_WITHDRAWAL);
    match () {
        () if is_stored && is_shown && !is_half_ready => Decision::Open,
        () if !is_in_time => waive(Waiver::OutOfTime),
        () if !is_stored || (must_make_unready && pod.marks.readiness != Some(Readiness::Held)) => {
            let mark = Change::Withdraw { since, removed_labels: method.removed_labels.clone(), hold_until };
            let calls = reservation(case, request).into_iter().chain([Call::SetUnready]);
            let rest = calls.filter(|_| must_make_unready).map(Step::Then);
            Decision::Do([Step::Mark(mark)].into_iter().chain(rest).collect(), wait)
        }
        () if must_make_unready => match reservation(case, request) {
            Some(reserve) => Decision::Do(vec![Step::Call(reserve), Step::Then(Call::SetUnready)], wait),
            None => Decision::call(Call::SetUnready, wait),
        },
        () if give_up <= now => waive(Waiver::WithdrawalNotShown),
        () if is_half_ready => Decision::call(Call::SetUnready, wait),
        () => Decision::Wait(wait),
    }
}

/// The stored end, for as long as that is ahead.
fn hold_end(case: &Case, method: &Method) -> Timestamp {
    let (now, latest) = (case.now(), clock::after(case.now(), LONGEST_HOLD));
    let span = case.snapshot.policy.patience().saturating_add(method.delay + EVICTION);
    let span = span.saturating_add(method.quiet_timeout.unwrap_or_default());
    let stored = case.pod.marks.hold_until.filter(|&end| now < end && end <= latest);
    stored.unwrap_or(clock::after(now, span.min(LONGEST_HOLD - EVICTION)))
}

/// The write to its budget that must come before the pod is made unready.
fn reservation(case: &Case, request: &Request) -> Option<Call> {
    let pod = case.pod;
    let reserved = clock::read(pod.history.reserved_time);
    let is_recent = reserved.is_some_and(|it| case.now() < clock::after(it, RESERVATION_TRUST));
    // A pod that needs no room still takes what there is, or another would be given it before the status has followed.
    match case.snapshot.budget_of(pod).filter(|it| request.ends_in_eviction() || it.disruptions_allowed > 0) {
        Some(budget) if !budgets::lists(budget, pod) => Some(Call::Reserve { cost: 1 }),
        Some(_) if !is_recent => Some(Call::Reserve { cost: 0 }),
        _ => None,
    }
}
