//! Other pods have taken the pod's place. Where that needs one more pod, it is started first.

use jiff::Timestamp;
use sluice_names::Selector;
use sluice_proto::planner::v1::{self, PodStep, Waiver};

use super::method;
use crate::{
    departure::{
        case::Case,
        decision::{Change, Decision, Step, Wait},
        facts::{
            answer::{self, Answer},
            marks::Release,
        },
        ledger::{
            Ledger,
            budgets::NoRoom,
            floors::Shortfall,
            surge::{Obstacle, State},
            trouble::Among,
        },
        request::{Asker, Exit, Request},
        words::{blocker, end, notes},
    },
    view::clock,
};

/// Why the pod cannot go yet for want of other pods.
struct Need<'a> {
    floor: Option<Shortfall<'a>>,
    budget: bool,
    wish: bool,
}

pub(super) fn decide<'a>(case: &Case<'a>, request: &Request, ledger: &Ledger<'a>) -> Decision {
    let (Case { snapshot, pod, replacement, .. }, now) = (case, case.now());
    let Some(need) = Need::of(case, request, ledger) else {
        // Time spent on a budget must not use up a later wait for the floor.
        let is_to_forget = pod.marks.waiting_since.is_some() && case.no_room.is_some() && !pod.is_released();
        return match is_to_forget && pod.history.refused_write.is_none() {
            true => Decision::mark(Change::StopWaiting, Wait::at(PodStep::Blocked)),
            false => Decision::Open,
        };
    };
    if replacement.state == State::Failed {
        let wait = Wait::on(PodStep::Blocked, blocker::replacement_failed(snapshot, pod));
        return Decision::Do(vec![Step::Mark(Change::GiveBack), Step::Mark(Change::ReleaseFailed)], wait);
    }

    let since = pod.marks.waiting_since.unwrap_or(now);
    let (timeout, unpatchable) = (timeout(case, request, ledger, since), pod.is_unpatchable(snapshot.policy));
    let timed_out = timeout <= now || (unpatchable && !snapshot.policy.floor_always_holds());
    // However late it is, nothing but a replacement gets the pod past such a budget.
    let is_still_of_use = !timed_out || (need.budget && !unpatchable);
    // A budget without room keeps the pod, whatever the time.
    let last = case.no_room.is_none().then_some(timeout);
    let afterwards = if need.floor.is_some() { end::WITHOUT_REPLACEMENT } else { end::WITHOUT_WAITING };
    let obstacle = match need.release(case, request, ledger) {
        Some(Ok(release)) if is_still_of_use => {
            let wait = Wait::on(PodStep::Replacing, blocker::replacing(snapshot, pod, now));
            return Decision::mark(Change::Release(release), wait.ends(last, afterwards));
        }
        release => release.and_then(Result::err),
    };

    let replacement_comes = obstacle.as_ref().is_none_or(Obstacle::passes) && !replacement.is_ready();
    let is_worth_it = replacement_comes || need.floor.is_some_and(|it| others_may_come(case, it, ledger));
    let short = need.floor.map(|it| it.service);
    match (is_worth_it, timed_out, short) {
        (false, _, None) => Decision::Open,
        (false, _, Some(service)) => {
            Decision::waived(Waiver::NoReplacement, notes::floor_not_kept(pod, service, obstacle.as_ref()))
        }
        (true, true, _) => one_at_a_time(case, request, ledger, since).unwrap_or_else(|| {
            Decision::waived(Waiver::ReplacementTimeout, notes::replacement_timeout(pod, short))
        }),
        (true, false, _) => {
            let (step, blocker, awaited) = match short {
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
            let blocker = blocker::delayed_by(blocker, awaited.and_then(|it| ledger.troubles.among(it)));
            let until = match obstacle {
                Some(Obstacle::Failed(retry) | Obstacle::OwnerUnseen(retry)) => retry.min(timeout),
                _ => timeout,
            };
            Decision::mark(Change::StartWaiting, Wait::on(step, blocker).until(until).ends(last, afterwards))
        }
    }
}

