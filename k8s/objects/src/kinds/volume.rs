use serde::Deserialize;
use sluice_proto::planner::v1;

use super::{Metadata, object};

/// A PersistentVolumeClaim.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct PersistentVolumeClaim {
    pub metadata: Metadata,
    spec: ClaimSpec,
}
object!(PersistentVolumeClaim, "", "v1", "persistentvolumeclaims");

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ClaimSpec {
    volume_name: String,
    access_modes: Vec<String>,
}

impl From<PersistentVolumeClaim> for v1::VolumeClaim {
    fn from(PersistentVolumeClaim { metadata, spec }: PersistentVolumeClaim) -> Self {
        Self {
            namespace: metadata.namespace,
            name: metadata.name,
            volume_name: spec.volume_name,
            access_modes: spec.access_modes,
        }
    }
}

/// A VolumeAttachment.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct VolumeAttachment {
    pub metadata: Metadata,
    spec: AttachmentSpec,
    status: AttachmentStatus,
}
object!(VolumeAttachment, "storage.k8s.io", "v1", "volumeattachments");

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct AttachmentSpec {
    node_name: String,
    source: Source,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Source {
    persistent_volume_name: String,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct AttachmentStatus {
    detach_error: DetachError,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
struct DetachError {
    message: String,
}

impl From<VolumeAttachment> for v1::VolumeAttachment {
    fn from(VolumeAttachment { metadata, spec, status }: VolumeAttachment) -> Self {
        Self {
            name: metadata.name,
            node_name: spec.node_name,
            volume_name: spec.source.persistent_volume_name,
            detach_error: status.detach_error.message,
        }
    }
}
