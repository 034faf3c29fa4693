//! Steps each departure of a namespace in turn, and gathers the outcomes into a plan.

use std::collections::BTreeMap;

use foldhash::HashSet;
use jiff::Timestamp;
use sluice_proto::planner::v1::{self, PodStep, Severity, termination_write::Action};

use super::{
    act::Move,
    answer, blocker,
    case::{Ask, Case},
    ledger::Ledger,
    marks::takes_out_of_service,
    outcome::{Outcome, Request},
    patch,
    phase::Phase,
    pod::Pod,
    snapshot::Snapshot,
    step::step,
    verdict,
};
use crate::view::clock::{self, Recheck};

pub(crate) fn plan<'a>(snapshot: &'a Snapshot<'a>, asks: &[&v1::Ask]) -> v1::DeparturePlan {
    let asked = asks.iter().filter_map(|ask| Some((snapshot.find(ask.pod.as_ref()?)?, Ask::read(ask))));
    let unasked = snapshot.pods.iter().filter(|pod| pod.has_departure()).map(|pod| (pod, Ask::NOTHING));
    let by_name: BTreeMap<_, _> = unasked.chain(asked).map(|(pod, ask)| (pod.name(), (pod, ask))).collect();
    let mut turns: Vec<_> = by_name.into_values().collect();
    turns.sort_by_cached_key(|(pod, ask)| (precedence(pod, *ask, snapshot.now), &pod.message.node_name));

    let mut plan = v1::DeparturePlan::default();
    let (mut ledger, mut recheck) = (Ledger::new(snapshot), Recheck::new(snapshot.now));
    let mut written_budgets = pending_budgets(snapshot);
    let (mut noted_services, mut leaving) = (HashSet::default(), Vec::new());
    for (pod, ask) in turns {
        let (case, mut outcome) = advance(snapshot, pod, ask, &mut ledger);
        // A budget takes one write at a time, since each carries its resourceVersion.
        let write = write(&case, &mut outcome).filter(|write| {
            !matches!(write.action, Some(Action::Reserve(_)))
                || written_budgets.insert(target_name(write).to_owned())
        });
        if write.as_ref().is_some_and(takes_out_of_service) && outcome.step != PodStep::Deleting {
            leaving.push(pod);
        }
        for &service in pod.services.iter().filter(|&&it| pod.is_live() && noted_services.insert(it)) {
            outcome.notes.extend(snapshot.services[service].notes.iter().cloned());
        }
        recheck.at(outcome.recheck.time());
        plan.writes.extend(write);
        plan.withdrawals.extend(outcome.withdrawal.take());
        plan.departures.push(describe(&case, outcome));
    }
    for pod in &snapshot.pods {
        recheck.at(pod.in_doubt_until);
        recheck.at(pod.warming_until);
    }
    plan.floors = floors(snapshot, &ledger, &leaving);
    plan.recheck_time = recheck.time().map(clock::message);
    plan
}

/// What would first happen to the pod, with no regard for whether its write could be sent.
pub(crate) fn rehearse<'a>(
    snapshot: &'a Snapshot<'a>,
    pod: &'a Pod<'a>,
    ask: Ask,
    ledger: &mut Ledger<'a>,
) -> v1::Departure {
    let (case, outcome) = advance(snapshot, pod, ask, ledger);
    let Outcome { step, blockers, mut notes, .. } = outcome;
    notes.extend(snapshot.services_of(case.pod).flat_map(|service| service.notes.first().cloned()).take(1));
    v1::Departure { step: step.into(), blockers, notes, ..Default::default() }
}

/// Floors and budgets go first to the pods that will take them anyway, then to those furthest along.
pub(crate) fn precedence(pod: &Pod, ask: Ask, now: Timestamp) -> impl Ord + use<> {
    let overdue = ask.deadline.is_some_and(|deadline| deadline.force_time(pod) <= now);
    (!overdue, !pod.is_committed(), !pod.is_out_of_service(), !pod.is_released())
}

fn advance<'a>(
    snapshot: &'a Snapshot<'a>,
    pod: &'a Pod<'a>,
    ask: Ask,
    ledger: &mut Ledger<'a>,
) -> (Case<'a>, Outcome<'a>) {
    let case = Case::new(snapshot, pod, ask, ledger);
    let mut outcome = Outcome::new(&case);
    let verdict = verdict::of(&case, ledger, &mut outcome);
    step(&mut Move { case: &case, ledger, outcome: &mut outcome }, Phase::of(snapshot, pod), verdict);
    if pod.is_committed() {
        ledger.take(pod);
    }
    // The short waits are left out, since each change of the message costs a write.
    if let Some(requests) = outcome.marks.requests.as_mut().filter(|it| !it.requesters.is_empty())
        && let Some(blocker) = outcome.blockers.iter().find(|it| it.severity() > Severity::Detail)
    {
        requests.waits_for = Some(blocker.message.clone());
    }
    (case, outcome)
}

