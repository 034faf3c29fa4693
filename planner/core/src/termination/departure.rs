//! How one pod leaves: wait for others to take its place, ask the budget, withdraw, evict.

use foldhash::HashSet;
use jiff::Timestamp;
use sluice_names as names;
use sluice_proto::planner::v1::{self, PodStep, termination_write::Action};

use super::{
    blocker,
    budgets::{Budgets, Hold},
    clock, deadline,
    drain::Drain,
    eviction::{self, Refusal},
    floor::Floors,
    groups,
    marks::Marks,
    outcome::Outcome,
    pod::Pod,
    release::{Obstacle, Replicas, Standing},
    snapshot::Snapshot,
    withdrawal,
};

/// A pod's place in its drain.
#[derive(Clone, Copy)]
pub(super) struct Turn {
    /// Whether the drain asks it to leave now.
    pub due: bool,
    pub deadline: Option<Timestamp>,
}

/// Plans every pod that a drain waits for or has marked.
pub(super) fn plan_pods<'s, 'a>(
    snapshot: &'s Snapshot<'a>,
    drains: &[Drain<'s, 'a>],
) -> Vec<(&'s Pod<'a>, Outcome)> {
    let mut turns = Vec::new();
    for (drain, start) in drains.iter().filter_map(|drain| Some((drain, drain.start_time()?))) {
        let current = drain.groups.current().filter(|_| !drain.daemons_wait_for_volumes(snapshot.now));
        turns.extend(drain.groups.waiting.iter().map(|&(group, pod)| {
            let due = Some(group) == current && groups::earliest_eviction(pod, start) <= snapshot.now;
            (pod, Turn { due, deadline: drain.deadline })
        }));
    }
    let listed: HashSet<_> = turns.iter().map(|(pod, _)| pod.key()).collect();
    let strays =
        (snapshot.pods.iter()).filter(|pod| pod.is_marked() && pod.is_live() && !listed.contains(&pod.key()));
    turns.extend(strays.map(|pod| (pod, Turn { due: false, deadline: None })));

    turns.sort_by_cached_key(|(pod, turn)| precedence(pod, *turn, snapshot.now));
    let mut departures = Departures::new(snapshot);
    turns.into_iter().map(|(pod, turn)| (pod, departures.plan(pod, turn))).collect()
}

/// Floors and budgets go first to the pods that will take them anyway, then to those furthest along.
pub(super) fn precedence(pod: &Pod, turn: Turn, now: Timestamp) -> impl Ord + use<> {
    let overdue = turn.deadline.is_some_and(|deadline| deadline::delete_time(pod, deadline) <= now);
    (!overdue, !pod.is_withdrawn(), !pod.is_released())
}

/// What the pods planned so far have left for the rest.
pub(super) struct Departures<'s, 'a> {
    snapshot: &'s Snapshot<'a>,
    pub floors: Floors<'s, 'a>,
    budgets: Budgets<'s, 'a>,
    replicas: Replicas<'s, 'a>,
}

impl<'s, 'a> Departures<'s, 'a> {
    pub(super) fn new(snapshot: &'s Snapshot<'a>) -> Self {
        Self {
            snapshot,
            floors: Floors::new(snapshot),
            budgets: Budgets::new(snapshot),
            replicas: Replicas::new(snapshot),
        }
    }

    pub(super) fn plan(&mut self, pod: &Pod<'a>, turn: Turn) -> Outcome {
        let mut outcome = Outcome::new(pod);
        let now = self.snapshot.now;
        if let Some(grace) = turn.deadline.and_then(|deadline| deadline::cut_grace(pod, deadline, now)) {
            self.delete(pod, grace, &mut outcome);
        } else if pod.is_terminating() {
            self.wait_for_exit(pod, &mut outcome);
        } else {
            turn.deadline.into_iter().for_each(|end| outcome.recheck_at(deadline::delete_time(pod, end)));
            self.plan_live(pod, turn.due, &mut outcome);
            self.keep_withdrawn_while_in_doubt(pod, &mut outcome);
        }
        outcome
    }

