//! How a pod can be taken out of each of its Services before it stops. The first method that applies is used.
//!
//! An unready pod is withdrawn too. A caller's eviction names no resourceVersion, so it would not fail if the pod
//! had just turned ready.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use sluice_names as names;
use sluice_proto::planner::v1::{self, Turn, Waiver};

use crate::{
    departure::{
        case::Case,
        facts::{answer::Answer, marks::gives_label, node, service::Service},
        ledger::Ledger,
        request::{Asker, Exit, Request},
    },
    route::Withdrawal,
    stop_delay::LONGEST_SLEEP_SECONDS,
    traffic::span,
    view::clock,
};

/// A refusal of a status write is nearly always RBAC's, and other callers' evictions cannot wait for long.
const REFUSALS_TO_GIVE_UP: u32 = 3;

/// Each Service of the pod is in `services` or in `unprotected`, unless the pod's stop delay covers it or it
/// sends the pod no requests.
#[derive(Default)]
pub(crate) struct Method<'a> {
    /// The Services whose slices must show the withdrawal.
    pub services: Vec<&'a Service<'a>>,
    pub delay: SignedDuration,
    /// How much longer than that the pod may wait for its traffic to stop. `None` on a node with no gauge.
    pub quiet_timeout: Option<SignedDuration>,
    pub removed_labels: BTreeMap<String, String>,
    /// Whether the pod is made unready and held so.
    pub holds: bool,
    /// The budget whose status must catch up before that, and until when it is waited for.
    pub awaits_status: Option<(&'a v1::Budget, Timestamp)>,
    /// Whether it is the last only if other pods leave service, which they have not been seen to do.
    pub may_not_be_last: bool,
    /// The Services that may lose requests.
    pub unprotected: Vec<(&'a Service<'a>, Waiver)>,
}

