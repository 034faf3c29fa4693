//! What the leading actuator publishes about itself, in a ConfigMap in its own namespace.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use sluice_proto::planner::v1;

/// The ConfigMap's name.
pub const NAME: &str = "sluice-status";
/// The key in its `data` that holds a [`Status`] as JSON.
pub const KEY: &str = "status.json";
/// While anything is under way, it is written at least this often.
pub const HEARTBEAT_SECONDS: u64 = 30;

/// The actuator's settings, and where its drains and departures stand.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    /// When it was written.
    pub time: Timestamp,
    pub settings: Settings,
    /// Those that are not finished come first.
    pub drains: Vec<Drain>,
    /// The departures that no drain asks for.
    pub departures: Vec<v1::Departure>,
}

/// The flags that change a plan.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Settings {
    /// The value of `--services`.
    pub services: String,
    /// The value of `--stop-delay`. Empty for a release that had only labelled namespaces.
    pub stop_delay: String,
    pub slices: v1::SlicePolicy,
    pub drains: v1::TerminationPolicy,
}

/// One node's drain.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Drain {
    /// Its notes include the warnings about pods that have gone.
    pub progress: v1::NodeProgress,
    /// How many more pods the drain waits for than `progress` has room to list.
    pub unlisted_pods: usize,
}

impl Status {
    /// Reads the value of [`KEY`].
    pub fn parse(text: &str) -> serde_json::Result<Self> {
        serde_json::from_str(text)
    }
}
