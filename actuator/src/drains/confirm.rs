//! Checks with the API server itself before a node is called empty or let go.
//!
//! The pod watch can be behind by any amount. A pod that it has not shown at all would lose its machine without
//! being evicted.

use sluice_names as names;
use sluice_proto::planner::v1::{self, termination_write::Action};

use super::NodeSnapshot;

impl NodeSnapshot {
    /// Whether the write must wait for [`Self::shows_all_on`] its node.
    pub fn must_confirm(&self, write: &v1::TerminationWrite) -> bool {
        let uninstalling = self.request.policy.as_ref().is_some_and(|policy| policy.uninstall);
        let lacks_ours = |list: &v1::FinalizerList| list.items.iter().all(|it| it != names::FINALIZER);
        match &write.action {
            Some(Action::TerminateInstance(_)) => true,
            Some(Action::NodeConditions(change)) => {
                change.set.iter().any(|it| it.status == "True" && it.r#type != names::DRAIN_IN_PROGRESS)
            }
            Some(Action::Patch(patch)) => patch.finalizers.as_ref().is_some_and(lacks_ours) && !uninstalling,
            _ => false,
        }
    }

    /// Whether the snapshot has every pod and attachment that fresh lists show on the node.
    pub fn shows_all_on(&self, node: &str, pods: &[v1::Pod], attachments: &[v1::VolumeAttachment]) -> bool {
        let has_pod =
            |pod: &v1::Pod| self.request.pods.iter().any(|it| it.uid == pod.uid && it.node_name == node);
        let has_attachment = |attachment: &v1::VolumeAttachment| {
            self.request
                .volume_attachments
                .iter()
                .any(|it| it.name == attachment.name && it.node_name == node)
        };
        pods.iter().filter(|pod| pod.node_name == node).all(has_pod)
            && attachments.iter().filter(|attachment| attachment.node_name == node).all(has_attachment)
    }
}
