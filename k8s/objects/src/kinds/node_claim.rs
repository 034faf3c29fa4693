use serde::Deserialize;
use sluice_proto::planner::v1;

use super::{Metadata, meta::Condition, object};

/// A Karpenter NodeClaim.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct NodeClaim {
    pub metadata: Metadata,
    spec: Spec,
    status: Status,
}
object!(NodeClaim, "karpenter.sh", "v1", "nodeclaims");

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    termination_grace_period: String,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
struct Status {
    #[serde(rename = "providerID")]
    provider_id: String,
    conditions: Vec<Condition>,
}

impl From<NodeClaim> for v1::NodeClaim {
    fn from(NodeClaim { mut metadata, spec, status }: NodeClaim) -> Self {
        Self {
            name: metadata.name,
            uid: metadata.uid,
            resource_version: metadata.resource_version,
            generation: metadata.generation,
            deleting: metadata.deletion_timestamp.is_some(),
            provider_id: status.provider_id,
            termination_grace_period: spec.termination_grace_period,
            termination_time: metadata
                .annotations
                .kept
                .remove(sluice_names::KARPENTER_DEADLINE)
                .unwrap_or_default(),
            conditions: status.conditions.into_iter().map(Into::into).collect(),
        }
    }
}
