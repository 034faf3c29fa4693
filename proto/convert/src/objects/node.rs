use serde::Deserialize;
use sluice_proto::planner::v1;

use super::{Metadata, meta::Condition, object};

/// A Node.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct Node {
    pub metadata: Metadata,
    status: Status,
}
object!(Node, "", "v1", "nodes");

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
    fn from(Node { metadata, status }: Node) -> Self {
        Self {
            name: metadata.name,
            labels: metadata.labels,
            ready: Condition::holds(&status.conditions, "Ready"),
            allocatable_cpu_millis: status.allocatable.cpu.map_or(0, |cpu| cpu.millis()),
            lifecycle: Some(Box::new(v1::NodeLifecycle { resource_version: metadata.resource_version })),
        }
    }
}
