//! Takes a pod out of service, and waits for the proxies to hear of it, before the pod is stopped.
//!
//! An unready pod is withdrawn too. An eviction carries no resourceVersion, so it would not fail if the pod
//! had just turned ready.

use std::collections::BTreeMap;

use jiff::SignedDuration;
use sluice_proto::planner::v1::{self, PodPhase, PodStep};

use super::{blocker, clock, eviction, floor::Service, outcome::Outcome, pod::Pod, snapshot::Snapshot};

/// Takes the withdrawal one step on. Returns whether the pod may now be stopped.
///
/// `by_label` says that the pod is released and no longer needed, so that it can lose a label.
pub(super) fn advance(snapshot: &Snapshot, pod: &Pod, by_label: bool, outcome: &mut Outcome) -> bool {
    if !pod.is_member() {
        return true;
    }
    let can_patch = pod.is_withdrawn() || !eviction::is_unpatchable(snapshot, pod);
    if !pod.is_withdrawn() && can_patch && by_label {
        outcome.marks.removed_labels = labels_to_remove(snapshot, pod);
    }
    let removed = &outcome.marks.removed_labels;
    let (following, others): (Vec<_>, Vec<_>) = services(snapshot, pod).partition(|service| {
        let by_annotation = service.published && !service.message.publish_not_ready_addresses;
        can_patch && (by_annotation || removed.keys().any(|key| service.selector.reads(key)))
    });
    let losing = others.iter().filter(|_| pod.is_endpoint());
    outcome.notes.extend(losing.map(|service| blocker::cannot_withdraw(pod, service, can_patch)));
    let Some(delay) = following.iter().map(|service| service.withdraw_delay).max() else { return true };
    let delay = if pod.message.phase() == PodPhase::Pending { SignedDuration::ZERO } else { delay };

    // A patch that failed may be a return to service that is still on its way. A new one makes it conflict.
    let may_return = pod.history.refused_write.is_some() && !eviction::is_unpatchable(snapshot, pod);
    outcome.marks.withdrawn.take_if(|_| may_return);
    let is_withdrawn = outcome.marks.withdrawn.is_some();
    let since = *outcome.marks.withdrawn.get_or_insert(snapshot.now);
    let shown = clock::read(pod.history.withdrawal_shown_time).filter(|_| pod.is_withdrawn());
    let end = match shown {
        Some(shown) => clock::after(shown.max(since), delay),
        None => clock::after(clock::after(since, snapshot.policy.replacement_timeout), delay),
    };
    let services = following.iter().map(|service| service.message.name.clone()).collect();
    outcome.withdrawal = Some(v1::Withdrawal { pod: Some(pod.reference()), services });
    if is_withdrawn && end <= snapshot.now {
        outcome.notes.extend(shown.is_none().then(|| blocker::withdrawal_not_shown(pod)));
        return true;
    }
    outcome.step = PodStep::Withdrawing;
    outcome.blockers.push(blocker::withdrawing(pod, following[0], since, shown.is_some()));
    outcome.recheck_at(end);
    false
}

/// One label for each Service that the annotation does not reach, where there is one that is safe to remove.
pub(super) fn labels_to_remove(snapshot: &Snapshot, pod: &Pod) -> BTreeMap<String, String> {
    let mut labels = BTreeMap::<String, String>::new();
    if !snapshot.policy.withdraw_by_label {
        return labels;
    }
    for service in
        services(snapshot, pod).filter(|it| !it.published && !it.message.publish_not_ready_addresses)
    {
        let free: Vec<_> = (service.selector.required())
            .filter(|(key, _)| !snapshot.selectors.guard_label(pod, key))
            .filter_map(|(key, _)| pod.message.labels.get_key_value(key))
            .collect();
        if !free.iter().any(|(key, _)| labels.contains_key(*key)) {
            labels.extend(free.first().map(|(key, value)| ((*key).clone(), (*value).clone())));
        }
    }
    labels
}

fn services<'s, 'a>(snapshot: &'s Snapshot<'a>, pod: &'s Pod) -> impl Iterator<Item = &'s Service<'a>> {
    pod.services.iter().map(|&service| &snapshot.services[service])
}
