//! A Node's conditions, and its NodeClaim, which follows it.

use jiff::Timestamp;
use sluice_names as names;
use sluice_proto::planner::v1::{self, termination_write::Action};

use super::{goal::Goal, node::Node, plan::Plan, progress::Drain, record::is_in_future};
use crate::view::{
    clock,
    wording::{reference, short},
};

/// Everything that Sluice says in a condition.
#[derive(Clone, Copy)]
pub(super) enum State {
    InProgress,
    NotInProgress,
    /// With the reason.
    Draining(&'static str),
    Drained,
    SelectedPodsDrained,
    VolumesAttached,
    VolumesOverdue,
    VolumesDetached,
    InstanceTerminating,
}

impl State {
    const ALL: [Self; 9] = [
        Self::InProgress,
        Self::NotInProgress,
        Self::Draining(""),
        Self::Drained,
        Self::SelectedPodsDrained,
        Self::VolumesAttached,
        Self::VolumesOverdue,
        Self::VolumesDetached,
        Self::InstanceTerminating,
    ];

    /// The type, whether it is True, the reason and the message.
    fn parts(self) -> (&'static str, bool, &'static str, &'static str) {
        use names::{DRAIN_IN_PROGRESS, DRAINED, INSTANCE_TERMINATING, VOLUMES_DETACHED};
        match self {
            Self::InProgress => (DRAIN_IN_PROGRESS, true, "Draining", "Sluice is draining the node"),
            Self::NotInProgress => (DRAIN_IN_PROGRESS, false, DRAINED, "The drain is complete"),
            Self::Draining(reason) => (DRAINED, false, reason, "Pods are leaving the node"),
            Self::Drained => (DRAINED, true, DRAINED, "No pod is left to wait for"),
            Self::SelectedPodsDrained => (
                DRAINED,
                true,
                "SelectedPodsDrained",
                "The selected pods have left. Others were left on purpose",
            ),
            Self::VolumesAttached => {
                (VOLUMES_DETACHED, false, "AwaitingVolumeDetachment", "Volumes are still attached")
            }
            Self::VolumesOverdue => (
                VOLUMES_DETACHED,
                false,
                "TerminationGracePeriodElapsed",
                "The deadline passed with volumes still attached",
            ),
            Self::VolumesDetached => {
                (VOLUMES_DETACHED, true, VOLUMES_DETACHED, "The volumes of the pods that left have detached")
            }
            Self::InstanceTerminating => {
                (INSTANCE_TERMINATING, true, INSTANCE_TERMINATING, "The provider is ending the instance")
            }
        }
    }
}

/// The changes that a Node's conditions need: a new status or reason, or a `lastTransitionTime` that lies in the
/// future, from which a wait would be counted.
pub(super) struct Conditions<'s, 'a> {
    node: &'s Node<'a>,
    now: Timestamp,
    change: v1::NodeConditions,
}

impl<'s, 'a> Conditions<'s, 'a> {
    pub(super) fn new(node: &'s Node<'a>, now: Timestamp) -> Self {
        Self { node, now, change: v1::NodeConditions::default() }
    }

    /// Sets Drained, and DrainInProgress as its opposite.
    pub(super) fn set_progress(&mut self, state: State) {
        self.set(state);
        self.set(if matches!(state, State::Draining(_)) { State::InProgress } else { State::NotInProgress });
    }

    pub(super) fn set(&mut self, state: State) {
        let (r#type, is_true, reason, message) = state.parts();
        let status = if is_true { "True" } else { "False" };
        let same_status = (self.node.condition(r#type))
            .filter(|old| old.status == status && !is_in_future(old.transition_time, self.now));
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

    /// Takes Sluice's conditions away, and puts back those that they displaced. Other writers' stay.
    pub(super) fn clear(&mut self) {
        for own in self.node.lifecycle.conditions.iter().filter(|it| is_sluices(it)) {
            match self.node.record.displaced.iter().find(|it| it.r#type == own.r#type) {
                Some(theirs) => self.change.set.push(theirs.clone()),
                None => self.change.remove.push(own.r#type.clone()),
            }
        }
        self.change.remove.sort_by_key(|r#type| names::CONDITIONS.iter().position(|it| it == r#type));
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

/// Kubernetes has Drained and DrainInProgress for any drainer, so only the message tells whose a condition is.
fn is_sluices(condition: &v1::Condition) -> bool {
    State::ALL
        .map(State::parts)
        .into_iter()
        .any(|(r#type, .., message)| condition.r#type == r#type && condition.message == message)
}

/// The latest condition of each type that somebody else has written, and that the drain will overwrite or has.
pub(super) fn displaced(node: &Node) -> Vec<v1::Condition> {
    let latest = |r#type| {
        let present = node.condition(r#type).filter(|it| !is_sluices(it));
        let theirs = present.or(node.record.displaced.iter().find(|it| it.r#type == r#type))?;
        Some(v1::Condition { message: short(&theirs.message), ..theirs.clone() })
    };
    names::CONDITIONS.into_iter().filter_map(latest).collect()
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
///
/// Karpenter writes conditions of the same types. Only the message tells them from Sluice's, and they stay.
pub(super) fn copy_to_claim(drain: &Drain, plan: &mut Plan) -> bool {
    let Some(claim) = drain.claim else { return false };
    let is_ours = |it: &&v1::Condition| is_sluices(it) && it.r#type != names::DRAIN_IN_PROGRESS;
    let (present, others): (Vec<_>, Vec<_>) = claim.conditions.iter().partition(is_ours);
    let wanted: Vec<_> = (names::CONDITIONS.into_iter().filter_map(|r#type| drain.node.condition(r#type)))
        .filter(|it| is_ours(it) && others.iter().all(|other| other.r#type != it.r#type))
        .collect();
    let is_present = |new: &&v1::Condition| {
        present
            .iter()
            .any(|old| (&old.r#type, &old.status, &old.reason) == (&new.r#type, &new.status, &new.reason))
    };
    if present.len() == wanted.len() && wanted.iter().all(is_present) {
        return false;
    }
    let ours = (wanted.into_iter())
        .map(|condition| v1::Condition { observed_generation: Some(claim.generation), ..condition.clone() });
    let all = v1::ClaimConditions { items: others.into_iter().cloned().chain(ours).collect() };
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
