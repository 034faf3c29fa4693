//! The time by which a node's pods must be gone, and what that does to their grace.

use jiff::Timestamp;
use sluice_names as names;
use sluice_proto::planner::v1;

use super::{blocker, clock, drain::Drain, node::Node, pod::Pod, snapshot::Snapshot};

/// The earliest of the node's deadlines.
pub(super) fn of(snapshot: &Snapshot, node: &Node, claim: Option<&v1::NodeClaim>) -> Option<Timestamp> {
    let annotated = node.annotation(names::DEADLINE).and_then(parse);
    let of_policy = (node.record.started.zip(snapshot.policy.termination_grace_period))
        .map(|(start, period)| clock::after(start, period));
    [annotated, of_policy, of_claim(node, claim)].into_iter().flatten().min()
}

/// A NodeClaim's grace period counts from the Node's deletion.
pub(super) fn of_claim(node: &Node, claim: Option<&v1::NodeClaim>) -> Option<Timestamp> {
    let period = claim.and_then(|claim| clock::parse_duration(&claim.termination_grace_period));
    let fresh = node.deletion_time().zip(period).map(|(deleted, period)| clock::after(deleted, period));
    fresh.or(node.record.claim_deadline)
}

/// A warning for each deadline that is ignored.
pub(super) fn unreadable(drain: &Drain) -> impl Iterator<Item = v1::Note> {
    let annotated = (drain.node.annotation(names::DEADLINE).filter(|text| parse(text).is_none()))
        .map(|text| format!("{} is ignored: {text:?} is not an RFC 3339 time", names::DEADLINE));
    let claimed = (drain.claim.map(|claim| &claim.termination_grace_period))
        .filter(|text| !text.is_empty() && clock::parse_duration(text).is_none())
        .map(|text| format!("The NodeClaim's terminationGracePeriod is ignored: {text:?} is not a duration"));
    let node = drain.node.reference();
    (annotated.into_iter().chain(claimed))
        .map(move |text| blocker::warning("InvalidDeadline", node.clone(), text))
}

fn parse(text: &str) -> Option<Timestamp> {
    text.trim().parse().ok()
}

/// The last moment at which the drain can start and still give each pod its own grace.
pub(super) fn latest_start(drain: &Drain) -> Option<Timestamp> {
    let deadline = drain.deadline?;
    Some(drain.groups.waiting.iter().map(|(_, pod)| delete_time(pod, deadline)).min().unwrap_or(deadline))
}

/// From when the pod's own grace would run past the deadline.
pub(super) fn delete_time(pod: &Pod, deadline: Timestamp) -> Timestamp {
    clock::after_seconds(deadline, -pod.grace_seconds().max(1))
}

/// The grace to delete the pod with, if the deadline calls for that now. Never zero.
pub(super) fn cut_grace(pod: &Pod, deadline: Timestamp, now: Timestamp) -> Option<i64> {
    let until_deadline = |from: Timestamp| deadline.duration_since(from).as_secs().max(1);
    let Some(end) = pod.deletion_time() else {
        return (!pod.is_terminating() && delete_time(pod, deadline) <= now).then(|| until_deadline(now));
    };
    // The API server counts a second delete's grace from the first delete. Where no grace is on record, it
    // would remove the pod at once.
    let granted = pod.lifecycle.deletion_grace_seconds?.max(0);
    Some(until_deadline(clock::after_seconds(end, -granted))).filter(|&grace| grace < granted)
}
