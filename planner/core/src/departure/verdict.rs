//! What a pod should do now, whatever its phase. Each plan asks afresh, so any step can be taken back.

use sluice_proto::planner::v1::PodStep;

use super::{
    answer::{self, Answer, Refuser},
    blocker,
    budgets::NoRoom,
    case::Case,
    demand::{self, Demand},
    ladder::{self, Way},
    ledger::Ledger,
    marks::Release,
    notes,
    outcome::Outcome,
    surge::State,
    trouble::Among,
    waiting::{self, Wait},
};
use crate::view::clock;

pub(super) enum Verdict<'a> {
    /// Be deleted with this grace, to meet the node's deadline.
    Overdue(i64),
    /// Stay as it is, until it is known who wants it.
    Pause,
    /// Serve, with nothing of Sluice's left on it.
    Stay,
    /// Serve, and wait for what the blockers name.
    Wait(Option<Attempt>),
    /// Stay out of service, since an eviction that got no answer may yet land.
    Linger(Option<Attempt>),
    /// Serve, released from its ReplicaSet.
    Replace(Release),
    /// Serve, back in its ReplicaSet, which could not replace it.
    GiveBack,
    /// Be withdrawn in this way, and then stop.
    Leave(Way<'a>, Exit),
}

/// An eviction that will likely be refused.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Attempt {
    DryRun,
    Real,
}

/// How a withdrawn pod comes to stop.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Exit {
    Evict,
    /// Its requester's retry evicts it. If Sluice did, that retry would hit a successor of the same name.
    ByCaller,
    /// Its Deployment wants no pods, so its ReplicaSet deletes it on getting it back.
    HandBack,
    /// Its drain asks for a delete in place of an eviction.
    DeleteAsAsked,
    /// It stops with its machine.
    Remain,
}

/// Adds to the outcome the blockers and notes that explain the verdict.
pub(super) fn of<'a>(case: &Case<'a>, ledger: &Ledger<'a>, outcome: &mut Outcome<'a>) -> Verdict<'a> {
    let pod = case.pod;
    if let Some(deadline) = case.ask.deadline {
        if let Some(grace) = deadline.cut_grace(pod, case.now()) {
            return Verdict::Overdue(grace);
        }
        outcome.recheck.at(pod.is_live().then(|| deadline.force_time(pod)));
    }
    if !pod.is_live() {
        return Verdict::Stay;
    }
    let mut verdict = of_live_pod(case, demand::of(case, ledger, outcome), ledger, outcome);
    // Nobody will be left to finish what cannot be finished now.
    if case.snapshot.policy.uninstall
        && matches!(verdict, Verdict::Wait(_) | Verdict::Replace(_) | Verdict::GiveBack)
    {
        (*outcome, verdict) = (Outcome::new(case), Verdict::Stay);
    }
    // An eviction that lands late must not find the pod serving, unless nothing else can serve.
    let lingers =
        pod.is_out_of_service() && pod.is_in_doubt() && ledger.floors.shortfall_without(pod).is_none();
    match verdict {
        Verdict::Wait(attempt) if lingers => Verdict::Linger(attempt),
        Verdict::Stay | Verdict::Replace(_) | Verdict::GiveBack if lingers => Verdict::Linger(None),
        verdict => verdict,
    }
}

fn of_live_pod<'a>(
    case: &Case<'a>,
    demand: Demand,
    ledger: &Ledger<'a>,
    outcome: &mut Outcome,
) -> Verdict<'a> {
    let Case { pod, replacement, .. } = *case;
    match (demand, replacement.state) {
        (Demand::Unknown, _) => return Verdict::Pause,
        (Demand::Shutdown, _) => return leave(case, Exit::Remain, ledger, outcome),
        (_, State::Unwanted) if pod.home.is_none() => return leave(case, Exit::Evict, ledger, outcome),
        (_, State::Unwanted) => return leave(case, Exit::HandBack, ledger, outcome),
        (_, State::Disowned) => return Verdict::Stay,
        (Demand::Nobody, _) if !replacement.has_no_way_back() => return Verdict::Stay,
        // Another webhook, or the caller's own namespace, may forbid the eviction. Nothing starts until that is known.
        (Demand::Eviction, _) if !pod.marks.has_begun() && !has_been_probed(case) => {
            return probe(case, outcome);
        }
        _ => {}
    }
    if let Some(protection) = demand::protection(case).filter(|_| demand != Demand::Eviction) {
        outcome.wait(PodStep::Blocked, protection.blocker);
        outcome.recheck.at(protection.end);
        return if replacement.has_no_way_back() { Verdict::Wait(None) } else { Verdict::Stay };
    }
    if demand == Demand::Drain {
        outcome.notes.extend(demand::unheeded_wishes(case));
    }
    if is_stranded(case, demand, outcome) && pod.home.is_some() {
        return Verdict::Stay;
    }
    match waiting::for_others(case, demand, ledger, outcome) {
        Wait::Replace(release) => return Verdict::Replace(release),
        Wait::GiveBack => return Verdict::GiveBack,
        Wait::Since(since) => {
            outcome.marks.held_since = Some(since);
            return Verdict::Wait(None);
        }
        Wait::NotNeeded if case.no_room.is_some() && !pod.is_released() => {
            // Time spent on a budget must not use up a later wait for the floor.
            outcome.marks.held_since.take_if(|_| !pod.is_unpatchable(case.snapshot.policy));
        }
        Wait::NotNeeded | Wait::Over => {}
    }
    match () {
        () if case.ask.disable_eviction => leave(case, Exit::DeleteAsAsked, ledger, outcome),
        () if case.no_room.is_some() || eviction_is_refused(case) => wait_for_room(case, ledger, outcome),
        () if case.first_request().is_some() && pod.may_pass_on_its_name() => {
            leave(case, Exit::ByCaller, ledger, outcome)
        }
        () => leave(case, Exit::Evict, ledger, outcome),
    }
}

