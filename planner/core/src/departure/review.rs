//! Answers someone else's eviction.
//!
//! An eviction that the API server would have accepted is carried out, only later and without loss. So is one
//! that replacing first makes acceptable. No other is. The first rule that fits decides.

use jiff::{SignedDuration, Timestamp};
use sluice_proto::planner::v1;

use super::{
    blocker,
    budgets::NoRoom,
    case::{self, Ask, Case},
    ladder,
    ledger::Ledger,
    notes,
    phase::Phase,
    pod::Pod,
    requests::{self, MAX_REQUESTERS, Requester, Requests},
    snapshot::{Cluster, Snapshot},
    waiting,
};
use crate::view::{clock, wording::short};

/// How late a departure's next step may be before its callers are let through.
pub const OVERDUE: SignedDuration = SignedDuration::from_secs(15);
/// A caller that does not close the node may begin only so many departures in this time.
pub const PACE: SignedDuration = SignedDuration::from_mins(1);
const MOST_ALIKE: usize = 2;
const MOST_IN_ALL: usize = 10;

/// One eviction, and what is known around it.
pub struct Review<'a> {
    /// The pod, its Node, what selects and owns it, and the pods under its budget that have a departure.
    pub snapshot: &'a v1::PlanDeparturesRequest,
    /// What the caller asks for.
    pub eviction: Eviction<'a>,
    /// The departures that this caller has lately begun on nodes that were open.
    pub begun: &'a [Begun],
}

/// A caller's request.
#[derive(Clone, Copy)]
pub struct Eviction<'a> {
    /// The pod's name.
    pub name: &'a str,
    /// The UID that the caller expects.
    pub uid: Option<&'a str>,
    /// The resourceVersion that the caller expects.
    pub resource_version: Option<&'a str>,
    /// The caller's user name.
    pub user: &'a str,
    /// The grace that it gives in place of the pod's own.
    pub grace_seconds: Option<i64>,
}

/// A departure that a caller began.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Begun {
    /// The pod's node.
    pub node: String,
    /// The UID of the pod's controller.
    pub owner: Option<String>,
    /// When it began.
    pub time: Timestamp,
}

/// The answer to an eviction.
#[derive(Debug, Clone, PartialEq)]
pub enum Ruling {
    /// The API server goes on with it.
    Allow,
    /// The caller gets a 429 with this message, and nothing is written.
    Wait(String),
    /// The same, once the pod's annotation holds these requests. If that write fails, the eviction is allowed.
    Record(Requests, String),
}

/// Whatever is not understood is allowed.
pub fn review(review: &Review) -> Ruling {
    let Ok((cluster, namespace)) = Cluster::of_one_namespace(review.snapshot) else { return Ruling::Allow };
    let Ok(snapshot) = Snapshot::of(&cluster, namespace) else { return Ruling::Allow };
    let Eviction { name, uid, .. } = review.eviction;
    let is_meant = |pod: &&Pod| uid.is_none_or(|uid| uid == pod.message.uid);
    let Some(pod) = snapshot.named(name).filter(is_meant).filter(|pod| pod.is_live() && snapshot.admits(pod))
    else {
        return Ruling::Allow;
    };

    let mut ledger = Ledger::new(&snapshot);
    for other in snapshot.pods.iter().filter(|other| other.name() != name) {
        let is_requested =
            || case::standing_requests(&snapshot, other).is_some_and(|it| !it.requesters.is_empty());
        if other.is_out_of_service() || (is_requested() && !other.is_released()) {
            ledger.take(other);
        }
    }
    let mut case = Case::new(&snapshot, pod, Ask::NOTHING, &mut ledger);
    if case.requests.as_ref().is_some_and(|requests| requests.stood_aside.is_some()) {
        return Ruling::Allow;
    }
    let is_under_way = case.first_request().is_some() || pod.is_released() || pod.is_out_of_service();
    // The API server will refuse this one. Once a departure is under way, Sluice's own writes are the cause.
    if !is_under_way
        && review.eviction.resource_version.is_some_and(|it| it != pod.lifecycle.resource_version)
    {
        return Ruling::Allow;
    }
    let is_new = add_requester(&mut case, review.eviction);
    let message = match is_under_way {
        true => under_way(&case),
        false => match first_eviction(&case, &ledger, review.begun) {
            Ok(message) => Some(message),
            Err(ruling) => return ruling,
        },
    };
    match (message, case.requests) {
        (None, _) => Ruling::Allow,
        (Some(message), Some(requests)) if is_new => Ruling::Record(requests, message),
        (Some(message), _) => Ruling::Wait(message),
    }
}

