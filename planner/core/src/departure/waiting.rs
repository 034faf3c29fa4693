//! Whether a pod waits for others to take its place, and whether one can be started for it.

use jiff::Timestamp;
use sluice_proto::planner::v1::PodStep;

use super::{
    answer::{self, Answer},
    blocker,
    budgets::NoRoom,
    case::Case,
    demand::Demand,
    ladder,
    ledger::Ledger,
    marks::Release,
    notes,
    outcome::Outcome,
    surge::{Obstacle, State},
    trouble::Among,
};
use crate::view::clock;

pub(super) enum Wait {
    /// Nothing calls for another pod.
    NotNeeded,
    /// It goes without one: none can come, or the time is up.
    Over,
    Since(Timestamp),
    /// Its replacement is to be started.
    Replace(Release),
    /// Its replacement cannot be created.
    GiveBack,
}

pub(super) fn for_others<'a>(
    case: &Case<'a>,
    demand: Demand,
    ledger: &Ledger<'a>,
    outcome: &mut Outcome,
) -> Wait {
    let Case { snapshot, pod, replacement, .. } = *case;
    let shortfall = ledger.floors.shortfall_without(pod);
    let budget_needs_it = budget_needs_replacement(case, demand, ledger);
    // A rollout replaces an outdated pod by its own rules, unless the owner has asked for more.
    let is_left_to_rollout = replacement.outdated && pod.replace_first() != Some(true);
    let prefers_it = replacement.state == State::Warming
        || (prefers_replacement(case) && !replacement.is_ready() && !is_left_to_rollout);
    if !pod.is_ready() || (shortfall.is_none() && !budget_needs_it && !prefers_it) {
        return Wait::NotNeeded;
    }
    if replacement.state == State::Failed {
        outcome.wait(PodStep::Blocked, blocker::replacement_failed(snapshot, pod));
        return Wait::GiveBack;
    }

    let since = pod.marks.held_since.unwrap_or(case.now());
    let timeout = timeout(case, demand, ledger, since);
    let unpatchable = pod.is_unpatchable(snapshot.policy);
    let timed_out = timeout <= case.now() || (unpatchable && !snapshot.policy.floor_always_holds());
    let obstacle = match (!pod.is_released()).then(|| ledger.surge.release(pod)) {
        Some(Ok(release)) if !timed_out || (budget_needs_it && !unpatchable) => {
            outcome.wait(PodStep::Replacing, blocker::replacing(snapshot, pod, case.now()));
            return Wait::Replace(release);
        }
        Some(Err(obstacle)) => Some(obstacle),
        Some(Ok(_)) | None => None,
    };
    if let Some(Obstacle::Failed(retry)) = obstacle {
        outcome.recheck.at(retry);
    }

    let replacement_comes = matches!(obstacle, None | Some(Obstacle::SurgeInUse)) && !replacement.is_ready();
    let others_may_come = shortfall.is_some_and(|it| it.has_other_pods || ledger.surge.owner_wants_more(pod));
    let is_worth_it = replacement_comes || others_may_come;
    let service = shortfall.map(|shortfall| shortfall.service);
    if timed_out || !is_worth_it {
        outcome.notes.extend(notes::going_on(pod, service, is_worth_it, obstacle.as_ref()));
        return Wait::Over;
    }
    let (step, blocker, awaited) = match service {
        Some(service) if !(pod.is_released() && replacement_comes) => (
            PodStep::Blocked,
            blocker::floor(pod, service, since),
            Some(Among::Service(&service.message.name)),
        ),
        _ => {
            let workload = snapshot.workload_of(pod).map(|it| Among::Workload(&it.uid));
            (PodStep::Replacing, blocker::replacing(snapshot, pod, since), workload)
        }
    };
    outcome.wait(step, blocker::held_up_by(blocker, awaited.and_then(|it| ledger.troubles.among(it))));
    outcome.recheck.at(timeout);
    Wait::Since(since)
}

fn timeout<'a>(case: &Case<'a>, demand: Demand, ledger: &Ledger<'a>, since: Timestamp) -> Timestamp {
    let (pod, policy) = (case.pod, case.snapshot.policy);
    // The timeout is for one replacement, so each that gets ready starts it afresh.
    let progress = ledger.floors.last_progress(pod).max(ledger.surge.last_progress(pod));
    // While its patches fail without being refused, the pod has not had its chance yet.
    let fault = pod.history.refused_write.as_ref().filter(|it| !Answer::of(it).is_refusal());
    let start =
        [progress, fault.and_then(answer::retry_time)].into_iter().flatten().fold(since, Timestamp::max);
    match demand {
        Demand::Drain => clock::after(start, policy.replacement_timeout),
        Demand::Eviction => case.give_way_time().unwrap_or(start),
        Demand::Shutdown => start,
        // With nobody asking, a pod that is not replaced is in no hurry.
        Demand::Nobody | Demand::Unknown if !case.replacement.is_ready() => Timestamp::MAX,
        Demand::Nobody | Demand::Unknown => clock::after(start, policy.patience()),
    }
}

fn budget_needs_replacement<'a>(case: &Case<'a>, demand: Demand, ledger: &Ledger<'a>) -> bool {
    match case.no_room {
        Some(NoRoom::NeverAllows(_)) => true,
        Some(NoRoom::Spent(_)) if case.pod.is_released() => !case.replacement.is_ready(),
        // A drain can wait for a budget to refill. A caller's eviction is accepted only on the promise of room.
        _ => demand == Demand::Eviction && case.replacing_makes_room(ledger),
    }
}

/// Whether the pod should be replaced first even where no floor or budget calls for it.
pub(super) fn prefers_replacement(case: &Case) -> bool {
    // Without a successor, Sluice could neither finish nor cancel the drain of its own node.
    case.pod.replace_first().unwrap_or_else(|| {
        case.pod.is_part_of_sluice() || (case.pod.is_endpoint() && !ladder::labels_to_remove(case).is_empty())
    })
}
