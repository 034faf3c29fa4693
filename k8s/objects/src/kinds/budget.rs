use std::collections::BTreeMap;

use serde::{Deserialize, de::IgnoredAny};
use sluice_proto::planner::v1;

use super::{
    Metadata,
    meta::{Condition, IntOrString, LabelSelector},
    object,
};

/// A PodDisruptionBudget.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct PodDisruptionBudget {
    pub metadata: Metadata,
    spec: Spec,
    status: Status,
}
object!(PodDisruptionBudget, "policy", "v1", "poddisruptionbudgets");

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    selector: Option<LabelSelector>,
    min_available: Option<IntOrString>,
    unhealthy_pod_eviction_policy: String,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    observed_generation: i64,
    disruptions_allowed: i32,
    current_healthy: i32,
    desired_healthy: i32,
    expected_pods: i32,
    disrupted_pods: BTreeMap<String, IgnoredAny>,
    conditions: Option<Vec<Condition>>,
}

impl From<PodDisruptionBudget> for v1::Budget {
    fn from(PodDisruptionBudget { metadata, spec, status }: PodDisruptionBudget) -> Self {
        let is_failure = |it: &Condition| it.r#type == "DisruptionAllowed" && it.reason == "SyncFailed";
        Self {
            namespace: metadata.namespace,
            name: metadata.name,
            uid: metadata.uid,
            resource_version: metadata.resource_version,
            selector: spec.selector.map(Into::into),
            unhealthy_pod_eviction_policy: spec.unhealthy_pod_eviction_policy,
            generation: metadata.generation,
            observed_generation: status.observed_generation,
            disruptions_allowed: status.disruptions_allowed,
            current_healthy: status.current_healthy,
            desired_healthy: status.desired_healthy,
            expected_pods: status.expected_pods,
            disrupted_pods: status.disrupted_pods.into_keys().collect(),
            sync_failure: status.conditions.into_iter().flatten().find(is_failure).map(|it| it.message),
            has_fixed_minimum: matches!(spec.min_available, Some(IntOrString::Int(_))),
        }
    }
}