pub(crate) fn of<'a>(case: &Case<'a>, request: &Request, ledger: &Ledger<'a>) -> Method<'a> {
    let (snapshot, pod) = (case.snapshot, case.pod);
    let is_last_of = |number: &usize| pod.is_endpoint() && ledger.floors.others(*number, pod) == 0;
    // To withdraw the only ready endpoint of each of its Services would only start the outage sooner.
    let is_last_of_all =
        pod.is_endpoint() && pod.marks.withdrawn.is_none() && pod.endpoint_of.iter().all(is_last_of);
    let can_patch = pod.marks.withdrawn.is_some() || !pod.is_unpatchable(snapshot.policy);
    // Only a released pod that is no longer needed can lose a label.
    let is_spare = request.exit == Exit::HandBack || case.replacement.is_ready() || case.replacement.outdated;
    let removed_labels = match pod.marks.withdrawn {
        None if can_patch && is_spare && pod.home.is_some() && !is_last_of_all => labels_to_remove(case),
        _ => pod.marks.removed_labels.clone(),
    };
    // Pods that stop with their machine would wait for each other.
    let may_not_be_last =
        is_last_of_all && request.exit != Exit::Remain && ledger.floors.may_have_others(pod);
    let mut method = Method { removed_labels, may_not_be_last, ..Method::default() };
    let loses_a_label =
        |service: &Service| method.removed_labels.keys().any(|key| service.selector.reads(key));

    // A caller need not wait for a withdrawal that its eviction does as well.
    let prefers_stop_delay = request.exit == Exit::ByCaller;
    let can_annotate = can_patch && !would_harm(case, Withdrawal::Annotation);

    let (mut left, mut to_watch) = (Vec::new(), Vec::new());
    for &number in &pod.services {
        let service = &snapshot.services[number];
        match () {
            () if !service.routes_to(pod.message).carry_requests() => {}
            () if service.message.publish_not_ready_addresses && !loses_a_label(service) => {
                method.unprotected.push((service, Waiver::PublishesUnready))
            }
            () if is_last_of_all => method.unprotected.push((service, Waiver::LastEndpoint)),
            () if can_annotate
                && heeds(case, service, Withdrawal::Annotation)
                && !(sleeps_through(case, service)
                    && prefers_stop_delay
                    && !is_watched(case, request, service)) =>
            {
                method.services.push(service)
            }
            () if sleeps_through(case, service) => {
                to_watch.extend(is_watched(case, request, service).then_some(number))
            }
            () if !can_patch => method.unprotected.push((service, Waiver::PatchesRefused)),
            () if loses_a_label(service) => method.services.push(service),
            () => left.push(number),
        }
    }
    let harms = would_harm(case, Withdrawal::Hold);
    let unhelped = left.extract_if(.., |&mut number| {
        let service = &snapshot.services[number];
        // Where Sluice neither admits the pod nor publishes the Service, that is the first thing to mend.
        (snapshot.admits(pod) || service.published) && (harms || !heeds(case, service, Withdrawal::Hold))
    });
    method.unprotected.extend(unhelped.map(|it| (&snapshot.services[it], Waiver::NeedsStopDelay)));
    // A Service that has no other pod, as one for each pod of a StatefulSet, does not keep it in those that have. But
    // Sluice itself may need one of kube-system's, such as DNS, to end the hold.
    let may_be_needed = pod.namespace() == names::KUBE_SYSTEM && pod.endpoint_of.iter().any(is_last_of);
    let helps_any = (pod.marks.held || !left.iter().all(is_last_of)) && !may_be_needed;
    let services = left.iter().map(|&number| &snapshot.services[number]);
    match (!left.is_empty()).then(|| can_hold(case, request, ledger, helps_any)) {
        Some(Ok(awaits_status)) => {
            (method.holds, method.awaits_status) = (true, awaits_status);
            method.services.extend(services);
        }
        Some(Err(waiver)) => method.unprotected.extend(services.map(|service| (service, waiver))),
        None => {}
    }
    // The stop delay covers these, so where no hold can be had the pod goes as it would with no gauge.
    to_watch.retain(|number| {
        !harms && !is_last_of(number) && heeds(case, &snapshot.services[*number], Withdrawal::Hold)
    });
    let is_free = pod.marks.held
        || (can_patch && pod.message.ready && ledger.free_holds > 0 && case.now() < request.last_wait);
    if left.is_empty() && !to_watch.is_empty() && is_free {
        method.holds = matches!(can_hold(case, request, ledger, !may_be_needed), Ok(None));
    }
    method
        .services
        .extend(to_watch.iter().filter(|_| method.holds).map(|&number| &snapshot.services[number]));
    let timeouts = method
        .services
        .iter()
        .map(|it| it.quiet_timeout().unwrap_or(SignedDuration::from_secs(pod.grace_seconds())));
    method.quiet_timeout = timeouts.max().filter(|_| snapshot.is_gauged(pod));
    let longest = method.services.iter().map(|service| service.withdraw_delay(pod.message)).max();
    method.delay = longest.filter(|_| !pod.is_pending()).unwrap_or_default();
    method
}

/// Whether the pod is withdrawn and watched although it has a stop delay, since nothing shows that to be long enough.
fn is_watched(case: &Case, request: &Request, service: &Service) -> bool {
    let Case { snapshot, pod, .. } = case;
    let sleep = SignedDuration::from_secs(pod.lifecycle.stop_delay_seconds);
    let is_known = snapshot.measured_delay(service).is_some_and(|it| {
        it.in_vain
            || (it.delay.is_some()
                && span(it.delay).min(SignedDuration::from_secs(LONGEST_SLEEP_SECONDS)) <= sleep)
    });
    // Only a caller that retries can be kept waiting at no cost. A watch that has begun is not ended by its own result.
    let is_due = !is_known && snapshot.node_of(pod).is_some_and(node::is_closed);
    snapshot.is_gauged(pod)
        && (is_due || pod.marks.withdrawn.is_some() || request.asker == Asker::Measurement)
}

/// Whether this takes the pod out of every route of the Service.
fn heeds(case: &Case, service: &Service, withdrawal: Withdrawal) -> bool {
    reaches(service, withdrawal) && service.routes_to(case.pod.message).heed(withdrawal)
}

