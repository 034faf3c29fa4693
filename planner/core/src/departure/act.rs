//! The moves that `step` chooses between. Each says what the pod's marks should be, and spends from the ledger.

use jiff::Timestamp;
use sluice_proto::planner::v1::{self, PodStep, termination_write::Action};

use super::{
    answer, blocker,
    case::Case,
    ladder::Way,
    ledger::Ledger,
    marks::{Marks, Readiness, Release},
    notes,
    outcome::Outcome,
    phase::Phase,
    readiness,
    requests::CALLERS_RETRY,
    verdict::{Attempt, Exit},
};
use crate::view::clock;

pub(super) struct Move<'m, 'a> {
    pub case: &'m Case<'a>,
    pub ledger: &'m mut Ledger<'a>,
    pub outcome: &'m mut Outcome<'a>,
}

impl<'a> Move<'_, 'a> {
    pub(super) fn now(&self) -> Timestamp {
        self.case.now()
    }

    pub(super) fn delete_for_deadline(&mut self, grace: i64) {
        self.ledger.take(self.case.pod);
        self.outcome.step = PodStep::Deleting;
        self.outcome.send("Delete", Action::Delete(v1::Deletion { grace_seconds: Some(grace) }));
        self.outcome.notes.push(notes::deleted_for_deadline(self.case.pod));
    }

    pub(super) fn await_exit(&mut self) {
        let blocker = match self.case.ask.node_unreachable {
            true => blocker::node_unreachable(self.case.pod),
            false => blocker::terminating(self.case.pod, self.now()),
        };
        self.outcome.wait(PodStep::Terminating, blocker);
        self.outcome.recheck.at(self.case.pod.deletion_time());
    }

    pub(super) fn pause(&mut self) {
        if self.case.pod.is_out_of_service() {
            self.ledger.take(self.case.pod);
        }
    }

    /// Keeps only the record that Sluice has stood aside, which admission still needs.
    pub(super) fn clear_marks(&mut self) {
        let requests = self.outcome.marks.requests.take().filter(|it| it.stood_aside.is_some());
        self.outcome.marks = Marks { requests, ..Marks::default() };
    }

    pub(super) fn attempt(&mut self, attempt: Option<Attempt>) {
        let Some(attempt) = attempt else { return };
        if attempt == Attempt::Real {
            self.ledger.take(self.case.pod);
        }
        // Grace 0 frees the pod's name while a partitioned kubelet may still be running it.
        let grace_seconds = self.case.requested_grace().or((self.case.pod.grace_seconds() <= 0).then_some(1));
        let dry_run = attempt == Attempt::DryRun;
        self.outcome.send(
            if dry_run { "Probe" } else { "Evict" },
            Action::Evict(v1::Eviction { dry_run, grace_seconds }),
        );
    }

    pub(super) fn release(&mut self, release: Release) {
        self.ledger.surge.take(self.case.pod);
        let requests = self.outcome.marks.requests.take();
        self.outcome.marks =
            Marks { held_since: Some(self.now()), release: Some(release), requests, ..Marks::default() };
    }

    pub(super) fn give_back(&mut self) {
        self.outcome.marks.release = None;
        self.outcome.marks.release_failed = Some(self.now());
    }

    /// Takes the pod out of service, and waits for the slices to show it.
    pub(super) fn withdraw(&mut self, way: &Way<'a>, exit: Exit, since: Timestamp) {
        let Case { snapshot, pod, .. } = *self.case;
        self.outcome.marks.withdrawn = Some(since);
        self.outcome.marks.evicting = None;
        let is_stored = self.keep_out(way);
        let still_ready = way.unready && pod.message.ready;
        if still_ready && is_stored {
            let spends_budget = matches!(exit, Exit::Evict | Exit::ByCaller);
            readiness::make_unready(self.case, spends_budget, self.outcome);
        }
        let give_up = clock::after(clock::after(since, snapshot.policy.patience()), way.delay);
        if is_stored && !still_ready && give_up <= self.now() {
            self.outcome.notes.push(notes::withdrawal_not_shown(pod));
            return self.exit(exit);
        }
        self.outcome.wait(PodStep::Withdrawing, blocker::withdrawing(pod, way.services[0], since, false));
        self.outcome.recheck.at(give_up);
    }

    /// Gives the proxies time to hear of the withdrawal.
    pub(super) fn await_delay(&mut self, way: &Way<'a>, exit: Exit, shown: Timestamp) {
        let (pod, end) = (self.case.pod, clock::after(shown, way.delay));
        if self.keep_out(way) && end <= self.now() {
            return self.exit(exit);
        }
        let since = pod.marks.withdrawn.unwrap_or(shown);
        self.outcome.wait(PodStep::Withdrawing, blocker::withdrawing(pod, way.services[0], since, true));
        self.outcome.recheck.at(end);
    }

    /// Some callers ask only once, so Sluice does not wait for a retry for long.
    pub(super) fn await_caller(&mut self, way: &Way<'a>, exit: Exit, since: Timestamp) {
        let end = clock::after(since, CALLERS_RETRY);
        if self.keep_out(way) && (exit != Exit::ByCaller || end <= self.now()) {
            return self.exit(if exit == Exit::ByCaller { Exit::Evict } else { exit });
        }
        self.outcome.wait(PodStep::Evicting, blocker::awaiting_caller(self.case.pod, since));
        self.outcome.recheck.at(end);
    }

    /// Whether the pod is kept unready although the way no longer calls for that. It must come back first, or
    /// the room that it has reserved would keep it from being evicted.
    pub(super) fn is_held_in_vain(&self, way: &Way) -> bool {
        self.case.pod.marks.hold_lapse.is_some() && !way.unready
    }

    /// Spends the pod's room and keeps its withdrawal up. Returns whether the pod shows all that already.
    fn keep_out(&mut self, way: &Way<'a>) -> bool {
        let pod = self.case.pod;
        self.ledger.take(pod);
        self.outcome.marks.removed_labels.clone_from(&way.removed_labels);
        if way.unready {
            readiness::hold(self.case, self.outcome);
        }
        // The delay of a pod that is seen ready starts afresh, since the caller forgets what is not named here.
        let is_seen_ready = way.unready && pod.message.ready;
        if !way.services.is_empty() && !is_seen_ready {
            let services = way.services.iter().map(|service| service.message.name.clone()).collect();
            self.outcome.withdrawal = Some(v1::Withdrawal { pod: Some(pod.reference()), services });
        }
        let withdrawal = |it: &Marks| (it.withdrawn, it.hold_lapse, it.readiness);
        withdrawal(&self.outcome.marks) == withdrawal(&pod.marks)
    }

    pub(super) fn exit(&mut self, exit: Exit) {
        let (pod, now) = (self.case.pod, self.now());
        self.ledger.take(pod);
        self.outcome.step = PodStep::Evicting;
        match exit {
            Exit::HandBack => self.clear_marks(),
            Exit::ByCaller => self.outcome.marks.evicting = Some(now),
            Exit::Remain => {
                self.outcome.step = PodStep::Withdrawing;
                self.outcome.marks.evicting.get_or_insert(now);
            }
            Exit::DeleteAsAsked => {
                let grace = self.case.requested_grace().unwrap_or(pod.grace_seconds()).max(1);
                self.outcome.send("Delete", Action::Delete(v1::Deletion { grace_seconds: Some(grace) }));
            }
            Exit::Evict => {
                let mut retry = None;
                if let Some((kind, answer)) = pod.failed_eviction() {
                    self.outcome.wait(PodStep::Blocked, blocker::eviction_failed(pod, kind, answer));
                    retry = answer::retry_time(answer);
                }
                self.outcome.recheck.at(retry);
                self.attempt(retry.is_none_or(|retry| retry <= now).then_some(Attempt::Real));
            }
        }
    }

    pub(super) fn linger(&mut self, attempt: Option<Attempt>) {
        self.ledger.take(self.case.pod);
        self.outcome.marks =
            Marks { requests: self.outcome.marks.requests.take(), ..self.case.pod.marks.clone() };
        if self.outcome.marks.hold_lapse.is_some() && self.case.snapshot.admits(self.case.pod) {
            readiness::hold(self.case, self.outcome);
        }
        self.attempt(attempt);
    }

    /// Returns the pod to service. The result is its phase after that, unless the kubelet must be waited for.
    pub(super) fn put_back(&mut self) -> Option<Phase> {
        let (pod, now, marks) = (self.case.pod, self.now(), &mut self.outcome.marks);
        (marks.withdrawn, marks.evicting, marks.hold_lapse) = (None, None, None);
        marks.removed_labels.clear();
        // It stays released until it is ready, since a ReplicaSet with a pod too many deletes an unready one.
        marks.readiness = marks.readiness.filter(|_| pod.is_live()).map(|_| Readiness::Restoring(now));
        marks.readiness.is_none().then(|| Phase::in_service(pod))
    }

    /// The result is the pod's phase once it serves again, and has given back the room that it had reserved.
    pub(super) fn await_readiness(&mut self, since: Timestamp) -> Option<Phase> {
        readiness::restore(self.case, since, self.outcome).then(|| Phase::in_service(self.case.pod))
    }
}