    fn plan_live(&mut self, pod: &Pod<'a>, due: bool, outcome: &mut Outcome) {
        let standing = pod.marks.release.as_ref().map(|release| self.replicas.standing(pod, release));
        let standing = standing.unwrap_or_default();
        let must_finish = standing.has_no_way_back;

        if standing.unwanted {
            self.floors.take(pod);
            if withdrawal::advance(self.snapshot, pod, true, outcome) {
                // Its budget would refuse an eviction now. Its ReplicaSet deletes it on getting it back.
                outcome.marks = Marks::default();
            }
        } else if standing.disowned || !(due || must_finish) {
            outcome.marks = Marks::default();
        } else if self.is_protected(pod, outcome) {
            if !must_finish {
                outcome.marks = Marks::default();
            }
        } else {
            outcome
                .notes
                .extend(pod.services.iter().flat_map(|&it| self.snapshot.services[it].notes.clone()));
            let hold = self.budgets.hold(pod);
            if !self.waits_for_others(pod, due, standing, hold.as_ref(), outcome) {
                self.leave(pod, standing, hold, outcome);
            }
        }

        // Nobody will be left to finish what cannot be finished now.
        if self.snapshot.policy.uninstall && matches!(outcome.step, PodStep::Blocked | PodStep::Replacing) {
            *outcome = Outcome::new(pod);
            outcome.marks = Marks::default();
        }
    }

    /// An eviction that lands late must not find the pod serving, unless nothing else can serve.
    fn keep_withdrawn_while_in_doubt(&mut self, pod: &Pod<'a>, outcome: &mut Outcome) {
        let returns = pod.is_withdrawn() && outcome.marks.withdrawn.is_none();
        if returns && pod.is_in_doubt() && self.floors.broken_without(pod).is_none() {
            self.take(pod);
            outcome.marks = pod.marks.clone();
        }
    }

    fn delete(&mut self, pod: &Pod<'a>, grace: i64, outcome: &mut Outcome) {
        self.take(pod);
        outcome.step = PodStep::Deleting;
        outcome.request = Some(("Delete", Action::Delete(v1::Deletion { grace_seconds: Some(grace) })));
        outcome.notes.push(blocker::deleted_for_deadline(pod));
    }

    fn wait_for_exit(&self, pod: &Pod<'a>, outcome: &mut Outcome) {
        outcome.step = PodStep::Terminating;
        outcome.blockers.push(blocker::terminating(pod, self.snapshot.now));
        let times = [pod.deletion_time(), groups::stuck_time(self.snapshot, pod)];
        times.into_iter().flatten().for_each(|time| outcome.recheck_at(time));
    }

    /// `do-not-disrupt`. A value that cannot be read protects the pod, as its author surely meant.
    fn is_protected(&self, pod: &Pod<'a>, outcome: &mut Outcome) -> bool {
        for key in [names::DO_NOT_DISRUPT, names::KARPENTER_DO_NOT_DISRUPT] {
            let Some(value) = pod.annotation(key).filter(|it| !it.trim().eq_ignore_ascii_case("false"))
            else {
                continue;
            };
            let start = clock::read(pod.lifecycle.start_time).or(pod.creation_time());
            let end = start.zip(clock::parse_duration(value)).map(|(start, span)| clock::after(start, span));
            if end.is_none_or(|end| self.snapshot.now < end) {
                outcome.hold(PodStep::Blocked, blocker::do_not_disrupt(pod, key, value, end));
                end.into_iter().for_each(|end| outcome.recheck_at(end));
                return true;
            }
        }
        false
    }

    /// Holds the pod while other pods may yet take its place, and starts one where it can.
    fn waits_for_others(
        &mut self,
        pod: &Pod<'a>,
        due: bool,
        standing: Standing,
        hold: Option<&Hold<'a>>,
        outcome: &mut Outcome,
    ) -> bool {
        let (snapshot, now) = (self.snapshot, self.snapshot.now);
        let floor = self.floors.broken_without(pod);
        let budget_needs_it = matches!(hold, Some(Hold::NeverAllows(_)))
            || (pod.is_released() && !standing.replaced && matches!(hold, Some(Hold::Spent(_))));
        let prefers_it = self.prefers_replacement(pod) && !standing.replaced && !standing.outdated;
        if !pod.is_ready() || (floor.is_none() && !budget_needs_it && !prefers_it) {
            if hold.is_some() && !pod.is_released() && !eviction::is_unpatchable(snapshot, pod) {
                // Time spent on a budget must not use up a later wait for the floor.
                outcome.marks.held_since = None;
            }
            return false;
        }

        // The timeout is for one replacement, so each that gets ready starts it afresh.
        let since = pod.marks.held_since.unwrap_or(now);
        let progress = self.floors.last_progress(pod).max(self.replicas.last_progress(pod));
        let timeout = clock::after(since.max(progress.unwrap_or(since)), snapshot.policy.replacement_timeout);
        // With no drain behind it, a pod that is not replaced is in no hurry.
        let timed_out =
            eviction::is_unpatchable(snapshot, pod) || (timeout <= now && (due || standing.replaced));

        if standing.replacement_failed && !standing.has_no_way_back {
            outcome.hold(PodStep::Blocked, blocker::replacement_failed(snapshot, pod));
            outcome.marks.release = None;
            outcome.marks.release_failed = Some(now);
            return true;
        }
        let obstacle = match (!pod.is_released()).then(|| self.replicas.release(pod)) {
            Some(Ok(release))
                if (!timed_out || budget_needs_it) && !eviction::is_unpatchable(snapshot, pod) =>
            {
                self.replicas.take_surge(pod);
                outcome.hold(PodStep::Replacing, blocker::replacing(snapshot, pod, now));
                outcome.marks = Marks { held_since: Some(now), release: Some(release), ..Marks::default() };
                return true;
            }
            Some(Err(obstacle)) => Some(obstacle),
            Some(Ok(_)) | None => None,
        };
        if let Some(Obstacle::Failed(retry)) = obstacle {
            outcome.recheck_at(retry);
        }

        let replacement_comes = matches!(obstacle, None | Some(Obstacle::SurgeInUse)) && !standing.replaced;
        let others_may_come = floor.is_some_and(|(_, others)| others || self.replicas.owner_wants_more(pod));
        let service = floor.map(|(service, _)| service);
        if timed_out || !(replacement_comes || others_may_come) {
            let waited = replacement_comes || others_may_come;
            outcome.notes.extend(blocker::going_on(pod, service, waited, obstacle.as_ref()));
            return false;
        }
        match service {
            Some(service) if !(pod.is_released() && replacement_comes) => {
                outcome.hold(PodStep::Blocked, blocker::floor(pod, service, since));
            }
            _ => outcome.hold(PodStep::Replacing, blocker::replacing(snapshot, pod, since)),
        }
        outcome.marks.held_since = Some(since);
        outcome.recheck_at(timeout);
        true
    }