/// The pod's one write, unless it must wait for an earlier one or wait out a failure.
fn write<'a>(case: &Case<'a>, outcome: &mut Outcome<'a>) -> Option<v1::TerminationWrite> {
    let Case { pod, .. } = *case;
    let patch = || {
        let (reason, patch) = patch::towards(&outcome.marks, pod).filter(|_| !pod.is_terminating())?;
        Some(Request { reason, action: Action::Patch(patch), budget: None })
    };
    let Request { reason, action, budget } = outcome.request.take().or_else(patch)?;
    if !pod.is_writable() || budget.is_some_and(|it| it.uid.is_empty() || it.resource_version.is_empty()) {
        outcome.wait(PodStep::Blocked, blocker::incomplete_pod(pod));
        return None;
    }
    // A deadline does not wait for an eviction that hangs.
    let is_deleting = |write: &v1::TerminationWrite| matches!(write.action, Some(Action::Delete(_)));
    if pod
        .history
        .pending_write
        .as_ref()
        .is_some_and(|it| outcome.step != PodStep::Deleting || is_deleting(it))
    {
        return None;
    }
    let failure = match action {
        Action::Evict(_) => None,
        Action::SetUnready(_) | Action::Reserve(_) => pod.history.unready_write.as_ref(),
        _ => pod.history.refused_write.as_ref(),
    };
    if let Some(answer) = failure {
        outcome.wait(PodStep::Blocked, blocker::write_failed(pod, answer));
        if let Some(retry) = answer::retry_time(answer).filter(|&retry| case.now() < retry) {
            outcome.recheck.at(retry);
            return None;
        }
    }
    let (target, version) = match budget {
        Some(budget) => (blocker::budget_reference(budget), &budget.resource_version),
        None => (pod.reference(), &pod.lifecycle.resource_version),
    };
    Some(v1::TerminationWrite {
        target: Some(target),
        resource_version: version.clone(),
        node_name: pod.message.node_name.clone(),
        reason: reason.into(),
        action: Some(action),
    })
}

fn pending_budgets(snapshot: &Snapshot) -> HashSet<String> {
    (snapshot.pods.iter().filter_map(|pod| pod.history.pending_write.as_ref()))
        .filter(|write| matches!(write.action, Some(Action::Reserve(_))))
        .map(|write| target_name(write).to_owned())
        .collect()
}

fn target_name(write: &v1::TerminationWrite) -> &str {
    write.target.as_ref().map_or("", |target| &target.name)
}

fn describe(case: &Case, mut outcome: Outcome) -> v1::Departure {
    let start = clock::message(case.ask.start.or(case.first_request()).unwrap_or(case.now()));
    outcome.blockers.iter_mut().for_each(|blocker| _ = blocker.since.get_or_insert(start));
    v1::Departure {
        pod: Some(case.pod.reference()),
        node_name: case.pod.message.node_name.clone(),
        phase: Phase::of(case.snapshot, case.pod).message().into(),
        step: outcome.step.into(),
        requesters: case.requests.iter().flat_map(|it| &it.requesters).map(|it| it.user.clone()).collect(),
        blockers: outcome.blockers,
        notes: outcome.notes,
    }
}

/// For each Service that loses a pod in this plan, as many of the pods that stay as its floor asks for.
fn floors<'a>(snapshot: &Snapshot<'a>, ledger: &Ledger<'a>, leaving: &[&Pod]) -> Vec<v1::Floor> {
    let mut floors = BTreeMap::<usize, v1::Floor>::new();
    for pod in leaving {
        for &service in &pod.endpoint_of {
            let named = || v1::Floor {
                service: snapshot.services[service].message.name.clone(),
                ..Default::default()
            };
            floors.entry(service).or_insert_with(named).leaving_uids.push(pod.message.uid.clone());
        }
    }
    for pod in snapshot.pods.iter().filter(|pod| pod.is_in_service() && !ledger.has_taken(pod)) {
        for service in &pod.endpoint_of {
            let wanted = snapshot.services[*service].floor as usize;
            if let Some(floor) = floors.get_mut(service).filter(|floor| floor.witness_uids.len() < wanted) {
                floor.witness_uids.push(pod.message.uid.clone());
            }
        }
    }
    floors.into_values().collect()
}
