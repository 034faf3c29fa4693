use std::collections::BTreeMap;

use serde::Deserialize;
use sluice_proto::planner::v1;

use super::{
    Metadata, Object,
    meta::{Condition, IntOrString, LabelSelector, REVISION},
    object,
};

/// Declares a kind that keeps a number of pods. They differ in nothing that Sluice reads.
macro_rules! workload {
    ($kind:ident, $plural:literal) => {
        #[doc = concat!("A ", stringify!($kind), ".")]
        #[derive(Debug, Clone, Default, Deserialize)]
        #[serde(default)]
        pub struct $kind {
            pub metadata: Metadata,
            spec: Spec,
            status: Status,
        }
        object!($kind, "apps", "v1", $plural);

        impl From<$kind> for v1::Workload {
            fn from($kind { metadata, spec, status }: $kind) -> Self {
                convert::<$kind>(metadata, spec, status)
            }
        }
    };
}
workload!(DaemonSet, "daemonsets");
workload!(Deployment, "deployments");
workload!(ReplicaSet, "replicasets");
workload!(StatefulSet, "statefulsets");

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    replicas: Option<i32>,
    selector: Option<LabelSelector>,
    strategy: Strategy,
    min_ready_seconds: i32,
    template: Template,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
struct Template {
    metadata: TemplateMetadata,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
struct TemplateMetadata {
    labels: BTreeMap<String, String>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Strategy {
    r#type: String,
    rolling_update: RollingUpdate,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct RollingUpdate {
    max_surge: Option<IntOrString>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
struct Status {
    conditions: Vec<Condition>,
}

fn convert<T: Object>(mut metadata: Metadata, spec: Spec, status: Status) -> v1::Workload {
    let failure = status.conditions.into_iter().find(|condition| condition.holds("ReplicaFailure"));
    v1::Workload {
        kind: T::KIND.into(),
        namespace: metadata.namespace,
        name: metadata.name,
        uid: metadata.uid,
        controller: metadata.owner_references.into_iter().find(|owner| owner.controller()),
        deleting: metadata.deletion_timestamp.is_some(),
        replicas: spec.replicas,
        selector: spec.selector.map(Into::into),
        strategy: spec.strategy.r#type,
        max_surge: match spec.strategy.rolling_update.max_surge {
            Some(IntOrString::Int(count)) => count.to_string(),
            Some(IntOrString::String(percent)) => percent,
            None => String::new(),
        },
        revision: metadata.annotations.kept.remove(REVISION).unwrap_or_default(),
        replica_failure: failure.map(|condition| condition.message),
        min_ready_seconds: spec.min_ready_seconds,
        template_labels: if T::KIND == "ReplicaSet" {
            spec.template.metadata.labels
        } else {
            BTreeMap::new()
        },
    }
}
