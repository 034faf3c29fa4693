//! Argo Rollouts' workload. Plans see only its ReplicaSets; `kubectl sluice check` reads the Rollout itself.

use serde::Deserialize;

use super::{
    Metadata,
    declared::{Pod, RollingUpdate},
    object,
};

/// A Rollout.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct Rollout {
    pub metadata: Metadata,
    pub spec: Spec,
}
object!(Rollout, "argoproj.io", "v1alpha1", "rollouts");

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    pub replicas: Option<i64>,
    pub template: Pod,
    workload_ref: Option<Reference>,
    strategy: Strategies,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
struct Reference {
    name: String,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Strategies {
    canary: Strategy,
    blue_green: Option<Strategy>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Strategy {
    #[serde(alias = "activeService")]
    stable_service: String,
    #[serde(alias = "previewService")]
    canary_service: String,
    scale_down_delay_seconds: Option<i64>,
    #[serde(flatten)]
    limits: RollingUpdate,
}

impl Rollout {
    /// The label by which it tells its ReplicaSets' pods apart.
    pub const HASH: &str = "rollouts-pod-template-hash";

    /// The name of the Deployment whose template it uses in place of its own.
    pub fn template_source(&self) -> Option<&str> {
        self.spec.workload_ref.as_ref().map(|it| it.name.as_str())
    }

    /// Whether its controller adds [`Self::HASH`] to this Service's selector.
    pub fn switches(&self, service: &str) -> bool {
        let strategy = self.spec.strategy.blue_green.as_ref().unwrap_or(&self.spec.strategy.canary);
        [&strategy.stable_service, &strategy.canary_service].iter().any(|it| *it == service)
    }

    /// For how many seconds the old pods of a blue-green update run on once their Service has been switched.
    pub fn seconds_after_switch(&self) -> Option<i64> {
        self.spec.strategy.blue_green.as_ref().map(|it| it.scale_down_delay_seconds.unwrap_or(30))
    }

    /// How many pods an update may stop before any new one is ready.
    pub fn stopped_first(&self, replicas: i64) -> i64 {
        if self.spec.strategy.blue_green.is_some() {
            0
        } else {
            self.spec.strategy.canary.limits.stopped_first(replicas)
        }
    }
}
