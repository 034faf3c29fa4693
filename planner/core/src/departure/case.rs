//! The facts of one departure, gathered once for the gates.

use jiff::Timestamp;

use super::{
    facts::{answer, ask::Ask, pod::Pod, requests::Requests, snapshot::Snapshot},
    ledger::{Ledger, budgets::NoRoom, surge::Replacement},
};

pub(super) struct Case<'a> {
    pub snapshot: &'a Snapshot<'a>,
    pub pod: &'a Pod<'a>,
    pub ask: Ask,
    /// The record of other callers' evictions, as it should be now.
    pub requests: Option<Requests>,
    pub replacement: Replacement,
    /// Whether its ReplicaSet is to delete it, in the place of a pod that goes back.
    pub is_spare: bool,
    pub no_room: Option<NoRoom<'a>>,
}

impl<'a> Case<'a> {
    pub(super) fn new(
        snapshot: &'a Snapshot<'a>,
        pod: &'a Pod<'a>,
        ask: Ask,
        ledger: &mut Ledger<'a>,
    ) -> Self {
        Self {
            snapshot,
            pod,
            ask,
            requests: kept_requests(snapshot, pod),
            replacement: ledger.surge.replacement(pod),
            is_spare: ledger.spares.includes(pod),
            no_room: ledger.budgets.no_room_for(pod).filter(|_| !ask.disable_eviction),
        }
    }

    pub(super) fn now(&self) -> Timestamp {
        self.snapshot.now
    }

    /// The record, if somebody still wants the pod gone by it.
    pub(super) fn standing_requests(&self) -> Option<&Requests> {
        self.requests.as_ref().filter(|it| it.stands(self.snapshot.node_of(self.pod), self.now()))
    }

    /// Stops the time of callers' requests while somebody else would refuse the eviction in any case.
    pub(super) fn pause_while_blocked(&mut self) {
        let is_blocked =
            self.no_room.is_some() || self.pod.history.eviction.as_ref().is_some_and(answer::says_not_yet);
        let (now, stands) = (self.now(), self.standing_requests().is_some());
        if let Some(requests) = self.requests.as_mut().filter(|_| stands) {
            requests.pause_while(is_blocked, now);
        }
    }

    /// The grace to give in place of the pod's own: what its drain asks for, or what the deadline leaves. Never zero.
    pub(super) fn requested_grace(&self) -> Option<i64> {
        let left = self.ask.deadline.map(|deadline| deadline.seconds_from(self.now()));
        let cut = left.filter(|&left| left < self.ask.grace_seconds.unwrap_or(self.pod.grace_seconds()));
        Some(cut.or(self.ask.grace_seconds)?.max(1))
    }
}

/// A promise is kept even if the pod has opted out since, or Sluice is being uninstalled or only observes.
pub(super) fn kept_requests(snapshot: &Snapshot, pod: &Pod) -> Option<Requests> {
    let (requests, policy) = (pod.marks.requests.as_ref().filter(|_| !pod.is_finished())?, snapshot.policy);
    let counts =
        snapshot.admits(pod) || (requests.promised.is_some() && (policy.admission || policy.undoes_all));
    requests.kept(snapshot.node_of(pod), pod.is_released(), snapshot.now).filter(|_| counts)
}
