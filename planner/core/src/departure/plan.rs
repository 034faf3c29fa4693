//! Takes each departure of a namespace through the gates in turn, and gathers their writes into a plan.

use std::{cmp::Reverse, collections::BTreeMap};

use foldhash::HashSet;
use jiff::Timestamp;
use sluice_proto::planner::v1::{self, Effect, PodStep, termination_write::Action};

use super::{
    case::Case,
    change,
    decision::{Change, Step},
    facts::{answer, ask::Ask, phase::Phase, pod::Pod, requests::Requests, snapshot::Snapshot},
    ledger::Ledger,
    request,
    standing::{self, Standing},
    words::{blocker, end},
    write::{self, order::Order},
};
use crate::view::clock::{self, Recheck};

/// It takes the holds that it begins from `free_holds`.
pub(crate) fn plan<'a>(
    snapshot: &'a Snapshot<'a>,
    asks: &[&v1::Ask],
    free_holds: &mut u32,
) -> v1::DeparturePlan {
    let asked = asks.iter().filter_map(|ask| Some((snapshot.find(ask.pod.as_ref()?)?, Ask::read(ask))));
    let unasked = snapshot.pods.iter().filter(|pod| pod.has_departure()).map(|pod| (pod, Ask::NOTHING));
    let by_name: BTreeMap<_, _> = unasked.chain(asked).map(|(pod, ask)| (pod.name(), (pod, ask))).collect();
    let mut turns: Vec<_> = by_name.values().copied().collect();
    turns.sort_by_cached_key(|(pod, ask)| (precedence(pod, *ask, snapshot.now), &pod.message.node_name));

    let mut plan = v1::DeparturePlan::default();
    let (mut ledger, mut recheck) = (Ledger::new(snapshot), Recheck::new(snapshot.now));
    ledger.free_holds = *free_holds;
    let mut order = Order::new(snapshot);
    let (mut noted_services, mut leaving) = (HashSet::default(), Vec::new());
    for (pod, ask) in turns {
        let (case, mut standing) = advance(snapshot, pod, ask, &mut ledger);
        let first = next_write(&case, &mut standing, &mut recheck);
        let writes = first.map_or(Vec::new(), |first| with_follow_ups(&case, first, &standing.steps));
        let planned = &writes[..order.add(&case, &writes)];
        let takes_it = planned.iter().any(|it| it.effect() == Effect::TakesOutOfService);
        if takes_it && standing.wait.step != PodStep::Deleting {
            leaving.push(pod);
        }
        for &service in pod.services.iter().filter(|&&it| pod.is_live() && noted_services.insert(it)) {
            standing.notes.extend(snapshot.services[service].notes.iter().cloned());
        }
        recheck.at(standing.wait.until);
        request::turning_points(&case).into_iter().for_each(|time| recheck.at(time));
        case.requests.iter().flat_map(Requests::expiries).for_each(|time| recheck.at(time));
        if !standing.withdrawn_from.is_empty() {
            let services = std::mem::take(&mut standing.withdrawn_from);
            plan.withdrawals.push(v1::Withdrawal { pod: Some(pod.reference()), services });
        }
        // A pod that is only a spare has no departure of its own to show.
        if !(case.is_spare && standing.wait.step == PodStep::Queued && ask.turn == Ask::NOTHING.turn) {
            plan.departures.push(describe(&case, standing));
        }
    }
    let mut spares: Vec<_> = ledger.spares.all().filter(|pod| !by_name.contains_key(pod.name())).collect();
    spares.sort_by_key(|pod| pod.name());
    for pod in spares {
        let (case, mut standing) = advance(snapshot, pod, Ask::NOTHING, &mut ledger);
        order.add(&case, next_write(&case, &mut standing, &mut recheck).as_slice());
    }
    for pod in &snapshot.pods {
        recheck.at(pod.unconfirmed_until);
        recheck.at(pod.warming_until);
    }
    (plan.writes, plan.follow_ups) = order.finish();
    *free_holds = ledger.free_holds;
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
    let (_, Standing { wait, mut notes, .. }) = advance(snapshot, pod, ask, ledger);
    notes.extend(snapshot.services_of(pod).flat_map(|service| service.notes.first().cloned()).take(1));
    v1::Departure { step: wait.step.into(), blockers: wait.blockers, notes, ..Default::default() }
}

/// Floors and budgets go first to the pods that will take them anyway, then to those furthest along.
pub(crate) fn precedence(pod: &Pod, ask: Ask, now: Timestamp) -> impl Ord + use<> {
    let overdue = ask.deadline.is_some_and(|deadline| deadline.force_time(pod) <= now);
    let is_promised = pod.marks.requests.as_ref().is_some_and(|it| it.promised.is_some());
    (!overdue, !pod.is_committed(), !pod.is_out_of_service(), !pod.is_released(), !is_promised)
}