/// What the pod's owner should know if it is not replaced first although no floor suffers.
pub(crate) fn advice<'a>(case: &Case<'a>, request: &Request, ledger: &Ledger<'a>) -> Option<v1::Note> {
    match Need::of(case, request, ledger).filter(|it| it.floor.is_none())?.release(case, request, ledger)? {
        Err(obstacle) if !obstacle.passes() => Some(notes::not_replaced_first(case.pod, &obstacle)),
        _ => None,
    }
}

/// Why the pod is not replaced first although it needs to be.
pub(crate) fn obstacle<'a>(case: &Case<'a>, request: &Request, ledger: &Ledger<'a>) -> Option<&'static str> {
    Some(Need::of(case, request, ledger)?.release(case, request, ledger)?.err()?.describe())
}

/// Whether a replacement, once it is ready, makes the room that the pod's budget lacks.
pub(crate) fn makes_room<'a>(case: &Case<'a>, request: &Request, ledger: &Ledger<'a>) -> bool {
    let release =
        Need::of(case, request, ledger).filter(|it| it.budget).map(|it| it.release(case, request, ledger));
    release.is_some_and(|it| it.and_then(Result::err).as_ref().is_none_or(Obstacle::passes))
}

impl<'a> Need<'a> {
    fn of(case: &Case<'a>, request: &Request, ledger: &Ledger<'a>) -> Option<Self> {
        let (pod, replacement) = (case.pod, case.replacement);
        let budget = match case.no_room.as_ref().filter(|_| request.ends_in_eviction()) {
            Some(NoRoom::Spent(_) | NoRoom::NeverAllows(_)) if pod.is_released() => !replacement.is_ready(),
            Some(NoRoom::NeverAllows(_)) => true,
            // A spent budget refills by itself, unless one of its pods is stuck. A drain can wait even for that.
            Some(NoRoom::Spent(_)) => request.asker != Asker::Drain && ledger.surge.has_stuck_pod(pod),
            _ => false,
        };
        // A rollout replaces an outdated pod by its own rules, unless the owner has asked for more. But no budget
        // watches over a pod that its ReplicaSet deletes.
        let is_left_to_rollout = replacement.outdated && pod.replace_first() != Some(true);
        let wish = replacement.state == State::Warming
            || (!replacement.is_ready()
                && (request.exit == Exit::HandBack || (is_preferred(case) && !is_left_to_rollout)));
        let floor = ledger.floors.shortfall_without(pod);
        let must_go = matches!(request.asker, Asker::Owner | Asker::Shutdown | Asker::Measurement)
            || replacement.state == State::Unwanted;
        (pod.is_ready() && !must_go && (floor.is_some() || budget || wish)).then_some(Self {
            floor,
            budget,
            wish,
        })
    }

    /// The release that meets the need, or why there is none. `None` if the pod is released already.
    fn release(
        &self,
        case: &Case<'a>,
        request: &Request,
        ledger: &Ledger<'a>,
    ) -> Option<Result<Release, Obstacle>> {
        if case.pod.is_released() {
            return None;
        }
        let has_right = case.requests.as_ref().is_some_and(|it| it.could_promise);
        let left_to_caller = request.asker == Asker::Caller && !has_right;
        Some(match self.why_in_vain(case, ledger) {
            Some(why) => Err(Obstacle::Lasting(why)),
            None => ledger.surge.release(case.pod).map(|release| Release { left_to_caller, ..release }),
        })
    }

