//! What a departure stores on its pod. Only `change` alters these marks.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use sluice_names::{self as names, TEMPLATE_HASH, is_template_hash};
use sluice_proto::planner::v1;

use super::requests::Requests;
use crate::view::{clock, pod::controller};

/// The kinds that control ReplicaSets. Nothing but a release makes one of them a pod's controller.
const ABOVE_REPLICA_SETS: [&str; 2] = ["Deployment", "Rollout"];
/// The longest withdraw delay, and an hour for the slices and the eviction.
pub(crate) const LONGEST_HOLD: SignedDuration = SignedDuration::from_hours(25);

/// The annotation `sluice.dev/drain-state`, and the marks that are stored beside it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Marks {
    /// When it began to wait for other pods to take its place.
    #[serde(rename = "heldSince", skip_serializing_if = "Option::is_none")]
    pub(crate) waiting_since: Option<Timestamp>,
    /// What its release changed, if it is released.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub release: Option<Release>,
    /// When a release was undone because the replacement could not be created.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) release_failed: Option<Timestamp>,
    /// When it went back to a ReplicaSet that has a pod too many with it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) given_back: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) readiness: Option<Readiness>,
    /// When admission stops keeping it unready, whatever has become of the leader.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) hold_until: Option<Timestamp>,
    /// When it was left for its caller's next eviction.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) evicting: Option<Timestamp>,
    /// The waivers that it had then, for whichever replica reviews that eviction.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) waivers: Vec<v1::Waiver>,
    /// Those of [`names::ADDED_ANNOTATIONS`] that it has from Sluice, and not from its owner.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub added: BTreeSet<String>,

    // These have annotations or labels of their own, since other programs read or write them.
    #[serde(skip)]
    pub(crate) withdrawn: Option<Timestamp>,
    /// The labels that were removed to withdraw it.
    #[serde(skip)]
    pub removed_labels: BTreeMap<String, String>,
    #[serde(skip)]
    pub(crate) requests: Option<Requests>,
    /// Whether it has the label by which admission keeps it unready.
    #[serde(skip)]
    pub(crate) held: bool,
    /// When a user asked for a measurement on it. Sluice only ever removes this one.
    #[serde(skip)]
    pub(crate) measure: Option<Timestamp>,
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
    /// Whether only its caller may evict it. If that gives up, the pod goes back even once it is replaced.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub left_to_caller: bool,
}

/// Marks a pod whose Ready condition says nothing about its health, because of Sluice.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Readiness {
    /// It was ready, and Sluice makes it unready.
    Held,
    /// The hold ended at this time, and the kubelet has yet to make it ready again.
    Restoring(Timestamp),
}

impl Marks {
    /// What cannot be read counts as absent, and the next patch removes it. Whoever may patch the pod can write
    /// any of this, so only [`Self::vet`] makes it fit to act on.
    pub fn read(pod: &v1::Pod, now: Timestamp) -> Self {
        let annotation = |key: &str| pod.annotations.get(key);
        let mut marks = Self::of_state(annotation(names::DRAIN_STATE));
        // The slices go by the annotation's presence alone.
        marks.withdrawn = annotation(names::WITHDRAWN).map(|text| text.parse().unwrap_or(now));
        marks.removed_labels = annotation(names::REMOVED_LABELS)
            .and_then(|text| serde_json::from_str(text).ok())
            .unwrap_or_default();
        marks.requests = Requests::of(pod);
        marks.measure = annotation(names::MEASURE).and_then(|text| text.trim().parse().ok());
        marks.held = pod.labels.contains_key(names::HELD_UNREADY);
        // Some operators remove annotations that they do not know, and leave the label.
        if marks.held && annotation(names::DRAIN_STATE).is_none() {
            marks.readiness = Some(Readiness::Held);
        }
        // Format 2 released pods for callers without asking whether Sluice could have promised their evictions.
        if let Some(release) = &mut marks.release {
            release.left_to_caller |= marks.requests.as_ref().is_some_and(Requests::is_of_format_2);
        }
        marks.added.retain(|key| {
            let value = annotation(key).map(String::as_str);
            value.is_some_and(|value| names::ADDED_ANNOTATIONS.contains(&(key, value)))
        });
        // The next patch stores the present in place of a time in the future, so that its wait can end.
        let Self { waiting_since, release_failed, given_back, withdrawn, evicting, .. } = &mut marks;
        let times = [waiting_since, release_failed, given_back, withdrawn, evicting];
        times.into_iter().flatten().filter(|time| !clock::has_come(**time, now)).for_each(|time| *time = now);
        marks
    }

