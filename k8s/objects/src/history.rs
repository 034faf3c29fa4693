//! The recent outcomes, which the leading actuator keeps in a ConfigMap in its own namespace.

use std::{collections::BTreeMap, fmt};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// The ConfigMap's name.
pub const NAME: &str = "sluice-history";
/// The key in its `data` that holds a [`History`] as JSON.
pub const KEY: &str = "history.json";

/// Every outcome as a count, and recent ones in full.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct History {
    /// When the counting began.
    pub since: Timestamp,
    pub totals: BTreeMap<Outcome, u64>,
    /// The latest resourceVersion at which a recorded pod stopped. The next leader goes on from there.
    pub pod_version: String,
    /// The oldest come first.
    pub records: Vec<Record>,
}

/// How one pod's stop or departure ended.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Record {
    pub time: Timestamp,
    pub namespace: String,
    pub pod: String,
    pub node: String,
    /// What made it stop: `Eviction`, `Preemption`, `Rollout`, `Delete` or `Exit`.
    pub cause: String,
    /// Who asked to evict it, where Sluice knows.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub requesters: Vec<String>,
    pub outcome: Outcome,
    /// What protected it, or the waiver.
    pub reason: String,
    /// A sentence that goes on from the pod's name.
    pub detail: String,
    /// Its Deployment, or else its controller, as `Kind/name`.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub workload: String,
    /// What a gauge saw. Absent if its node has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub evidence: Option<Evidence>,
}

/// What a gauge saw of a pod that has stopped.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Evidence {
    /// Whether it could be read at all.
    pub observed: bool,
    /// For how long its traffic went on once it was out of service. Absent if that never stopped.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub quiet_after_seconds: Option<u64>,
    /// The requests that had no answer when it exited. Absent if the counters cannot tell.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cut_requests: Option<u32>,
}

impl fmt::Display for Evidence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.observed, self.quiet_after_seconds) {
            (false, _) => return f.write_str("unobserved"),
            (true, Some(seconds)) => write!(f, "quiet after {seconds}s")?,
            (true, None) => f.write_str("still busy at its end")?,
        }
        match self.cut_requests {
            None => f.write_str(", cuts unknown"),
            Some(0) => Ok(()),
            Some(count) => write!(f, ", {count} request(s) cut"),
        }
    }
}

/// Whether a pod's requests were kept from harm.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    Protected,
    #[default]
    Unprotected,
    /// Its departure was undone.
    Returned,
    /// It exited with requests under way.
    Cut,
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl History {
    /// Reads the value of [`KEY`].
    pub fn parse(text: &str) -> serde_json::Result<Self> {
        serde_json::from_str(text)
    }
}
