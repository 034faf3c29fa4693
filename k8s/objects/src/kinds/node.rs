use serde::Deserialize;
use sluice_names as names;
use sluice_proto::planner::v1;

use super::{Metadata, Time, meta::FullCondition, object};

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
    conditions: Vec<FullCondition>,
    allocatable: Resources,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
struct Resources {
    cpu: Option<Quantity>,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(untagged, expecting = "a quantity")]
enum Quantity {
    Number(f64),
    Text(String),
}

impl Quantity {
    /// Thousandths, or 0 where the quantity is unreadable: the planner treats that as "no CPU reported".
    fn millis(&self) -> i64 {
        const SUFFIXES: [(&str, f64); 9] = [
            ("n", 1e-9),
            ("u", 1e-6),
            ("m", 1e-3),
            ("k", 1e3),
            ("M", 1e6),
            ("G", 1e9),
            ("Ki", 1024.0),
            ("Mi", 1_048_576.0),
            ("", 1.0),
        ];
        let value = match self {
            Self::Number(number) => Some(*number),
            Self::Text(text) => SUFFIXES
                .iter()
                .find_map(|(suffix, scale)| Some(text.strip_suffix(suffix)?.parse::<f64>().ok()? * scale)),
        };
        (value.unwrap_or(0.0) * 1000.0).round() as i64
    }
}

impl From<Node> for v1::Node {
    fn from(Node { metadata, spec, status }: Node) -> Self {
        let ready = status.conditions.iter().any(|condition| condition.holds("Ready"));
        let ours = |condition: &FullCondition| names::CONDITIONS.contains(&condition.r#type.as_str());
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
            conditions: status.conditions.into_iter().filter(ours).map(Into::into).collect(),
        };
        Self {
            name: metadata.name,
            labels: metadata.labels,
            ready,
            allocatable_cpu_millis: status.allocatable.cpu.map_or(0, |cpu| cpu.millis()),
            lifecycle: Some(Box::new(lifecycle)),
        }
    }
}
