//! A Node's conditions, and its NodeClaim, which follows it.

use jiff::Timestamp;
use sluice_names as names;
use sluice_proto::planner::v1::{self, termination_write::Action};

use super::{goal::Goal, node::Node, plan::Plan, progress::Drain};
use crate::view::{clock, wording::reference};

/// The changes that a Node's conditions need. Only a new status or reason is a change.
pub(super) struct Conditions<'s, 'a> {
    node: &'s Node<'a>,
    now: Timestamp,
    change: v1::NodeConditions,
}

impl<'s, 'a> Conditions<'s, 'a> {
    pub(super) fn new(node: &'s Node<'a>, now: Timestamp) -> Self {
        Self { node, now, change: v1::NodeConditions::default() }
    }

    pub(super) fn set(&mut self, r#type: &str, holds: bool, reason: &str, message: &str) {
        let status = if holds { "True" } else { "False" };
        let same_status = self.node.condition(r#type).filter(|old| old.status == status);
        if same_status.is_none_or(|old| old.reason != reason) {
            self.change.set.push(v1::Condition {
                r#type: r#type.into(),
                status: status.into(),
                reason: reason.into(),
                message: message.into(),
                transition_time: same_status
                    .and_then(|old| old.transition_time)
                    .or(Some(clock::message(self.now))),
                observed_generation: None,
            });
        }
    }

    pub(super) fn clear(&mut self) {
        let present = names::CONDITIONS.into_iter().filter(|r#type| self.node.condition(r#type).is_some());
        self.change.remove.extend(present.map(String::from));
    }

    /// Returns whether there was anything to write.
    pub(super) fn write(self, plan: &mut Plan) -> bool {
        let needed = self.change != v1::NodeConditions::default();
        if needed {
            plan.write(self.node.write("SetConditions", Action::NodeConditions(self.change)));
        }
        needed
    }
}

/// Deletes the NodeClaim of a deleted Node. Returns whether that was still to do.
pub(super) fn delete_claim(drain: &Drain, plan: &mut Plan) -> bool {
    let Some(claim) = drain.claim.filter(|claim| drain.goal == Goal::Terminate && !claim.deleting) else {
        return false;
    };
    plan.write(claim_write(drain, claim, "DeleteNodeClaim", Action::Delete(v1::Deletion::default())));
    true
}

/// Gives the NodeClaim the conditions that its Node has. Returns whether they differed.
pub(super) fn copy_to_claim(drain: &Drain, plan: &mut Plan) -> bool {
    let Some(claim) = drain.claim else { return false };
    let gist = |condition: &'_ v1::Condition| (condition.status.clone(), condition.reason.clone());
    let differs = |r#type: &str| {
        claim.conditions.iter().find(|it| it.r#type == r#type).map(gist)
            != drain.node.condition(r#type).map(gist)
    };
    if !names::CONDITIONS.into_iter().any(differs) {
        return false;
    }
    let others =
        claim.conditions.iter().filter(|it| !names::CONDITIONS.contains(&it.r#type.as_str())).cloned();
    let ours = (names::CONDITIONS.into_iter().filter_map(|r#type| drain.node.condition(r#type)))
        .map(|condition| v1::Condition { observed_generation: Some(claim.generation), ..condition.clone() });
    let all = v1::ClaimConditions { items: others.chain(ours).collect() };
    plan.write(claim_write(drain, claim, "SetConditions", Action::ClaimConditions(all)));
    true
}

fn claim_write(drain: &Drain, claim: &v1::NodeClaim, reason: &str, action: Action) -> v1::TerminationWrite {
    v1::TerminationWrite {
        target: Some(reference("karpenter.sh/v1", "NodeClaim", "", &claim.name, &claim.uid)),
        resource_version: claim.resource_version.clone(),
        ..drain.node.write(reason, action)
    }
}