/// A hold or an annotation is the whole pod's, so each of its Services gets it, whether it needs it or not.
fn would_harm(case: &Case, withdrawal: Withdrawal) -> bool {
    let mut reached = case.snapshot.services_of(case.pod).filter(|it| reaches(it, withdrawal));
    reached.any(|service| service.routes_to(case.pod.message).suffer_from(withdrawal))
}

fn reaches(service: &Service, withdrawal: Withdrawal) -> bool {
    service.published || withdrawal != Withdrawal::Annotation
}

/// Whether the pod goes on serving, after its eviction has withdrawn it, for as long as the Service needs.
fn sleeps_through(case: &Case, service: &Service) -> bool {
    let seconds = case.pod.lifecycle.stop_delay_seconds.min(case.requested_grace().unwrap_or(i64::MAX));
    case.ask.turn != Turn::Withdraw
        && !case.requests.as_ref().is_some_and(|it| it.cuts_stop_delay)
        && seconds > 0
        && SignedDuration::from_secs(seconds) >= service.withdraw_delay(case.pod.message)
}

fn can_hold<'a>(
    case: &Case<'a>,
    request: &Request,
    ledger: &Ledger<'a>,
    helps_any: bool,
) -> Result<Option<(&'a v1::Budget, Timestamp)>, Waiver> {
    let (snapshot, pod) = (case.snapshot, case.pod);
    let is_refused = (pod.history.unready_write.as_ref())
        .is_some_and(|answer| Answer::of(answer).is_refusal() && answer.refusals >= REFUSALS_TO_GIVE_UP);
    match () {
        () if !snapshot.policy.admission => return Err(Waiver::AdmissionOff),
        () if !snapshot.admits(pod) => return Err(Waiver::OptedOut),
        () if snapshot.policy.no_holds => return Err(Waiver::HoldOff),
        () if is_refused => return Err(Waiver::StatusRefused),
        () if !helps_any => return Err(Waiver::LastEndpoint),
        () => {}
    }
    // Once the pod is held, the floor and the budget say whether it must come back. An unready one is charged anyway.
    let is_to_be_made_unready = pod.message.ready && !pod.marks.held && request.ends_in_eviction();
    let Some(charge) = ledger.budgets.would_charge_unready(pod).filter(|_| is_to_be_made_unready) else {
        return Ok(None);
    };
    // The wait for the replacement may have used one patience up.
    let since = pod
        .marks
        .waiting_since
        .unwrap_or(case.now())
        .max(ledger.floors.last_progress(pod).unwrap_or(Timestamp::MIN));
    let until = clock::after(since, snapshot.policy.patience().saturating_mul(2)).min(request.finish_by);
    match charge.will_have_room && case.now() < until {
        true => Ok(Some((charge.budget, until))),
        false => Err(Waiver::BudgetChargesUnready),
    }
}

/// One label for each Service that no earlier method covers, where there is one that is safe to remove.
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
    let set = snapshot.replica_set_of(pod);
    let needs_one = |it: &&Service| {
        heeds(case, it, Withdrawal::Label)
            && !heeds(case, it, Withdrawal::Annotation)
            && !it.message.publish_not_ready_addresses
            && !sleeps_through(case, it)
    };
    let harmed: Vec<_> = snapshot
        .services_of(pod)
        .filter(|it| it.routes_to(pod.message).suffer_from(Withdrawal::Label))
        .collect();
    for service in snapshot.services_of(pod).filter(needs_one) {
        let free: Vec<_> = (service.selector.required())
            .filter(|(key, _)| !pod.pinned.contains(key) && !harmed.iter().any(|it| it.selector.reads(key)))
            .filter_map(|(key, _)| pod.message.labels.get_key_value(key))
            // We restore a label only if the ReplicaSet's template has it, so remove no other.
            .filter(|(key, value)| set.is_none_or(|set| gives_label(set, key, value)))
            .collect();
        if !free.iter().any(|(key, _)| labels.contains_key(*key)) {
            let least_read = free.into_iter().min_by_key(|(key, _)| readers.get(key.as_str()));
            labels.extend(least_read.map(|(key, value)| (key.clone(), value.clone())));
        }
    }
    labels
}
