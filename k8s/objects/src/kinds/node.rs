use serde::Deserialize;
use sluice_names as names;
use sluice_proto::planner::v1;

use super::{Metadata, Quantity, Time, meta::Condition, object};

/// A Node.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct Node {
    pub metadata: Metadata,
    spec: Spec,
    status: Status,
}
object!(Node, "", "v1", "nodes");

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
struct Spec {
    unschedulable: bool,
    taints: Vec<Taint>,
    #[serde(rename = "providerID")]
    provider_id: String,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Taint {
    key: String,
    value: String,
    effect: String,
    time_added: Option<Time>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
struct Status {
    conditions: Vec<Condition>,
    allocatable: Resources,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
struct Resources {
    cpu: Option<Quantity>,
}

impl From<Node> for v1::Node {
    fn from(Node { metadata, spec, status }: Node) -> Self {
        let ready = status.conditions.iter().any(|condition| condition.holds("Ready"));
        let ours = |condition: &Condition| names::CONDITIONS.contains(&condition.r#type.as_str());
        let taint = |Taint { key, value, effect, time_added }| v1::Taint {
            key,
            value,
            effect,
            added_time: time_added.map(Into::into),
        };
        let lifecycle = v1::NodeLifecycle {
            resource_version: metadata.resource_version,
            uid: metadata.uid,
            annotations: metadata.annotations.kept,
            finalizers: metadata.finalizers,
            deletion_time: metadata.deletion_timestamp.map(Into::into),
            unschedulable: spec.unschedulable,
            taints: spec.taints.into_iter().map(taint).collect(),
            provider_id: spec.provider_id,
            unreachable: Condition::find(&status.conditions, "Ready")
                .is_some_and(|it| it.status == "Unknown"),
            conditions: status.conditions.into_iter().filter(ours).map(Into::into).collect(),
        };
        Self {
            name: metadata.name,
            labels: metadata.labels,
            ready,
            allocatable_cpu_millis: status
                .allocatable
                .cpu
                .map_or(0, |cpu| (cpu.value() * 1000.0).round() as i64),
            lifecycle: Some(Box::new(lifecycle)),
        }
    }
}
