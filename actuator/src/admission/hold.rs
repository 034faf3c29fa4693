//! Keeps a withdrawn pod unready. Its kubelet would otherwise make it Ready again within 10 s.
//!
//! The hold only ever keeps a False that is there already. When it ends, the kubelet puts the pod back.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};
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
    let is_false = |condition: &Value| condition["status"] == "False";
    let old = request.old_object.as_ref().and_then(Pod::ready).filter(|(_, old)| is_false(old));
    let new = request.object.ready().filter(|(_, new)| !is_false(new));
    // The label is the new object's, so that one write can both end the hold and make the pod Ready.
    let Metadata { labels, annotations } = &request.object.metadata;
    match old.zip(new) {
        Some(((_, old), (at, _))) if is_held(labels, annotations, now) => Decision::Patch(vec![
            json!({"op": "replace", "path": format!("/status/conditions/{at}"), "value": old}),
        ]),
        _ => Decision::Allow,
    }
}

impl Pod {
    /// The Ready condition and its place in the list.
    fn ready(&self) -> Option<(usize, &Value)> {
        self.status.conditions.iter().enumerate().find(|(_, condition)| condition["type"] == "Ready")
    }
}
