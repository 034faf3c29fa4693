//! The time by which a node's pods must be gone.

use jiff::Timestamp;
use sluice_names::{self as names, syntax::quoted};
use sluice_proto::planner::v1;

use super::node::Node;
use crate::view::{clock, policy::Policy, wording::warning};

/// The earliest of the node's deadlines.
pub(super) fn of(policy: &Policy, node: &Node, claim: Option<&v1::NodeClaim>) -> Option<Timestamp> {
    let annotated = node.annotation(names::DEADLINE).and_then(parse);
    let of_policy = (node.record.started.zip(policy.termination_grace_period))
        .map(|(start, period)| clock::after(start, period));
    [annotated, of_policy, of_claim(node, claim)].into_iter().flatten().min()
}

/// A NodeClaim's grace period counts from the Node's deletion. Karpenter may also name a time outright.
pub(super) fn of_claim(node: &Node, claim: Option<&v1::NodeClaim>) -> Option<Timestamp> {
    let period = claim.and_then(|claim| clock::parse_duration(&claim.termination_grace_period));
    let fresh = node.deletion_time().zip(period).map(|(deleted, period)| clock::after(deleted, period));
    let named = claim.and_then(|claim| parse(&claim.termination_time));
    fresh.into_iter().chain(named).min().or(node.record.claim_deadline)
}

/// A warning for each deadline that is ignored.
pub(super) fn unreadable(node: &Node, claim: Option<&v1::NodeClaim>) -> Vec<v1::Note> {
    let of_karpenter = claim.map(|claim| claim.termination_time.as_str()).filter(|text| !text.is_empty());
    let times =
        [(names::DEADLINE, node.annotation(names::DEADLINE)), (names::KARPENTER_DEADLINE, of_karpenter)];
    let annotated = times.into_iter().filter_map(|(key, text)| {
        let text = text.filter(|text| parse(text).is_none())?;
        Some(format!("{key} is ignored: {} is not an RFC 3339 time", quoted(text)))
    });
    let claimed = (claim.map(|claim| &claim.termination_grace_period))
        .filter(|text| !text.is_empty() && clock::parse_duration(text).is_none())
        .map(|text| {
            format!("The NodeClaim's terminationGracePeriod is ignored: {} is not a duration", quoted(text))
        });
    annotated.chain(claimed).map(|text| warning("InvalidDeadline", node.reference(), text)).collect()
}

fn parse(text: &str) -> Option<Timestamp> {
    text.trim().parse().ok()
}