/// Returns whether the caller is new.
fn add_requester(case: &mut Case, eviction: Eviction) -> bool {
    let (now, user) = (case.now(), short(eviction.user));
    let node = case.snapshot.node_of(case.pod).and_then(|node| node.lifecycle.as_deref());
    let pod_uid = case.pod.message.uid.clone();
    let requesters = &mut case.requests.get_or_insert(Requests { pod_uid, ..Requests::default() }).requesters;
    let is_new = requesters.len() < MAX_REQUESTERS && requesters.iter().all(|it| it.user != user);
    if is_new {
        let node_marks: Vec<_> = node.into_iter().flat_map(requests::marks_of).map(String::from).collect();
        let node_version = node.filter(|_| !node_marks.is_empty()).map(|node| node.resource_version.clone());
        let (grace_seconds, node_version) = (eviction.grace_seconds, node_version.unwrap_or_default());
        requesters.push(Requester { user, time: now, grace_seconds, node_marks, node_version });
    }
    is_new
}

/// What the departure waits for, or `None` if the caller should wait no longer.
fn under_way(case: &Case) -> Option<String> {
    let (pod, now) = (case.pod, case.now());
    let is_overdue = |due: Timestamp| clock::after(due, OVERDUE) <= now;
    let delay =
        case.snapshot.services_of(pod).map(|service| service.withdraw_delay).max().unwrap_or_default();
    case.give_way_time().filter(|&time| now < time)?;
    match Phase::of(case.snapshot, pod) {
        Phase::Evicting { .. } | Phase::Stopping => None,
        Phase::Withdrawing { since } | Phase::Withdrawn { since } => {
            let since = pod.marks.withdrawn.unwrap_or(since);
            (!is_overdue(clock::after(since, delay))).then(|| notes::review_withdrawing(pod))
        }
        _ if !pod.marks.has_begun() && is_overdue(case.first_request()?) => None,
        Phase::Waiting | Phase::Replacing | Phase::Returning { .. } => {
            let waits_for = case.requests.as_ref().and_then(|requests| requests.waits_for.as_deref());
            Some(waits_for.map_or_else(|| notes::review_begun(pod), short))
        }
    }
}

/// The message with which a departure begins, or the ruling if none does.
fn first_eviction<'a>(case: &Case<'a>, ledger: &Ledger<'a>, begun: &[Begun]) -> Result<String, Ruling> {
    let pod = case.pod;
    let replacing_helps = case.replacing_makes_room(ledger)
        || (waiting::prefers_replacement(case) && ledger.surge.can_replace(pod));
    if (pod.services.is_empty() && !replacing_helps) || case.give_way_time() <= Some(case.now()) {
        return Err(Ruling::Allow);
    }
    match &case.no_room {
        // The API server's own error says it best, and makes a drainer stop.
        Some(NoRoom::Several(_)) => return Err(Ruling::Allow),
        None if !replacing_helps && protects_itself(case) => return Err(Ruling::Allow),
        Some(no_room) if !case.replacing_makes_room(ledger) => {
            return Err(Ruling::Wait(blocker::budget(pod, no_room).message));
        }
        _ => {}
    }
    if !case.snapshot.node_of(pod).is_some_and(requests::is_closed) && is_too_fast(case, begun) {
        return Err(Ruling::Wait(notes::review_too_fast(pod)));
    }
    Ok(notes::review_begun(pod))
}

/// Whether the pod has its own stop delay, and a budget that keeps every floor however many callers there are.
fn protects_itself(case: &Case) -> bool {
    let Some(budget) = case.snapshot.budget_of(case.pod) else { return false };
    case.snapshot.services_of(case.pod).all(|service| {
        // Only then is every healthy pod of the budget an endpoint of the Service.
        let is_within = budget.selector.as_ref().is_some_and(|it| {
            let selector = &service.message.selector;
            !selector.is_empty()
                && selector.iter().all(|(key, value)| it.match_labels.get(key) == Some(value))
        });
        is_within
            && i64::from(budget.desired_healthy) >= service.floor.into()
            && ladder::sleeps_through(case, service)
    })
}

/// descheduler and VPA count only the evictions that succeed, so after a 429 they ask for every other pod.
fn is_too_fast(case: &Case, begun: &[Begun]) -> bool {
    let owner = case.pod.controller().map(|owner| &owner.uid);
    let recent = || begun.iter().filter(|it| case.now() < clock::after(it.time, PACE));
    recent().count() >= MOST_IN_ALL
        || recent().filter(|it| it.node == case.pod.message.node_name).count() >= MOST_ALIKE
        || recent().filter(|it| owner.is_some() && it.owner.as_ref() == owner).count() >= MOST_ALIKE
}
