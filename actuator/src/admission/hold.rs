//! Keeps a withdrawn pod unready. Its kubelet would otherwise make it Ready again within 10 s.
//!
//! The hold only ever keeps a False that is there already. When it ends, the kubelet puts the pod back.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};
use sluice_names as names;
use sluice_plan::shared::HOLD_SECONDS;

use super::review::{Decision, Request};

/// How far this replica's clock may be behind the leader's.
const SKEW_SECONDS: i64 = 10;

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
    let label = request.object.metadata.labels.get(names::HELD_UNREADY);
    match old.zip(new) {
        Some(((_, old), (at, _))) if label.is_some_and(|label| is_held(label, now)) => Decision::Patch(vec![
            json!({"op": "replace", "path": format!("/status/conditions/{at}"), "value": old}),
        ]),
        _ => Decision::Allow,
    }
}

/// Whether this value of the label `sluice.dev/held-unready` still holds its pod.
pub fn is_held(label: &str, now: Timestamp) -> bool {
    let lapse = label.parse::<i64>().unwrap_or(0);
    // A later time than Sluice would have written could keep the pod out of service for good.
    (1..=HOLD_SECONDS + SKEW_SECONDS).contains(&lapse.saturating_sub(now.as_second()))
}

impl Pod {
    /// The Ready condition and its place in the list.
    fn ready(&self) -> Option<(usize, &Value)> {
        self.status.conditions.iter().enumerate().find(|(_, condition)| condition["type"] == "Ready")
    }
}
