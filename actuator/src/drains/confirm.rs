//! Compares a snapshot with the API server's own lists, for a write that rests on the node being empty.

use sluice_proto::planner::v1;

use super::NodeSnapshot;

impl NodeSnapshot {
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