/// Finds where the pod stands, and spends from the ledger what that takes.
fn advance<'a>(
    snapshot: &'a Snapshot<'a>,
    pod: &'a Pod<'a>,
    ask: Ask,
    ledger: &mut Ledger<'a>,
) -> (Case<'a>, Standing) {
    let mut case = Case::new(snapshot, pod, ask, ledger);
    case.pause_while_blocked();
    let standing = standing::of(&case, ledger);
    if standing.is_leaving {
        ledger.take(pod);
    }
    for step in &standing.steps {
        match step {
            Step::Mark(Change::Release(_)) => ledger.surge.take(pod),
            Step::Mark(Change::GiveBack | Change::AwaitSpare) if pod.is_released() => {
                ledger.floors.give_back(pod);
                ledger.spares.give_back(pod);
            }
            Step::Mark(Change::Withdraw { hold_until: Some(_), .. }) if !pod.marks.held => {
                ledger.free_holds = ledger.free_holds.saturating_sub(1);
            }
            _ => {}
        }
    }
    (case, standing)
}

/// After a failure, each write waits for a plan of its own, which sees to the back-off.
fn with_follow_ups(case: &Case, first: v1::TerminationWrite, steps: &[Step]) -> Vec<v1::TerminationWrite> {
    let calls = steps.iter().filter_map(|step| if let Step::Then(call) = step { Some(call) } else { None });
    let calls = calls.filter(|_| case.pod.history.unready_write.is_none());
    [first].into_iter().chain(calls.map_while(|call| write::call(case, call))).collect()
}

/// The pod's first write, unless it must wait for an earlier one or wait out a failure.
fn next_write(case: &Case, standing: &mut Standing, recheck: &mut Recheck) -> Option<v1::TerminationWrite> {
    let Standing { steps, wait, waivers, .. } = standing;
    let pod = case.pod;
    let call = steps
        .iter()
        .find_map(|step| if let Step::Call(call) = step { write::call(case, call) } else { None });
    let mut write = call.or_else(|| write::patch(case, &change::marks(case, steps, wait, waivers)))?;
    write.rests_on.extend(write::on_siblings(case, &write, waivers));
    // A deadline does not wait for an eviction that hangs.
    let is_deleting = |write: &v1::TerminationWrite| matches!(write.action, Some(Action::Delete(_)));
    let must_wait = pod
        .history
        .pending_write
        .as_ref()
        .is_some_and(|it| wait.step != PodStep::Deleting || is_deleting(it));
    let mut block = |blocker| {
        wait.step = PodStep::Blocked;
        wait.blockers.push(blocker);
    };
    let lacks_precondition =
        write.resource_version.is_empty() || write.target.iter().any(|it| it.uid.is_empty());
    if lacks_precondition || !pod.is_writable() {
        block(blocker::incomplete_pod(pod));
        return None;
    }
    let failure = match write.action {
        _ if must_wait => return None,
        Some(Action::Evict(_)) => None,
        Some(Action::SetUnready(_) | Action::Reserve(_)) => pod.history.unready_write.as_ref(),
        _ => pod.history.refused_write.as_ref(),
    };
    failure.into_iter().for_each(|answer| block(blocker::write_failed(pod, answer)));
    let retry = failure.and_then(answer::retry_time).filter(|&retry| case.now() < retry);
    recheck.at(retry);
    retry.is_none().then_some(write)
}

fn describe(case: &Case, Standing { mut wait, notes, waivers, observation, .. }: Standing) -> v1::Departure {
    let requests = case.standing_requests();
    let start =
        clock::message(case.ask.start.or(requests.and_then(Requests::first_time)).unwrap_or(case.now()));
    wait.blockers.iter_mut().for_each(|blocker| _ = blocker.since.get_or_insert(start));
    if case.pod.is_live() {
        wait = wait.ends(case.ask.deadline.map(|it| it.force_time(case.pod)), end::DELETED);
        end::set_none(&mut wait.blockers);
    }
    v1::Departure {
        pod: Some(case.pod.reference()),
        node_name: case.pod.message.node_name.clone(),
        phase: Phase::of(case.snapshot, case.pod).message().into(),
        step: wait.step.into(),
        requesters: requests.iter().flat_map(|it| &it.requesters).map(|it| it.user.clone()).collect(),
        blockers: wait.blockers,
        notes,
        observation,
        waivers: waivers.into_iter().map(Into::into).collect(),
    }
}

/// For each Service that loses a pod in this plan, as many of the pods that stay as its floor asks for. Where too few
/// stay, the first to leave was counting on those that leave after it, so they are witnesses too.
fn floors<'a>(snapshot: &Snapshot<'a>, ledger: &Ledger<'a>, leaving: &[&Pod<'a>]) -> Vec<v1::Floor> {
    let mut floors = BTreeMap::<usize, (usize, v1::Floor)>::new();
    for pod in leaving {
        for &service in &pod.endpoint_of {
            let name = &snapshot.services[service].message.name;
            let first = || (ledger.place(pod), v1::Floor { service: name.clone(), ..Default::default() });
            floors.entry(service).or_insert_with(first).1.leaving_uids.push(pod.message.uid.clone());
        }
    }
    let mut serving: Vec<_> =
        snapshot.pods.iter().filter(|pod| !floors.is_empty() && pod.is_in_service()).collect();
    serving.sort_by_cached_key(|pod| Reverse(ledger.place(pod)));
    for pod in serving {
        for service in &pod.endpoint_of {
            let wanted = snapshot.services[*service].floor as usize;
            if let Some((first, floor)) = floors.get_mut(service)
                && floor.witness_uids.len() < wanted
                && *first < ledger.place(pod)
            {
                floor.witness_uids.push(pod.message.uid.clone());
            }
        }
    }
    floors.into_values().map(|(_, floor)| floor).collect()
}
