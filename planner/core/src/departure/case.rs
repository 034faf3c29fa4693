//! The facts of one departure, gathered once for the rules that follow.

use jiff::Timestamp;
use sluice_proto::planner::v1::{self, Turn};

use super::{
    budgets::NoRoom, ledger::Ledger, pod::Pod, requests::Requests, snapshot::Snapshot, surge::Replacement,
};
use crate::view::clock;

/// What a node's drain asks of a pod.
#[derive(Clone, Copy)]
pub(crate) struct Ask {
    pub turn: Turn,
    pub start: Option<Timestamp>,
    pub deadline: Option<Timestamp>,
}

impl Ask {
    /// For a pod that no drain waits for.
    pub(super) const NOTHING: Self = Self { turn: Turn::Later, start: None, deadline: None };

    pub(super) fn read(ask: &v1::Ask) -> Self {
        Self { turn: ask.turn(), start: clock::read(ask.start_time), deadline: clock::read(ask.deadline) }
    }
}

pub(super) struct Case<'a> {
    pub snapshot: &'a Snapshot<'a>,
    pub pod: &'a Pod<'a>,
    pub ask: Ask,
    /// Other callers' evictions that still stand.
    pub requests: Option<Requests>,
    pub replacement: Replacement,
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
            requests: standing_requests(snapshot, pod),
            replacement: ledger.surge.replacement(pod),
            no_room: ledger.budgets.no_room_for(pod),
        }
    }

    pub(super) fn now(&self) -> Timestamp {
        self.snapshot.now
    }

    /// When the first of the standing evictions came, if there is any.
    pub(super) fn first_request(&self) -> Option<Timestamp> {
        self.requests.as_ref()?.first_time()
    }

    pub(super) fn give_way_time(&self) -> Option<Timestamp> {
        self.requests.as_ref()?.give_way_time(self.snapshot.policy)
    }

    /// The grace that its requesters gave, if they gave one. Never zero.
    pub(super) fn requested_grace(&self) -> Option<i64> {
        Some(self.requests.as_ref()?.grace_seconds()?.max(1))
    }

    /// Whether a replacement, once it is ready, makes the room that its budget lacks.
    pub(super) fn replacing_makes_room(&self, ledger: &Ledger<'a>) -> bool {
        match self.pod.is_released() {
            true => self.no_room.is_some() && !self.replacement.is_ready(),
            false => {
                self.no_room.as_ref().is_some_and(NoRoom::is_one_pod_short)
                    && ledger.surge.can_replace(self.pod)
            }
        }
    }
}

pub(super) fn standing_requests(snapshot: &Snapshot, pod: &Pod) -> Option<Requests> {
    let requests = pod.marks.requests.as_ref().filter(|_| snapshot.admits(pod) && !pod.is_finished())?;
    requests.standing(snapshot.node_of(pod), pod.is_released(), snapshot.now)
}
