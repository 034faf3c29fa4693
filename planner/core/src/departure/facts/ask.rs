//! What one of Sluice's own drains asks of a pod.

use jiff::Timestamp;
use sluice_proto::planner::v1::{self, Turn};

use super::deadline::Deadline;
use crate::view::clock;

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
    pub(crate) const NOTHING: Self = Self {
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