    /// Whether the pod should be replaced first even where no floor or budget calls for it.
    fn prefers_replacement(&self, pod: &Pod<'a>) -> bool {
        // Without a successor, Sluice could neither finish nor cancel the drain of its own node.
        pod.replace_first().unwrap_or_else(|| {
            pod.is_part_of_sluice()
                || (pod.is_endpoint() && !withdrawal::labels_to_remove(self.snapshot, pod).is_empty())
        })
    }

    fn leave(&mut self, pod: &Pod<'a>, standing: Standing, hold: Option<Hold<'a>>, outcome: &mut Outcome) {
        let refusal = eviction::refusal(pod);
        if hold.is_none() && refusal.is_none() {
            self.take(pod);
            if withdrawal::advance(self.snapshot, pod, standing.replaced || standing.outdated, outcome) {
                outcome.step = PodStep::Evicting;
                outcome.request = Some(eviction::request(pod, false));
            }
            return;
        }

        if let Some(hold) = &hold {
            outcome.hold(PodStep::Blocked, blocker::budget(pod, hold));
        }
        // The budget's own blocker says more than the API server's answer about it.
        let is_explained = |refusal| match hold {
            Some(Hold::Several(_)) => refusal != Refusal::Webhook,
            _ => hold.is_some() && refusal == Refusal::Budget,
        };
        if let Some((refusal, answer)) = refusal.filter(|(refusal, _)| !is_explained(*refusal)) {
            outcome.hold(PodStep::Blocked, blocker::eviction_refused(pod, refusal, answer));
        }
        match hold {
            // An attempt could take the room from a pod that is already out of service.
            Some(Hold::Reserved(_)) => {
                self.budgets.doubt_ends().into_iter().for_each(|it| outcome.recheck_at(it))
            }
            _ if pod.is_withdrawn() && !pod.is_in_doubt() => {}
            _ => self.try_again(pod, hold.is_some(), outcome),
        }
    }

    /// Attempts an eviction that will likely be refused. Some operators take that as the cue to move the pod.
    fn try_again(&mut self, pod: &Pod<'a>, budget_holds: bool, outcome: &mut Outcome) {
        let (retry, dry_run) = match eviction::refusal(pod) {
            // A webhook has no side effects in a dry run.
            Some((Refusal::Webhook, answer)) if answer.dry_run => (None, false),
            Some((Refusal::Budget, answer)) if !budget_holds => {
                (clock::read(answer.time).map(|time| clock::after_seconds(time, 1)), pod.is_member())
            }
            // A dry run keeps an endpoint from being evicted, by luck, before it is withdrawn.
            _ => (pod.history.eviction.as_ref().and_then(eviction::retry_time), pod.is_member()),
        };
        if let Some(retry) = retry.filter(|&retry| self.snapshot.now < retry) {
            return outcome.recheck_at(retry);
        }
        if !dry_run {
            self.take(pod);
        }
        outcome.request = Some(eviction::request(pod, dry_run));
    }

    fn take(&mut self, pod: &Pod<'a>) {
        if pod.is_live() {
            self.floors.take(pod);
            self.budgets.take(pod);
        }
    }
}
