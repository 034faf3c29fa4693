//! What is asked of a node.

use sluice_names as names;
use sluice_proto::planner::v1::NodeLifecycle;

use super::record::Record;
use crate::view::policy::Policy;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Goal {
    /// Empty the node and keep it.
    Drain,
    /// Empty the node, stop its daemons, end its instance and let it go.
    Terminate,
    /// Undo what was done.
    Cancel,
}

impl Goal {
    pub(super) fn of(node: &NodeLifecycle, policy: &Policy) -> Option<Self> {
        let begun = node.annotations.contains_key(names::DRAIN_STATE);
        match () {
            // A request that nobody has acted on is the user's own, and is left as it is.
            () if policy.observe => (begun || has_finalizer(node)).then_some(Self::Cancel),
            () if policy.undoes_all => {
                (is_asked_to_drain(node) || begun || has_finalizer(node)).then_some(Self::Cancel)
            }
            () if is_terminating(node) => Some(Self::Terminate),
            () if is_asked_to_drain(node) => Some(Self::Drain),
            // A deleted Node that other finalizers still keep must not open to new pods.
            () if begun && node.deletion_time.is_none() => Some(Self::Cancel),
            () => None,
        }
    }
}

/// Whether the Node has Sluice's finalizer.
pub fn has_finalizer(node: &NodeLifecycle) -> bool {
    node.finalizers.iter().any(|finalizer| finalizer == names::FINALIZER)
}

/// Whether the Node is deleted, and waits for Sluice to let it go.
pub fn is_terminating(node: &NodeLifecycle) -> bool {
    node.deletion_time.is_some() && has_finalizer(node)
}

/// Whether somebody wants Sluice to empty the node, by its annotation or by deleting it.
pub fn is_asked_to_drain(node: &NodeLifecycle) -> bool {
    is_terminating(node) || (request(node) == Some(true) && !is_uncordoned(node))
}

/// Whether the node's drain has ended, and has left it only cordoned.
pub fn is_kept(node: &NodeLifecycle) -> bool {
    Record::of(node).drained.is_some()
}

/// What the annotation asks for. `None` if it is not understood.
pub(super) fn request(node: &NodeLifecycle) -> Option<bool> {
    node.annotations.get(names::DRAIN).map_or(Some(false), |it| it.trim().to_ascii_lowercase().parse().ok())
}

/// A drain's start is recorded in the patch that cordons, so an open node with that record was opened since.
pub(super) fn is_uncordoned(node: &NodeLifecycle) -> bool {
    !node.unschedulable && Record::of(node).started.is_some()
}
