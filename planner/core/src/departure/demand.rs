//! Who wants the pod gone, and whether Sluice goes on carrying out other callers' evictions of it.

use jiff::Timestamp;
use sluice_names as names;
use sluice_proto::planner::v1::{self, Turn};

use super::{
    answer::{Answer, Refuser},
    blocker,
    budgets::NoRoom,
    case::Case,
    ledger::Ledger,
    notes,
    outcome::Outcome,
    requests::{CLOCK_SKEW, Requests},
};
use crate::view::clock;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Demand {
    /// Its node's drain has not been planned yet.
    Unknown,
    /// Its turn has come in one of Sluice's drains.
    Drain,
    /// Only other callers want it evicted.
    Eviction,
    /// Its machine is about to end with the pod still on it.
    Shutdown,
    Nobody,
}

/// A pod's `do-not-disrupt`, which holds only Sluice's own drains.
pub(super) struct Protection {
    pub blocker: v1::Blocker,
    pub end: Option<Timestamp>,
}

/// Drops from the outcome's marks the requests that Sluice gives up on.
pub(super) fn of<'a>(case: &Case<'a>, ledger: &Ledger<'a>, outcome: &mut Outcome) -> Demand {
    outcome.recheck.at(case.requests.as_ref().and_then(Requests::next_expiry));
    match case.ask.turn {
        Turn::Now if protection(case).is_none() => Demand::Drain,
        _ if case.first_request().is_some() && carries_on(case, ledger, outcome) => Demand::Eviction,
        Turn::Now => Demand::Drain,
        Turn::Withdraw => Demand::Shutdown,
        Turn::Later => Demand::Nobody,
        Turn::Unspecified => Demand::Unknown,
    }
}

/// Sluice carries out only what the API server would have accepted, or will once the pod is replaced.
fn carries_on<'a>(case: &Case<'a>, ledger: &Ledger<'a>, outcome: &mut Outcome) -> bool {
    let (pod, now) = (case.pod, case.now());
    if let Some((Answer::Refused(refuser), answer)) = pod.failed_eviction()
        && refuser != Refuser::Budget
        && has_fresh_answer(case)
    {
        outcome.notes.push(notes::stood_aside(pod, answer));
        let pod_uid = pod.message.uid.clone();
        outcome.marks.requests = Some(Requests { pod_uid, stood_aside: Some(now), ..Requests::default() });
        return false;
    }
    outcome.recheck.at(case.give_way_time());
    // A departure that has begun had its room once, so it may wait for that to come back.
    let may_wait = pod.marks.has_begun() && case.give_way_time().is_some_and(|time| now < time);
    match &case.no_room {
        None | Some(NoRoom::Stale(_)) => true,
        Some(_) if may_wait || case.replacing_makes_room(ledger) => true,
        Some(no_room) => {
            outcome.notes.push(notes::request_dropped(pod, no_room));
            outcome.marks.requests = None;
            false
        }
    }
}

/// Whether Sluice has tried an eviction, dry run or not, since the first request came.
pub(super) fn has_fresh_answer(case: &Case) -> bool {
    let answered = case.pod.history.eviction.as_ref().and_then(|answer| clock::read(answer.time));
    answered
        .zip(case.first_request())
        .is_some_and(|(answered, asked)| asked <= clock::after(answered, CLOCK_SKEW))
}

/// A value that cannot be read protects the pod, as its author surely meant.
pub(super) fn protection(case: &Case) -> Option<Protection> {
    let (pod, now) = (case.pod, case.now());
    if case.snapshot.policy.honor_safe_to_evict && is_unsafe_to_evict(case) {
        let blocker = blocker::do_not_disrupt(pod, names::SAFE_TO_EVICT, "false", None);
        return Some(Protection { blocker, end: None });
    }
    [names::DO_NOT_DISRUPT, names::KARPENTER_DO_NOT_DISRUPT].into_iter().find_map(|key| {
        let value = pod.annotation(key).filter(|it| !it.trim().eq_ignore_ascii_case("false"))?;
        let start = clock::read(pod.lifecycle.start_time).or(pod.creation_time());
        let end = start.zip(clock::parse_duration(value)).map(|(start, span)| clock::after(start, span));
        end.is_none_or(|end| now < end)
            .then(|| Protection { blocker: blocker::do_not_disrupt(pod, key, value, end), end })
    })
}

/// Names the wishes in the pod's annotations that a drain does not follow.
pub(super) fn unheeded_wishes(case: &Case) -> impl Iterator<Item = v1::Note> {
    let pod = case.pod;
    let unreadable = pod.annotation(names::REPLACE_FIRST).filter(|_| pod.replace_first().is_none());
    let unreadable = unreadable.map(|value| notes::invalid_replace_first(pod, value));
    unreadable.into_iter().chain(is_unsafe_to_evict(case).then(|| notes::not_safe_to_evict(pod)))
}

fn is_unsafe_to_evict(case: &Case) -> bool {
    case.pod.annotation(names::SAFE_TO_EVICT).is_some_and(|it| it.trim().eq_ignore_ascii_case("false"))
}