fn leave<'a>(case: &Case<'a>, exit: Exit, ledger: &Ledger<'a>, outcome: &mut Outcome) -> Verdict<'a> {
    let is_spare = exit == Exit::HandBack || case.replacement.is_ready() || case.replacement.outdated;
    let way = ladder::way(case, ledger, is_spare);
    if case.pod.is_endpoint() {
        outcome.notes.extend(notes::cannot_withdraw(case.pod, &way.unprotected));
    }
    Verdict::Leave(way, exit)
}

/// Whether the last eviction gives reason to think that the next one would fail. One that nobody looked at
/// gives none, so the pod stays withdrawn and is asked for again.
fn eviction_is_refused(case: &Case) -> bool {
    (case.pod.failed_eviction())
        .is_some_and(|(kind, answer)| answer.dry_run || !matches!(kind, Answer::Throttled | Answer::NotSent))
}

/// Whether a released pod is replaced, is of no more use, and cannot be evicted. It goes back to its ReplicaSet.
fn is_stranded(case: &Case, demand: Demand, outcome: &mut Outcome) -> bool {
    let is_surplus = case.replacement.is_ready() && (demand == Demand::Nobody || case.replacement.outdated);
    if !is_surplus || (case.no_room.is_none() && !eviction_is_refused(case)) {
        return false;
    }
    let end = clock::after(case.pod.marks.held_since.unwrap_or(case.now()), case.snapshot.policy.patience());
    outcome.recheck.at(end);
    case.no_room.as_ref().is_some_and(NoRoom::is_lasting) || end <= case.now()
}

fn has_been_probed(case: &Case) -> bool {
    demand::has_fresh_answer(case) && case.pod.failed_eviction().is_none_or(|(kind, _)| kind.is_refusal())
}

fn probe<'a>(case: &Case<'a>, outcome: &mut Outcome) -> Verdict<'a> {
    let retry = case.pod.failed_eviction().and_then(|(_, answer)| answer::retry_time(answer));
    outcome.recheck.at(retry);
    Verdict::Wait(retry.is_none_or(|retry| retry <= case.now()).then_some(Attempt::DryRun))
}

fn wait_for_room<'a>(case: &Case<'a>, ledger: &Ledger<'a>, outcome: &mut Outcome) -> Verdict<'a> {
    let pod = case.pod;
    if let Some(no_room) = &case.no_room {
        let trouble = match no_room {
            NoRoom::Spent(budget) => ledger.troubles.among(Among::Budget(&budget.name)),
            _ => None,
        };
        outcome.wait(PodStep::Blocked, blocker::held_up_by(blocker::budget(pod, no_room), trouble));
    }
    // The budget's own blocker says more than the API server's answer about it.
    let is_explained = |kind| match case.no_room {
        Some(NoRoom::Several(_) | NoRoom::Failing(_)) => kind != Answer::Refused(Refuser::Webhook),
        Some(_) => kind == Answer::Refused(Refuser::Budget),
        None => false,
    };
    if let Some((kind, answer)) = pod.failed_eviction().filter(|(kind, _)| !is_explained(*kind)) {
        outcome.wait(PodStep::Blocked, blocker::eviction_failed(pod, kind, answer));
    }
    if let Some(NoRoom::Promised(_)) = case.no_room {
        // An attempt could take the room from a pod that is already out of service.
        outcome.recheck.at(ledger.budgets.doubt_ends());
        return Verdict::Wait(None);
    }

    // The eviction is attempted all the same, since some operators take that as the cue to move the pod. For a
    // Service's pod it is a dry run, or the pod might be evicted by luck before it is withdrawn.
    let usual = if pod.is_member() { Attempt::DryRun } else { Attempt::Real };
    let (retry, attempt) = match pod.failed_eviction() {
        // A webhook has no side effects in a dry run.
        Some((Answer::Refused(Refuser::Webhook), answer)) if answer.dry_run => (None, Attempt::Real),
        Some((Answer::Refused(Refuser::Budget), answer)) if case.no_room.is_none() => {
            (clock::read(answer.time).map(|time| clock::after_seconds(time, 1)), usual)
        }
        _ => (pod.history.eviction.as_ref().and_then(answer::retry_time), usual),
    };
    outcome.recheck.at(retry);
    Verdict::Wait(retry.is_none_or(|retry| retry <= case.now()).then_some(attempt))
}
