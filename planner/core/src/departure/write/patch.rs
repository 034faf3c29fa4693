//! The one patch that takes a pod from the marks it has to the marks it should have.

use sluice_names as names;
use sluice_proto::planner::v1;

use crate::departure::facts::{marks::Marks, pod::Pod};

/// The patch and its reason. `None` if the pod has these marks already.
pub(super) fn towards(wanted: &Marks, pod: &Pod) -> Option<(&'static str, v1::Patch)> {
    let mut patch = v1::Patch::default();
    for (key, text) in names::POD_MARKS.into_iter().zip(wanted.annotations()) {
        match text {
            text if text.as_deref() == pod.annotation(key) => {}
            Some(text) => drop(patch.set_annotations.insert(key.into(), text)),
            None => patch.remove_annotations.push(key.into()),
        }
    }
    for key in pod.marks.added.union(&wanted.added) {
        match wanted.added_value(key) {
            value if value == pod.annotation(key) => {}
            Some(value) => drop(patch.set_annotations.insert(key.clone(), value.into())),
            None => patch.remove_annotations.push(key.clone()),
        }
    }
    if wanted.measure.is_none() && pod.annotation(names::MEASURE).is_some() {
        patch.remove_annotations.push(names::MEASURE.into());
    }
    // The value is constant, since Cilium makes a new identity for each value of a label.
    match (pod.message.labels.get(names::HELD_UNREADY), wanted.held) {
        (Some(_), false) => patch.remove_labels.push(names::HELD_UNREADY.into()),
        (value, true) if value.is_none_or(|it| it != "true") => {
            patch.set_labels.insert(names::HELD_UNREADY.into(), "true".into());
        }
        _ => {}
    }
    if patch == v1::Patch::default() {
        return None;
    }

    // A label that somebody has set again since its removal keeps their value.
    let has_label = |key: &str| pod.message.labels.contains_key(key);
    patch.remove_labels.extend(wanted.removed_labels.keys().filter(|key| has_label(key)).cloned());
    let returned = (pod.marks.removed_labels.iter())
        .filter(|(key, _)| !wanted.removed_labels.contains_key(*key) && !has_label(key));
    patch.set_labels.extend(returned.map(|(key, value)| (key.clone(), value.clone())));

    let reason = match (&pod.marks.release, &wanted.release) {
        (None, Some(release)) => {
            patch.remove_labels.push(release.key().into());
            patch.owners = Some(with_controller(pod, Some(&release.deployment)));
            "Release"
        }
        (Some(release), None) if pod.home.is_some() => {
            if !has_label(release.key()) {
                patch.set_labels.insert(release.key().into(), release.template_hash.clone());
            }
            patch.owners = Some(with_controller(pod, release.replica_set()));
            "UndoRelease"
        }
        _ => reason(&pod.marks, wanted),
    };
    Some((reason, patch))
}

fn reason(old: &Marks, new: &Marks) -> &'static str {
    match (old.is_out_of_service(), new.is_out_of_service()) {
        _ if old.evicting.is_none() && new.evicting.is_some() => "AwaitEviction",
        (false, true) => "Withdraw",
        (true, false) => "UndoWithdrawal",
        _ if new.is_spare() && !old.is_spare() => "LowerDeletionCost",
        _ => "RecordWait",
    }
}

/// Owners that are not the controller stay, whoever added them and when.
fn with_controller(pod: &Pod, controller: Option<&v1::OwnerRef>) -> v1::OwnerList {
    let others = pod.lifecycle.owners.iter().filter(|owner| !owner.controller());
    let others = others.filter(|other| controller.is_none_or(|it| it.uid != other.uid));
    v1::OwnerList { items: controller.into_iter().chain(others).cloned().collect() }
}
