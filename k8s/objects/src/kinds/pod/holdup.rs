//! Why a pod does not start.

use serde::Deserialize;
use sluice_proto::planner::v1;

use crate::kinds::meta::Condition;

/// Every container waits for one of these on its way up.
const USUAL: [&str; 3] = ["", "ContainerCreating", "PodInitializing"];

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub(super) struct ContainerStatus {
    pub state: State,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub(super) struct State {
    pub waiting: Waiting,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub(super) struct Waiting {
    pub reason: String,
}

pub(super) fn of<'a>(
    conditions: &[Condition],
    containers: impl Iterator<Item = &'a ContainerStatus>,
) -> Option<v1::Holdup> {
    if let Some(unscheduled) = Condition::find(conditions, "PodScheduled").filter(|it| it.status == "False") {
        return Some(v1::Holdup { reason: unscheduled.reason.clone(), message: unscheduled.message.clone() });
    }
    let reason = containers.map(|it| &it.state.waiting.reason).find(|it| !USUAL.contains(&it.as_str()))?;
    Some(v1::Holdup { reason: reason.clone(), message: String::new() })
}
