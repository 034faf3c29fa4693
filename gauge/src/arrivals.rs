//! How many connections and datagrams have lately come to a pod from outside.

use std::{
    collections::VecDeque,
    time::{Duration, Instant},
};

use crate::{counters::Counts, sockets::Socket};

/// What the counts cover, and how long a connection is listed after its last data.
pub(crate) const WINDOW: Duration = Duration::from_secs(2);

pub(crate) struct Arrived {
    pub connections: u64,
    pub datagrams: u64,
}

#[derive(Default)]
pub(crate) struct Arrivals {
    /// The kernel's counts at the last reading, and when that was.
    last: Option<(Instant, Counts)>,
    /// What came between two readings, with the time of the earlier one.
    steps: VecDeque<(Instant, Arrived)>,
    /// The kernel's count includes the pod's connections to itself, and a proxy in the pod makes one for each probe.
    calls_itself: bool,
    found_from_outside: u64,
}

impl Arrivals {
    /// The kernel's counts at the last reading.
    pub(crate) fn last(&self) -> Option<Counts> {
        self.last.map(|(_, counts)| counts)
    }

    /// Notes an accepted connection that no reading has shown before.
    pub(crate) fn found(&mut self, socket: &Socket) {
        self.calls_itself |= socket.is_local;
        self.found_from_outside += u64::from(!socket.is_local);
    }

    /// Ends a reading. Returns the time that the last readings cover, and what came in it.
    pub(crate) fn add(&mut self, now: Instant, counts: Counts, has_found_all: bool) -> (Duration, Arrived) {
        let found = std::mem::take(&mut self.found_from_outside);
        if let Some((time, last)) = self.last.replace((now, counts)) {
            let connections = if self.calls_itself && has_found_all {
                found
            } else {
                counts.connections.saturating_sub(last.connections)
            };
            let datagrams = counts.datagrams.saturating_sub(last.datagrams);
            self.steps.push_back((time, Arrived { connections, datagrams }));
        }
        while self.steps.get(1).is_some_and(|(time, _)| WINDOW <= now - *time) {
            self.steps.pop_front();
        }
        let sum = |of: fn(&Arrived) -> u64| self.steps.iter().map(|(_, it)| of(it)).sum();
        let window = self.steps.front().map_or(Duration::ZERO, |(time, _)| now - *time);
        (window, Arrived { connections: sum(|it| it.connections), datagrams: sum(|it| it.datagrams) })
    }
}