    /// Drops what no release of this pod can have recorded, and restores the record of a release that has lost it.
    /// Returns the ReplicaSet that the pod may go back to. Without one, no label and no owner is put back.
    ///
    /// `workload` finds one by its UID, and `sets_of` the ReplicaSets of the controller with a UID.
    pub fn vet<'a>(
        &mut self,
        pod: &v1::Pod,
        workload: impl Fn(&str) -> Option<&'a v1::Workload>,
        sets_of: impl FnOnce(&str) -> Vec<&'a v1::Workload>,
    ) -> Option<&'a v1::Workload> {
        let controller = controller(pod);
        self.release.take_if(|release| release.pod_uid != pod.uid);
        if let Some(above) = controller.filter(|it| self.release.is_none() && is_above_replica_sets(it)) {
            self.release = sets_of(&above.uid).into_iter().find_map(|set| Release::of_unmarked(pod, set));
        }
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

    pub(super) fn of_state(text: Option<&String>) -> Self {
        text.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
    }

    pub(crate) fn is_out_of_service(&self) -> bool {
        self.withdrawn.is_some() || self.evicting.is_some()
    }

    /// Whether it has the lowest deletion cost from Sluice, since a sibling goes back to their ReplicaSet.
    pub(crate) fn is_spare(&self) -> bool {
        self.added_value(names::DELETION_COST) == Some(names::LOWEST_COST)
    }

    /// The value of an annotation that it has from Sluice.
    pub(crate) fn added_value(&self, key: &str) -> Option<&'static str> {
        self.added.contains(key).then_some(match key {
            names::DELETION_COST if self.given_back.is_some() => names::HIGHEST_COST,
            names::DELETION_COST => names::LOWEST_COST,
            _ => "true",
        })
    }

    /// The values of [`names::POD_MARKS`].
    pub(crate) fn annotations(&self) -> [Option<String>; 4] {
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
    /// The record of a pod's release from a ReplicaSet, where the set has a controller to hand the pod to, and a
    /// label that only tells it from its like.
    pub(crate) fn of(pod: &v1::Pod, set: &v1::Workload) -> Option<Self> {
        let above = set.controller.as_ref()?;
        let (label, api_version) = match above.kind.as_str() {
            "Deployment" => (None, "apps/v1".into()),
            _ => {
                let key = set.selector.as_ref()?.match_labels.keys().find(|key| is_template_hash(key))?;
                (Some(key.clone()), above.api_version.clone())
            }
        };
        let key = label.as_deref().unwrap_or(TEMPLATE_HASH);
        Some(Self {
            pod_uid: pod.uid.clone(),
            template_hash: pod.labels.get(key).or(set.template_labels.get(key))?.clone(),
            label,
            owners: pod.lifecycle.as_ref()?.owners.clone(),
            // Blocking the owner's deletion takes a right to its finalizers on some clusters.
            deployment: v1::OwnerRef { api_version, block_owner_deletion: None, ..above.clone() },
            left_to_caller: true,
        })
    }

    /// Recognises a released pod whose annotations are gone, by its controller and by the name that the set gave it.
    fn of_unmarked(pod: &v1::Pod, set: &v1::Workload) -> Option<Self> {
        let owner = v1::OwnerRef {
            api_version: "apps/v1".into(),
            kind: set.kind.clone(),
            name: set.name.clone(),
            uid: set.uid.clone(),
            controller: Some(true),
            block_owner_deletion: None,
        };
        Some(Self { owners: vec![owner], ..Self::of(pod, set)? })
            .filter(|release| is_named_by(set, pod) && !pod.labels.contains_key(release.key()))
    }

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
            && (controller.is_some() || is_named_by(set, pod))
            && is_template_hash(self.key())
            && gives_label(set, self.key(), &self.template_hash)
    }
}

/// Whether the ReplicaSet's pods are born with this label, as far as its caller has said.
pub(crate) fn gives_label(set: &v1::Workload, key: &str, value: &str) -> bool {
    set.template_labels.is_empty() || set.template_labels.get(key).is_some_and(|it| it == value)
}

/// The API server cuts a `generateName` to 58 characters.
fn is_named_by(set: &v1::Workload, pod: &v1::Pod) -> bool {
    let prefix = format!("{}-", set.name);
    pod.name.starts_with(&prefix[..prefix.floor_char_boundary(58)])
}

fn is_above_replica_sets(owner: &v1::OwnerRef) -> bool {
    ABOVE_REPLICA_SETS.contains(&owner.kind.as_str())
}

/// Whether anything on the pod may be left from a departure.
pub fn is_marked(pod: &v1::Pod) -> bool {
    has_marks(pod) || controller(pod).is_some_and(is_above_replica_sets)
}

/// Whether a review has let the pod's eviction through, and that is all. Such a pod needs a plan only if it is still
/// there after [`LANDING`](super::requests::LANDING).
pub fn is_only_let_through(pod: &v1::Pod) -> bool {
    let is_other_mark = |key: &&str| *key != names::REQUESTERS && pod.annotations.contains_key(*key);
    !names::POD_MARKS.iter().chain([&names::MEASURE]).any(is_other_mark)
        && !pod.labels.contains_key(names::HELD_UNREADY)
        && !controller(pod).is_some_and(is_above_replica_sets)
        && Requests::of(pod).is_some_and(|it| it.requesters.is_empty() && it.promised.is_none())
}

pub(crate) fn has_marks(pod: &v1::Pod) -> bool {
    names::POD_MARKS.iter().chain([&names::MEASURE]).any(|key| pod.annotations.contains_key(*key))
        || pod.labels.contains_key(names::HELD_UNREADY)
}

/// Whether admission is to keep a pod with this metadata unready.
pub fn is_held(
    labels: &BTreeMap<String, String>,
    annotations: &BTreeMap<String, String>,
    now: Timestamp,
) -> bool {
    let end = Marks::of_state(annotations.get(names::DRAIN_STATE)).hold_until;
    // A later end than Sluice would have written could keep the pod out of service for good.
    labels.contains_key(names::HELD_UNREADY)
        && end.is_some_and(|end| now < end && end <= clock::after(now, LONGEST_HOLD))
}
