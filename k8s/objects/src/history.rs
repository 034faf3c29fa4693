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
    /// The resourceVersion at which the last recorded pod stopped. The next leader goes on from there.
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
