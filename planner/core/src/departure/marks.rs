//! What a departure stores on its pod. The rules say which marks a pod should have, and `patch` follows from that.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use sluice_names as names;
use sluice_proto::planner::v1::{self, termination_write::Action};

use super::requests::Requests;
use crate::view::clock;

/// The label by which a ReplicaSet tells its pods from those of its Deployment's other ReplicaSets.
pub const TEMPLATE_HASH: &str = "pod-template-hash";

/// Whether a release may remove this label. Other controllers of ReplicaSets name theirs after a Deployment's.
pub fn is_template_hash(key: &str) -> bool {
    key.ends_with("-hash")
}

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
    /// The label that was removed, where it is not [`TEMPLATE_HASH`].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub label: Option<String>,
    /// The value of that label.
    pub template_hash: String,
    /// The pod's owners before the release.
    pub owners: Vec<v1::OwnerRef>,
    /// Its controller since the release, which is its ReplicaSet's.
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
    /// What cannot be read counts as absent, and the next patch removes it. Whoever may patch the pod can write
    /// any of this, so only [`Self::vet`] makes it fit to act on.
    pub fn read(pod: &v1::Pod, now: Timestamp) -> Self {
        let annotation = |key| pod.annotations.get(key);
        let mut marks = Self::of_state(annotation(names::DRAIN_STATE));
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
        let times =
            [&mut marks.held_since, &mut marks.release_failed, &mut marks.withdrawn, &mut marks.evicting];
        times.into_iter().flatten().filter(|time| !clock::has_come(**time, now)).for_each(|time| *time = now);
        marks
    }

    /// Drops what no release of this pod can have recorded. Returns the ReplicaSet that the pod may go back
    /// to. Without one, no label and no owner is put back.
    pub fn vet<'a>(
        &mut self,
        pod: &v1::Pod,
        workload: impl Fn(&str) -> Option<&'a v1::Workload>,
    ) -> Option<&'a v1::Workload> {
        let controller = pod.lifecycle.iter().flat_map(|it| &it.owners).find(|owner| owner.controller());
        self.release.take_if(|release| release.pod_uid != pod.uid);
        let home = self.release.as_ref().and_then(|release| {
            workload(&release.replica_set()?.uid).filter(|set| release.is_from(set, pod, controller))
        });
        // A Deployment may have pruned the ReplicaSet by now. Nothing but a release makes it a pod's controller.
        self.release.take_if(|release| {
            home.is_none()
                && !controller.is_some_and(|it| it.kind == "Deployment" && it.uid == release.deployment.uid)
        });
        self.removed_labels.retain(|key, value| home.is_some_and(|set| gives_label(set, key, value)));
        home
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

    /// The label that was removed.
    pub fn key(&self) -> &str {
        self.label.as_deref().unwrap_or(TEMPLATE_HASH)
    }

    /// Whether releasing the pod from this ReplicaSet would have left it as it is, with this record.
    fn is_from(&self, set: &v1::Workload, pod: &v1::Pod, controller: Option<&v1::OwnerRef>) -> bool {
        let is_named = self.replica_set().is_some_and(|owner| {
            (owner.kind.as_str(), &owner.name) == ("ReplicaSet", &set.name)
                && ["", "apps/v1"].contains(&&*owner.api_version)
        });
        // Deleting the Deployment with `--cascade=orphan` takes it from the pod and from the set, in either order.
        let is_above = |owner: Option<&v1::OwnerRef>| owner.is_none_or(|it| it.uid == self.deployment.uid);
        is_named
            && (set.kind.as_str(), &set.namespace) == ("ReplicaSet", &pod.namespace)
            && (is_above(controller) || controller.is_some_and(|it| it.uid == set.uid))
            && is_above(set.controller.as_ref())
            && (controller.is_some() || pod.name.starts_with(&set.name[..set.name.floor_char_boundary(58)]))
            && is_template_hash(self.key())
            && gives_label(set, self.key(), &self.template_hash)
    }
}

/// Whether the ReplicaSet's pods are born with this label, as far as its caller has said.
pub(super) fn gives_label(set: &v1::Workload, key: &str, value: &str) -> bool {
    set.template_labels.is_empty() || set.template_labels.get(key).is_some_and(|it| it == value)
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
