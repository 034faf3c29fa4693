//! A pod's write: a call or a `patch` of its marks, with what it does and what it rests on. `order` has a whole plan's.

pub(super) mod order;
mod patch;

use std::collections::BTreeMap;

use sluice_names as names;
use sluice_proto::planner::v1::{self, Waiver, assumption::Fact, termination_write::Action};

use super::{
    case::Case,
    decision::Call,
    facts::{effect, marks::Marks, workloads::wants_no_pods},
    ledger::budgets,
    words::blocker,
};
use crate::view::{clock, wording::reference};

/// `None` if the pod has these marks already.
pub(super) fn patch(case: &Case, wanted: &Marks) -> Option<v1::TerminationWrite> {
    let (reason, patch) = patch::towards(wanted, case.pod).filter(|_| !case.pod.is_terminating())?;
    Some(to_pod(case, reason, Action::Patch(patch)))
}

pub(super) fn call(case: &Case, call: &Call) -> Option<v1::TerminationWrite> {
    let (pod, now) = (case.pod, Some(clock::message(case.now())));
    // Grace 0 frees the pod's name while a partitioned kubelet may still be running it.
    let grace_seconds = case.requested_grace().or((pod.grace_seconds() <= 0).then_some(1));
    let evict =
        |dry_run, checks_version| Action::Evict(v1::Eviction { dry_run, grace_seconds, checks_version });
    Some(match *call {
        Call::DryRun => to_pod(case, "Probe", evict(true, false)),
        Call::Evict => {
            let (checks_version, rests_on) = eviction_rests_on(case);
            v1::TerminationWrite { rests_on, ..to_pod(case, "Evict", evict(false, checks_version)) }
        }
        Call::Delete { grace_seconds } => {
            to_pod(case, "Delete", Action::Delete(v1::Deletion { grace_seconds: Some(grace_seconds) }))
        }
        Call::SetUnready => to_pod(case, "SetUnready", Action::SetUnready(v1::Unready { time: now })),
        Call::Reserve { cost } => to_budget(case, "Reserve", now, cost)?,
        Call::Unreserve => to_budget(case, "UndoReservation", None, 0)?,
    })
}

/// If the pod watch has not shown that a sibling serves or lately has, a give-back would have the ReplicaSet delete that
/// one, and a pod would be evicted in service as a last endpoint that it no longer is.
pub(super) fn on_siblings(
    case: &Case,
    write: &v1::TerminationWrite,
    waivers: &[Waiver],
) -> Option<v1::Assumption> {
    let text = |labels: &BTreeMap<_, _>| {
        Vec::from_iter(labels.iter().map(|(key, value)| format!("{key}={value}"))).join(",")
    };
    let siblings = match write.action.as_ref()? {
        Action::Patch(patch) => {
            let set =
                patch.owners.as_ref()?.items.iter().find(|it| it.controller() && it.kind == "ReplicaSet")?;
            v1::Siblings { selector: text(&patch.set_labels), owner_uid: set.uid.clone() }
        }
        Action::Evict(eviction) if !eviction.dry_run && waivers.contains(&Waiver::LastEndpoint) => {
            let service = case.snapshot.services_of(case.pod).next()?.message;
            let selector = match service.selector.is_empty() {
                true => service.annotations.get(names::SELECTOR)?.trim().into(),
                false => text(&service.selector),
            };
            v1::Siblings { selector, owner_uid: String::new() }
        }
        _ => return None,
    };
    Some(v1::Assumption { fact: Some(Fact::ServeAsKnown(siblings)) })
}

fn to_pod(case: &Case, reason: &str, action: Action) -> v1::TerminationWrite {
    let write = v1::TerminationWrite {
        target: Some(case.pod.reference()),
        resource_version: case.pod.lifecycle.resource_version.clone(),
        node_name: case.pod.message.node_name.clone(),
        reason: reason.into(),
        action: Some(action),
        ..Default::default()
    };
    v1::TerminationWrite { effect: effect::of(&write).into(), ..write }
}

fn to_budget(
    case: &Case,
    reason: &str,
    time: Option<sluice_proto::Timestamp>,
    cost: i32,
) -> Option<v1::TerminationWrite> {
    let budget = case.snapshot.budget_of(case.pod)?;
    let disruptions_allowed = budget.disruptions_allowed.saturating_sub(cost);
    let action = Action::Reserve(v1::Reservation {
        pod: Some(case.pod.reference()),
        time,
        disruptions_allowed,
        other_pods: Vec::new(),
    });
    Some(v1::TerminationWrite {
        target: Some(blocker::budget_reference(budget)),
        resource_version: budget.resource_version.clone(),
        ..to_pod(case, reason, action)
    })
}

/// A failed precondition still spends the budget, so an eviction names the pod's version only where it depends on it:
/// the pod may be put back, may turn ready, or may be released. An owner that seems to want no pods, and so to have
/// no replacement, may have been scaled up again. Returns whether it names the version, and what to read first.
fn eviction_rests_on(case: &Case) -> (bool, Vec<v1::Assumption>) {
    let (snapshot, pod) = (case.snapshot, case.pod);
    let is_withdrawn = pod.marks.withdrawn.is_some();
    let controller = pod.controller().filter(|_| pod.message.ready && !is_withdrawn);
    let above = controller.and_then(|it| snapshot.workload(it)?.controller.as_ref());
    let owners = controller.into_iter().chain(above).filter(|owner| {
        matches!(&*owner.kind, "ReplicaSet" | "Deployment")
            && snapshot.workload(owner).is_none_or(wants_no_pods)
    });
    let owners: Vec<_> = owners
        .map(|it| Fact::WantsNoPods(reference("apps/v1", &it.kind, pod.namespace(), &it.name, &it.uid)))
        .collect();
    let is_taken_as_idle = is_withdrawn || (pod.is_member() && !pod.message.ready);
    let checks_version = is_taken_as_idle || !owners.is_empty();
    // The precondition keeps the pod safe. Reading it first only saves room, which a listed pod has taken already.
    let may_spend_room = snapshot.budget_of(pod).is_some_and(|it| !budgets::lists(it, pod));
    let unchanged = (checks_version && may_spend_room).then(|| Fact::Unchanged(pod.reference()));
    (
        checks_version,
        unchanged.into_iter().chain(owners).map(|fact| v1::Assumption { fact: Some(fact) }).collect(),
    )
}
