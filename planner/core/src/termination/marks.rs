//! What a drain stores on a pod. The rules say which marks a pod should have; the patch follows from that.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use sluice_names as names;
use sluice_proto::planner::v1;

use super::pod::Pod;

/// The label by which a ReplicaSet tells its pods from those of its Deployment's other ReplicaSets.
pub(super) const TEMPLATE_HASH: &str = "pod-template-hash";

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Marks {
    /// When it began to wait for other pods to take its place.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub held_since: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub release: Option<Release>,
    /// When a release was undone because the replacement could not be created.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub release_failed: Option<Timestamp>,
    // These two have annotations of their own, since callers read them.
    #[serde(skip)]
    pub withdrawn: Option<Timestamp>,
    #[serde(skip)]
    pub removed_labels: BTreeMap<String, String>,
}

/// What a release changed.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Release {
    /// `kubectl debug --copy-to` copies annotations, and the copy must not join the ReplicaSet.
    pub pod_uid: String,
    pub template_hash: String,
    pub owners: Vec<v1::OwnerRef>,
    pub deployment: v1::OwnerRef,
}

impl Marks {
    /// What cannot be read counts as absent, and the next patch removes it.
    pub(super) fn read(pod: &v1::Pod, now: Timestamp) -> Self {
        let [state, withdrawn, removed_labels] = names::POD_MARKS.map(|key| pod.annotations.get(key));
        let mut marks: Self = state.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default();
        marks.release.take_if(|release| release.pod_uid != pod.uid);
        // The slices go by the annotation's presence alone.
        marks.withdrawn = withdrawn.map(|text| text.parse().unwrap_or(now));
        marks.removed_labels =
            removed_labels.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default();
        marks
    }

    pub(super) fn put_back_in_service(&mut self) {
        self.withdrawn = None;
        self.removed_labels.clear();
    }

    /// The one patch that gives the pod these marks, and its reason. `None` if the pod has them.
    pub(super) fn patch(&self, pod: &Pod) -> Option<(&'static str, v1::Patch)> {
        let mut patch = v1::Patch::default();
        for (key, wanted) in names::POD_MARKS.into_iter().zip(self.annotations()) {
            match wanted {
                wanted if wanted.as_deref() == pod.annotation(key) => {}
                Some(text) => drop(patch.set_annotations.insert(key.into(), text)),
                None => patch.remove_annotations.push(key.into()),
            }
        }
        if patch == v1::Patch::default() {
            return None;
        }

        let has_label = |key: &String| pod.message.labels.contains_key(key);
        patch.remove_labels.extend(self.removed_labels.keys().filter(|key| has_label(key)).cloned());
        let returned = (pod.marks.removed_labels.iter())
            .filter(|(key, _)| !self.removed_labels.contains_key(*key) && !has_label(key));
        patch.set_labels.extend(returned.map(|(key, value)| (key.clone(), value.clone())));

        // Owners that are not the controller stay, whoever added them and when.
        let with_controller = |controller: Option<&v1::OwnerRef>| {
            let others = pod.lifecycle.owners.iter().filter(|owner| !owner.controller());
            let others = others.filter(|other| controller.is_none_or(|it| it.uid != other.uid));
            Some(v1::OwnerList { items: controller.into_iter().chain(others).cloned().collect() })
        };
        let reason = match (&pod.marks.release, &self.release) {
            (None, Some(release)) => {
                patch.remove_labels.push(TEMPLATE_HASH.into());
                patch.owners = with_controller(Some(&release.deployment));
                "Release"
            }
            (Some(release), None) => {
                if !pod.message.labels.contains_key(TEMPLATE_HASH) {
                    patch.set_labels.insert(TEMPLATE_HASH.into(), release.template_hash.clone());
                }
                patch.owners = with_controller(release.replica_set());
                "UndoRelease"
            }
            _ => match (pod.is_withdrawn(), self.withdrawn.is_some()) {
                (false, true) => "Withdraw",
                (true, false) => "UndoWithdrawal",
                _ => "RecordWait",
            },
        };
        Some((reason, patch))
    }

    /// The values of [`names::POD_MARKS`].
    fn annotations(&self) -> [Option<String>; 3] {
        let unless_empty = |json: serde_json::Result<String>| json.ok().filter(|json| json != "{}");
        [
            unless_empty(serde_json::to_string(self)),
            self.withdrawn.map(|time| time.to_string()),
            unless_empty(serde_json::to_string(&self.removed_labels)),
        ]
    }
}

impl Release {
    pub(super) fn replica_set(&self) -> Option<&v1::OwnerRef> {
        self.owners.iter().find(|owner| owner.controller())
    }
}
