//! Keeps a withdrawn pod unready. Its kubelet would otherwise make it Ready again within 10 s.
//!
//! The hold only ever keeps a False that is there already. When it ends, the kubelet puts the pod back.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};
use sluice_names::HELD_CONDITIONS;
use sluice_plan::shared::is_held;

use super::review::{Decision, Request};

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct Pod {
    metadata: Metadata,
    status: Status,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Metadata {
    labels: BTreeMap<String, String>,
    annotations: BTreeMap<String, String>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Status {
    conditions: Vec<Value>,
}

pub(super) fn review(request: &Request<Pod>, now: Timestamp) -> Decision {
    // The label is the new object's, so that one write can both end the hold and make the pod Ready.
    let Metadata { labels, annotations } = &request.object.metadata;
    let is_false = |condition: &Value| condition["status"] == "False";
    let keep = |r#type| {
        let (_, old) = request.old_object.as_ref()?.condition(r#type).filter(|(_, old)| is_false(old))?;
        let (at, _) = request.object.condition(r#type).filter(|(_, new)| !is_false(new))?;
        Some(json!({"op": "replace", "path": format!("/status/conditions/{at}"), "value": old}))
    };
    let patch: Vec<_> = HELD_CONDITIONS.into_iter().filter_map(keep).collect();
    if !patch.is_empty() && is_held(labels, annotations, now) {
        Decision::Patch(patch)
    } else {
        Decision::Allow
    }
}

impl Pod {
    /// A condition and its place in the list.
    fn condition(&self, r#type: &str) -> Option<(usize, &Value)> {
        self.status.conditions.iter().enumerate().find(|(_, condition)| condition["type"] == r#type)
    }
}
