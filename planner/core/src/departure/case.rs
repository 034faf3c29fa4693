//! The facts of one departure, gathered once for the rules that follow.

use jiff::Timestamp;
use sluice_proto::planner::v1::{self, Turn};

use super::{
    budgets::NoRoom, deadline::Deadline, ledger::Ledger, pod::Pod, requests::Requests, snapshot::Snapshot,
    surge::Replacement,
};
use crate::view::clock;

/// What a node's drain asks of a pod.
#[derive(Clone, Copy)]
pub(crate) struct Ask {
    pub turn: Turn,
    pub start: Option<Timestamp>,
    pub deadline: Option<Deadline>,
    pub node_unreachable: bool,
    pub grace_seconds: Option<i64>,
    pub disable_eviction: bool,
}

impl Ask {
    /// For a pod that no drain waits for.
    pub(super) const NOTHING: Self = Self {
        turn: Turn::Later,
        start: None,
        deadline: None,
        node_unreachable: false,
        grace_seconds: None,
        disable_eviction: false,
    };

    pub(crate) fn read(ask: &v1::Ask) -> Self {
        let start = clock::read(ask.start_time);
        let set = clock::read(ask.deadline_set_time).or(start).unwrap_or(Timestamp::MIN);
        Self {
            turn: ask.turn(),
            start,
            deadline: clock::read(ask.deadline).map(|time| Deadline { time, set }),
            node_unreachable: ask.node_unreachable,
            grace_seconds: ask.grace_seconds,
            disable_eviction: ask.disable_eviction && ask.turn() == Turn::Now,
        }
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
            no_room: ledger.budgets.no_room_for(pod).filter(|_| !ask.disable_eviction),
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

    /// The grace to give in place of the pod's own: what was asked for, or what the deadline leaves. Never zero.
    pub(super) fn requested_grace(&self) -> Option<i64> {
        let of_callers = self.requests.as_ref().and_then(Requests::grace_seconds);
        let asked = of_callers.into_iter().chain(self.ask.grace_seconds).min();
        let left = self.ask.deadline.map(|deadline| deadline.seconds_from(self.now()));
        let cut = left.filter(|&left| left < asked.unwrap_or(self.pod.grace_seconds()));
        Some(cut.or(asked)?.max(1))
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
