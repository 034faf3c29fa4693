//! How a pod can be taken out of each of its Services before it stops. The first rung that applies is used.
//!
//! An unready pod is withdrawn too. An eviction carries no resourceVersion, so it would not fail if the pod
//! had just turned ready.

use std::collections::BTreeMap;

use jiff::SignedDuration;
use sluice_proto::planner::v1::Turn;

use super::{answer::Answer, case::Case, ledger::Ledger, marks::gives_label, service::Service};

/// A refusal of a status write is nearly always RBAC's, and other callers' evictions cannot wait for long.
const REFUSALS_TO_GIVE_UP: u32 = 3;

/// How the pod is withdrawn. With no Services, there is nothing to do before its eviction.
#[derive(Default)]
pub(super) struct Way<'a> {
    /// The Services whose slices must show the withdrawal.
    pub services: Vec<&'a Service<'a>>,
    pub delay: SignedDuration,
    pub removed_labels: BTreeMap<String, String>,
    /// Whether the pod is made unready and held so.
    pub unready: bool,
    /// The Services that go on sending it requests until it stops.
    pub unprotected: Vec<(&'a Service<'a>, NoRung)>,
}

/// Why no rung applies to a Service. The most pressing comes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum NoRung {
    PatchesRefused,
    StatusRefused,
    AdmissionOff,
    LeftAlone,
    LastPod,
    PublishesUnready,
}

/// `by_label` says that the pod is released and no longer needed, so that it can lose a label.
pub(super) fn way<'a>(case: &Case<'a>, ledger: &Ledger<'a>, by_label: bool) -> Way<'a> {
    let (snapshot, pod) = (case.snapshot, case.pod);
    if is_the_last(case, ledger) {
        // To withdraw it would only start the outage sooner.
        let why = |it: &Service| match it.message.publish_not_ready_addresses {
            true => NoRung::PublishesUnready,
            false => NoRung::LastPod,
        };
        let unprotected =
            pod.services.iter().map(|&it| &snapshot.services[it]).map(|it| (it, why(it))).collect();
        return Way { unprotected, ..Way::default() };
    }
    let can_patch = pod.marks.withdrawn.is_some() || !pod.is_unpatchable(snapshot.policy);
    let removed_labels = match pod.marks.withdrawn {
        None if can_patch && by_label && pod.home.is_some() => labels_to_remove(case),
        _ => pod.marks.removed_labels.clone(),
    };
    let mut way = Way { removed_labels, ..Way::default() };
    let loses_a_label = |service: &Service| way.removed_labels.keys().any(|key| service.selector.reads(key));

    let mut left = Vec::new();
    for &number in &pod.services {
        let service = &snapshot.services[number];
        match () {
            () if service.message.publish_not_ready_addresses && !loses_a_label(service) => {
                way.unprotected.push((service, NoRung::PublishesUnready))
            }
            () if can_patch && service.published => way.services.push(service),
            () if sleeps_through(case, service) => {}
            () if !can_patch => way.unprotected.push((service, NoRung::PatchesRefused)),
            () if loses_a_label(service) => way.services.push(service),
            () => left.push(number),
        }
    }
    let services = left.iter().map(|&number| &snapshot.services[number]);
    match can_make_unready(case, ledger, &left) {
        Ok(()) => {
            way.unready = !left.is_empty();
            way.services.extend(services);
        }
        Err(why) => way.unprotected.extend(services.map(|service| (service, why))),
    }
    let longest = way.services.iter().map(|service| service.withdraw_delay).max();
    way.delay = longest.filter(|_| !pod.is_pending()).unwrap_or_default();
    way
}

/// Whether the pod serves, and is the only ready endpoint of each of its Services.
fn is_the_last(case: &Case, ledger: &Ledger) -> bool {
    let pod = case.pod;
    let has_no_other = |&service: &usize| ledger.floors.others(service, pod) == 0;
    pod.is_endpoint() && pod.marks.withdrawn.is_none() && pod.endpoint_of.iter().all(has_no_other)
}

/// Whether the pod goes on serving, after its eviction has withdrawn it, for as long as the Service needs.
pub(super) fn sleeps_through(case: &Case, service: &Service) -> bool {
    let seconds = case.pod.lifecycle.stop_delay_seconds.min(case.requested_grace().unwrap_or(i64::MAX));
    case.ask.turn != Turn::Withdraw
        && seconds > 0
        && SignedDuration::from_secs(seconds) >= service.withdraw_delay
}

fn can_make_unready<'a>(case: &Case<'a>, ledger: &Ledger<'a>, services: &[usize]) -> Result<(), NoRung> {
    let (snapshot, pod) = (case.snapshot, case.pod);
    let refused = (pod.history.unready_write.as_ref())
        .is_some_and(|answer| Answer::of(answer).is_refusal() && answer.refusals >= REFUSALS_TO_GIVE_UP);
    let others_remain = || {
        services.iter().all(|&service| ledger.floors.others(service, pod) > 0)
            && ledger.budgets.would_let_go_unready(pod)
    };
    match () {
        () if !snapshot.policy.admission => Err(NoRung::AdmissionOff),
        () if !snapshot.admits(pod) => Err(NoRung::LeftAlone),
        () if refused => Err(NoRung::StatusRefused),
        // Once the pod is held, the floor and the budget say whether it must come back.
        () if pod.marks.hold_lapse.is_some() || others_remain() => Ok(()),
        () => Err(NoRung::LastPod),
    }
}

/// One label for each Service that no earlier rung covers, where there is one that is safe to remove.
pub(super) fn labels_to_remove(case: &Case) -> BTreeMap<String, String> {
    let (snapshot, pod) = (case.snapshot, case.pod);
    let mut labels = BTreeMap::<String, String>::new();
    if !snapshot.policy.withdraw_by_label {
        return labels;
    }
    // A label that other Services select on takes the pod out of those too, so it is the last choice.
    let mut readers = BTreeMap::<&str, usize>::new();
    for (key, _) in snapshot.services_of(pod).flat_map(|service| service.selector.required()) {
        *readers.entry(key).or_default() += 1;
    }
    let set = pod.home.or_else(|| snapshot.workload(pod.controller()?));
    let needs_one =
        |it: &&Service| !it.published && !it.message.publish_not_ready_addresses && !sleeps_through(case, it);
    for service in snapshot.services_of(pod).filter(needs_one) {
        let free: Vec<_> = (service.selector.required())
            .filter(|(key, _)| !pod.pinned.contains(key))
            .filter_map(|(key, _)| pod.message.labels.get_key_value(key))
            // Only the ReplicaSet's word will later prove that the pod had the label.
            .filter(|(key, value)| set.is_none_or(|set| gives_label(set, key, value)))
            .collect();
        if !free.iter().any(|(key, _)| labels.contains_key(*key)) {
            let least_read = free.into_iter().min_by_key(|(key, _)| readers.get(key.as_str()));
            labels.extend(least_read.map(|(key, value)| (key.clone(), value.clone())));
        }
    }
    labels
}
