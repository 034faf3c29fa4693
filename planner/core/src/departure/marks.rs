//! What a departure stores on its pod. The rules say which marks a pod should have, and `patch` follows from that.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use sluice_names as names;
use sluice_proto::planner::v1::{self, termination_write::Action};

use super::requests::Requests;

/// The label by which a ReplicaSet tells its pods from those of its Deployment's other ReplicaSets.
pub const TEMPLATE_HASH: &str = "pod-template-hash";

/// The annotation `sluice.dev/drain-state`, and the marks that are stored beside it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Marks {
    /// When it began to wait for other pods to take its place.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) held_since: Option<Timestamp>,
    /// What its release changed, if it is released.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub release: Option<Release>,
    /// When a release was undone because the replacement could not be created.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) release_failed: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) readiness: Option<Readiness>,
    /// When it was left for its requester's next eviction.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) evicting: Option<Timestamp>,

    // These have annotations or labels of their own, since other programs read or write them.
    #[serde(skip)]
    pub(super) withdrawn: Option<Timestamp>,
    /// The labels that were removed to withdraw it.
    #[serde(skip)]
    pub removed_labels: BTreeMap<String, String>,
    #[serde(skip)]
    pub(super) requests: Option<Requests>,
    /// When admission stops keeping it unready.
    #[serde(skip)]
    pub(super) hold_lapse: Option<Timestamp>,
}

/// What a release changed.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Release {
    /// `kubectl debug --copy-to` copies annotations, and the copy must not join the ReplicaSet.
    pub pod_uid: String,
    /// The value of the label that was removed.
    pub template_hash: String,
    /// The pod's owners before the release.
    pub owners: Vec<v1::OwnerRef>,
    /// Its controller since the release.
    pub deployment: v1::OwnerRef,
}

/// Marks a pod whose Ready condition says nothing about its health, because of Sluice.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Readiness {
    /// It was ready, and Sluice makes it unready.
    Held,
    /// The hold ended at this time, and the kubelet has yet to make it ready again.
    Restoring(Timestamp),
}

impl Marks {
    /// What cannot be read counts as absent, and the next patch removes it.
    pub fn read(pod: &v1::Pod, now: Timestamp) -> Self {
        let annotation = |key| pod.annotations.get(key);
        let mut marks = Self::of_state(annotation(names::DRAIN_STATE));
        marks.release.take_if(|release| {
            release.pod_uid != pod.uid || release.replica_set().is_none_or(|owner| owner.kind != "ReplicaSet")
        });
        // The slices go by the annotation's presence alone.
        marks.withdrawn = annotation(names::WITHDRAWN).map(|text| text.parse().unwrap_or(now));
        marks.removed_labels = annotation(names::REMOVED_LABELS)
            .and_then(|text| serde_json::from_str(text).ok())
            .unwrap_or_default();
        marks.requests = Requests::of(pod);
        marks.hold_lapse = pod
            .labels
            .get(names::HELD_UNREADY)
            .and_then(|text| Timestamp::from_second(text.parse().ok()?).ok());
        marks
    }

    fn of_state(text: Option<&String>) -> Self {
        text.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
    }

    pub(super) fn is_out_of_service(&self) -> bool {
        self.withdrawn.is_some() || self.evicting.is_some()
    }

    /// Whether the leader has done anything about the pod. Admission alone writes only its requesters.
    pub(super) fn has_begun(&self) -> bool {
        self.requests.as_ref().is_some_and(|requests| requests.waits_for.is_some())
            || *self != Self { requests: self.requests.clone(), ..Self::default() }
    }

    /// The values of [`names::POD_MARKS`].
    pub(super) fn annotations(&self) -> [Option<String>; 4] {
        let unless_empty = |json: serde_json::Result<String>| json.ok().filter(|json| json != "{}");
        [
            unless_empty(serde_json::to_string(self)),
            self.withdrawn.map(|time| time.to_string()),
            unless_empty(serde_json::to_string(&self.removed_labels)),
            self.requests.as_ref().map(Requests::to_string),
        ]
    }
}

impl Release {
    /// The controller that the pod goes back to.
    pub fn replica_set(&self) -> Option<&v1::OwnerRef> {
        self.owners.iter().find(|owner| owner.controller())
    }
}

/// Whether the write, if it is carried out, costs its pod's Services an endpoint or lets a caller take one.
pub fn takes_out_of_service(write: &v1::TerminationWrite) -> bool {
    match &write.action {
        Some(Action::Evict(eviction)) => !eviction.dry_run,
        Some(Action::Delete(_) | Action::SetUnready(_)) => true,
        Some(Action::Patch(patch)) => {
            patch.set_annotations.contains_key(names::WITHDRAWN)
                || Marks::of_state(patch.set_annotations.get(names::DRAIN_STATE)).evicting.is_some()
        }
        _ => false,
    }
}