    fn why_in_vain(&self, case: &Case<'a>, ledger: &Ledger<'a>) -> Option<&'static str> {
        let pod = case.pod;
        // A label that was set at run time, as on a leader, is not on the replacement.
        let template = case.snapshot.replica_set_of(pod).map(|set| &set.template_labels);
        let would_match =
            |it: &Selector| template.is_none_or(|labels| labels.is_empty() || it.matches(labels));
        if let Some(no_room) = case.no_room.as_ref().filter(|it| self.budget || it.is_lasting()) {
            let Some(budget) = no_room.one_pod_short() else {
                return Some("one more pod would make no room in its budget");
            };
            let selector = budget.selector.as_ref().and_then(|it| Selector::try_from(it).ok());
            // With no Service to keep up, a budget that allows no pod to be unavailable means that none is to move.
            let means_never = no_room.is_lasting() && !budget.has_fixed_minimum && !pod.is_member();
            return match () {
                () if !selector.is_some_and(|it| would_match(&it)) => {
                    Some("its budget would not select the new pod")
                }
                () if means_never && pod.replace_first() != Some(true) => Some(
                    "it is behind no Service. Give it sluice.dev/replace-first: \"true\" if that is safe",
                ),
                () => None,
            };
        }
        match self.floor.filter(|_| !self.wish)?.service {
            service if !would_match(&service.selector) => Some("its Service would not select the new pod"),
            // A released pod does not count as available, so its Deployment would show none while a sibling leaves.
            service if ledger.surge.others_to_expect(pod) >= service.floor.into() => {
                Some("its workload's other pods are on their way")
            }
            _ => None,
        }
    }
}

/// Whether the pod should be replaced first even where no floor or budget calls for it.
fn is_preferred(case: &Case) -> bool {
    // Without a successor, Sluice could neither finish nor cancel the drain of its own node.
    case.pod.replace_first().unwrap_or_else(|| {
        case.pod.is_part_of_sluice() || (case.pod.is_endpoint() && !method::labels_to_remove(case).is_empty())
    })
}

fn others_may_come<'a>(case: &Case<'a>, shortfall: Shortfall, ledger: &Ledger<'a>) -> bool {
    let pod = case.pod;
    // An owner that Sluice does not read, such as a Job, may take its time to replace the pod that this one waited on.
    let has_unread_owner = pod.controller().is_some() && case.snapshot.workload_of(pod).is_none();
    shortfall.has_other_pods
        || ledger.surge.owner_wants_more(pod)
        || (has_unread_owner && pod.marks.waiting_since.is_some())
}

fn timeout<'a>(case: &Case<'a>, request: &Request, ledger: &Ledger<'a>, since: Timestamp) -> Timestamp {
    let pod = case.pod;
    // The patience is for one replacement, so each that gets ready starts it afresh.
    let progress = ledger.floors.last_progress(pod).max(ledger.surge.last_progress(pod));
    // While its patches fail without being refused, the pod has not had its chance yet.
    let fault = pod.history.refused_write.as_ref().filter(|it| !Answer::of(it).is_refusal());
    let later = [progress, fault.and_then(answer::retry_time)].into_iter().flatten();
    let end = clock::after(later.fold(request.start.unwrap_or(since), Timestamp::max), request.patience);
    // A pod that was ready in time is given the time that the balancers take to add it.
    let warm = ledger.floors.warming_until(pod).unwrap_or(end);
    warm.clamp(end, clock::after(end, case.snapshot.longest_delay(pod))).min(request.last_wait)
}

/// Pods that have all waited in vain still leave singly, since the room that one frees may let its successor start.
fn one_at_a_time<'a>(
    case: &Case<'a>,
    request: &Request,
    ledger: &Ledger<'a>,
    since: Timestamp,
) -> Option<Decision> {
    let pod = case.pod;
    let until = ledger.floors.leaving_until(pod)?.min(request.last_wait);
    let must_wait = case.now() < until && !pod.is_out_of_service() && !pod.is_committed();
    must_wait.then(|| {
        let wait = Wait::on(PodStep::Blocked, blocker::sibling_leaving(pod, since)).until(until);
        Decision::Wait(wait.ends(request.last_wait, end::WITHOUT_REPLACEMENT))
    })
}
