//! The options of `kubectl drain`, as the annotation `sluice.dev/drain-options` gives them to one drain.

use serde::{Deserialize, Serialize};
use sluice_names::{self as names, Selector};
use sluice_proto::planner::v1::NodeLifecycle;

/// The annotation's value.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct DrainOptions {
    /// Only the pods that it selects must leave.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pod_selector: Option<String>,
    /// The grace to give in place of each pod's own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub grace_seconds: Option<u32>,
    /// Pods are deleted, whatever their budgets say.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub disable_eviction: bool,
    /// How long after its deletionTimestamp a pod is still waited for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stuck_pod_seconds: Option<u32>,
}

impl DrainOptions {
    /// The options of the node's drain. A deleted Node has none, since all of its pods must go.
    pub fn of(node: &NodeLifecycle) -> Result<Self, String> {
        let text = node.annotations.get(names::DRAIN_OPTIONS).filter(|_| node.deletion_time.is_none());
        let options: Self = serde_json::from_str(text.map_or("{}", |it| it)).map_err(|it| it.to_string())?;
        let error = options.pod_selector.as_ref().and_then(|text| text.parse::<Selector>().err());
        error.map_or(Ok(options), |error| Err(error.to_string()))
    }

    /// `None` selects every pod.
    pub fn selector(&self) -> Option<Selector> {
        self.pod_selector.as_ref()?.parse().ok()
    }
}
