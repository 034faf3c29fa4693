//! On an open node the caller asks once, and counts the answers. If the pod must be prepared first, the eviction is
//! turned into a dry run, so that the caller hears yes, and Sluice evicts the pod later.

use sluice_proto::planner::v1::Waiver;

use super::{
    judge::Judged,
    terms::{Deferral, Lookup, Next, Record, Verdict},
};
use crate::departure::{facts::requests::Requests, ledger::budgets::NoRoom, words::refusal};

/// For a pod that cannot go safely now.
pub(super) fn defer(judged: &Judged) -> Result<Deferral, Lookup> {
    if no_room(judged)?.is_some() {
        return Ok(Deferral::Now);
    }
    let can_promise = judged.can_promise()?;
    Ok(match can_promise {
        _ if judged.was_refused_by_budget() => Deferral::Now,
        Ok(()) => Deferral::Later,
        Err(waiver) => Deferral::Waived(waiver),
    })
}

/// For an eviction that is as its caller sent it.
pub(super) fn decide(judged: &Judged) -> Next {
    let (pod, as_without_sluice) = (judged.case.pod, Verdict::Allow(Vec::new()));
    if judged.closed.is_none() {
        return judged.let_through(None, as_without_sluice);
    }
    match (no_room(judged), judged.review.eviction.deferral) {
        (Err(lookup), _) => Next::Find(lookup),
        (Ok(Some(verdict)), _) => judged.refuse(verdict),
        (_, Some(Deferral::Waived(waiver))) => judged.let_through(Some(waiver), as_without_sluice),
        _ if judged.is_promised() => judged.refuse(Verdict::Wait(refusal::already_promised(pod))),
        (_, None) => judged.let_through(Some(Waiver::Unavailable), as_without_sluice),
        // The mutating phase may have found the budget spent, although the watch does not show that.
        _ if judged.review.found.dry_run.is_none() && !pod.budgets.is_empty() => Next::Find(Lookup::DryRun),
        // It could go a moment ago, and now it is too late to make it a dry run.
        _ => judged.refuse(Verdict::Wait(refusal::ask_again(pod))),
    }
}

/// For an eviction that has been turned into a dry run. Admission policies have had their say by now.
pub(super) fn promise(judged: &Judged) -> Next {
    let (case, pod) = (&judged.case, judged.case.pod);
    let refusal = Verdict::Wait(refusal::ask_again(pod));
    if judged.is_promised() {
        return judged.refuse(Verdict::Promised);
    }
    // A dry run spends no budget. So the room is claimed first, or two replicas could each promise the last of it.
    let has_room = !matches!(case.no_room, Some(NoRoom::Claimed(_))) && !has_room_only_while_unready(judged);
    if has_room && !pod.budgets.is_empty() && judged.review.found.recorded.is_none() {
        let claim = judged
            .claim(None)
            .map(|write| Record { landed: None, ..Record::regardless(write, refusal.clone()) });
        return claim.map_or(Next::Answer(refusal), |it| Next::Record(Box::new(it)));
    }
    // A caller can set the label itself, so nothing is taken over from the mutating phase.
    match judged.can_promise() {
        _ if !has_room => return judged.refuse(Verdict::NoRoom(refusal::NO_ROOM.into())),
        Err(lookup) => return Next::Find(lookup),
        Ok(_) if judged.was_refused_by_budget() => {
            return judged.refuse(Verdict::NoRoom(refusal::NO_ROOM.into()));
        }
        Ok(Err(_)) => return judged.refuse(refusal),
        Ok(Ok(())) => {}
    }
    let requests = case.requests.clone().unwrap_or_default();
    let requests = judged.unclaimed(Requests { promised: Some(case.now()), could_promise: true, ..requests });
    let record = judged.store(requests).map(|write| Record {
        landed: Some(Verdict::Promised),
        unanswered: Verdict::Unknown(refusal::may_be_promised(pod)),
        ..Record::regardless(write, refusal.clone())
    });
    record.map_or(Next::Answer(refusal), |it| Next::Record(Box::new(it)))
}

/// The answer for a pod whose budget has no room. Nothing begins for it.
fn no_room(judged: &Judged) -> Result<Option<Verdict>, Lookup> {
    let (pod, found) = (judged.case.pod, judged.review.found);
    let left_to_api_server =
        Verdict::Allow(Vec::from_iter(pod.is_member().then_some(Waiver::AttemptAccepted)));
    match judged.case.no_room {
        // A drainer may have closed the node a moment ago, and then Sluice can make room.
        _ if !found.has_read_node => Err(Lookup::Node),
        Some(NoRoom::Claimed(_)) => Ok(Some(Verdict::NoRoom(refusal::NO_ROOM.into()))),
        // The watch may be behind, and then the pod would be evicted in service.
        Some(_) if found.dry_run.is_none() => Err(Lookup::DryRun),
        Some(_) => Ok(Some(left_to_api_server)),
        None if has_room_only_while_unready(judged) => Ok(Some(left_to_api_server)),
        None => Ok(judged.was_refused_by_budget().then_some(left_to_api_server)),
    }
}

/// Such a pod may turn ready just after a promise is recorded, and then its caller would be refused all the same.
/// Left to the API server, it goes only while it is unready.
fn has_room_only_while_unready(judged: &Judged) -> bool {
    let (snapshot, pod) = (judged.case.snapshot, judged.case.pod);
    let is_spent = snapshot.budget_of(pod).is_some_and(|it| it.disruptions_allowed <= 0);
    is_spent && !pod.is_ready() && !judged.is_promised()
}
