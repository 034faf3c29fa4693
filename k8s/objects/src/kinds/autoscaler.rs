//! What scales a workload, as far as that says how few pods it may have.

use serde::Deserialize;

use super::{Metadata, object};

/// A HorizontalPodAutoscaler.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct HorizontalPodAutoscaler {
    pub metadata: Metadata,
    pub spec: Minimum,
}
object!(HorizontalPodAutoscaler, "autoscaling", "v2", "horizontalpodautoscalers", older: ["v1", "v2beta1", "v2beta2"]);

/// KEDA's ScaledObject.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct ScaledObject {
    pub metadata: Metadata,
    pub spec: Minimum,
}
object!(ScaledObject, "keda.sh", "v1alpha1", "scaledobjects");

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Minimum {
    scale_target_ref: Target,
    #[serde(alias = "minReplicaCount")]
    min_replicas: i64,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
struct Target {
    kind: Option<String>,
    name: String,
}

impl Minimum {
    /// The kind and the name of the workload.
    pub fn target(&self) -> (&str, &str) {
        (self.scale_target_ref.kind.as_deref().unwrap_or("Deployment"), &self.scale_target_ref.name)
    }

    /// The fewest pods that it has while it has any.
    pub fn replicas(&self) -> i64 {
        self.min_replicas.max(1)
    }
}
