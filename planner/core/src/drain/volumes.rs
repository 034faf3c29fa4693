//! Which of a node's attachments a drain waits for.

use foldhash::HashSet;
use sluice_proto::planner::v1;

use super::{groups::Groups, node::Node, snapshot::Snapshot};

pub(super) struct Volumes<'a> {
    /// Attachments that no pod still on the node accounts for. These are waited for.
    pub left_behind: Vec<&'a v1::VolumeAttachment>,
    /// Whether anything is attached besides the volumes of pods that stay.
    pub any_should_detach: bool,
}

impl<'a> Volumes<'a> {
    pub(super) fn of(snapshot: &Snapshot<'a>, node: &Node<'a>, groups: &Groups<'_, 'a>) -> Self {
        let attachments = snapshot.attachments_on(node);
        if attachments.is_empty() {
            return Self { left_behind: Vec::new(), any_should_detach: false };
        }
        let in_use: HashSet<_> =
            snapshot.pods_on(node).iter().flat_map(|pod| snapshot.volumes_of(pod)).collect();
        let staying: HashSet<_> = groups.staying.iter().flat_map(|pod| snapshot.volumes_of(pod)).collect();
        let left_behind =
            attachments.iter().copied().filter(|it| !in_use.contains(&*it.volume_name)).collect();
        Self {
            left_behind,
            any_should_detach: attachments.iter().any(|it| !staying.contains(&*it.volume_name)),
        }
    }
}
