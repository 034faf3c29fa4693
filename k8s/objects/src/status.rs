//! What the leading actuator publishes about itself, in a ConfigMap in its own namespace.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use sluice_proto::planner::v1;

/// The ConfigMap's name.
pub const NAME: &str = "sluice-status";
/// The key in its `data` that holds a [`Status`] as JSON.
pub const KEY: &str = "status.json";
/// With admission, and while anything is under way, it is written at least this often.
pub const HEARTBEAT_SECONDS: u64 = 30;

/// The actuator's settings, and where its drains and departures stand.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    /// When it was written.
    pub time: Timestamp,
    pub settings: Settings,
    /// Absent with admission off.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub webhooks: Option<Webhooks>,
    /// Those that are not finished come first.
    pub drains: Vec<Drain>,
    /// The departures that no drain asks for.
    pub departures: Vec<v1::Departure>,
}

/// What the leader's last probe of the webhooks found.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Webhooks {
    /// Why they protect no pod. Absent while they work.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fault: Option<String>,
}

/// The flags that change a plan.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Settings {
    /// The value of `--services`.
    pub services: String,
    /// The value of `--stop-delay`. Empty for a release that had only labelled namespaces.
    pub stop_delay: String,
    /// Whether it has `--gauge`.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub gauge: bool,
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
    /// Whether it has not missed several heartbeats, as it would if the actuator had stopped.
    pub fn is_fresh(&self, now: Timestamp) -> bool {
        now.duration_since(self.time).as_secs() < 4 * HEARTBEAT_SECONDS as i64
    }

    /// Why admission protects no pod, although it is on.
    pub fn fault(&self, now: Timestamp) -> Option<String> {
        let fault = self.webhooks.as_ref()?.fault.clone();
        if self.is_fresh(now) {
            fault
        } else {
            Some(format!("no actuator has been leading since {:.0}", self.time))
        }
    }

    /// Reads the value of [`KEY`].
    pub fn parse(text: &str) -> serde_json::Result<Self> {
        serde_json::from_str(text)
    }
}
