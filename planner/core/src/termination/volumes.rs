//! Which of a node's attachments a drain waits for, and which pods cannot run twice for their volumes.

use foldhash::HashSet;
use sluice_proto::planner::v1;

use super::{groups::Groups, node::Node, pod::Pod, snapshot::Snapshot};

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
        let in_use: HashSet<_> = snapshot.pods_on(node).flat_map(|pod| of_pod(snapshot, pod)).collect();
        let staying: HashSet<_> = groups.staying.iter().flat_map(|pod| of_pod(snapshot, pod)).collect();
        Self {
            left_behind: attachments
                .iter()
                .copied()
                .filter(|it| !in_use.contains(&*it.volume_name))
                .collect(),
            any_should_detach: attachments.iter().any(|it| !staying.contains(&*it.volume_name)),
        }
    }
}

/// The names of the pod's PersistentVolumes. An inline disk has the empty name, as in its attachment.
pub(super) fn of_pod<'a>(snapshot: &Snapshot<'a>, pod: &Pod<'a>) -> impl Iterator<Item = &'a str> + use<'a> {
    let ephemeral =
        pod.lifecycle.ephemeral_volumes.iter().map(|volume| format!("{}-{volume}", pod.message.name));
    let names: Vec<_> = (pod.lifecycle.claims.iter().cloned().chain(ephemeral))
        .filter_map(|name| claim(snapshot, pod, &name))
        .map(|claim| claim.volume_name.as_str())
        .filter(|name| !name.is_empty())
        .collect();
    names.into_iter().chain(pod.lifecycle.inline_disk.then_some(""))
}

/// Whether a replacement could not mount, or must not share, one of the pod's volumes. A claim that the
/// snapshot lacks counts. Ephemeral volumes do not: the replacement gets its own.
pub(super) fn has_single_writer<'a>(snapshot: &Snapshot<'a>, pod: &Pod<'a>) -> bool {
    let is_shared = |claim: &v1::VolumeClaim| {
        let has = |wanted: &str| claim.access_modes.iter().any(|mode| mode == wanted);
        has("ReadWriteMany") || (has("ReadOnlyMany") && claim.access_modes.len() == 1)
    };
    pod.lifecycle.inline_disk
        || pod.lifecycle.claims.iter().any(|name| !claim(snapshot, pod, name).is_some_and(is_shared))
}

fn claim<'a>(snapshot: &Snapshot<'a>, pod: &Pod<'a>, name: &str) -> Option<&'a v1::VolumeClaim> {
    let claims: &foldhash::HashMap<(&str, &str), &'a v1::VolumeClaim> = &snapshot.volume_claims;
    claims.get(&(pod.namespace(), name)).copied()
}
