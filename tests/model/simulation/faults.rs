//! Decides what goes wrong, and how long everything takes.

use std::time::Duration;

use fastrand::Rng;
use tokio::time::Instant;

use crate::simulation::cluster::{Kind, Request, Status, Verb};

/// How long the API server works on a request before it gives up.
const REQUEST_LIFETIME_MS: u64 = 60_000;

pub(crate) struct Faults {
    pub(crate) rng: Rng,
    pub(crate) is_calm: bool,
    /// One write in this many lands late. Some races need a far worse network than others.
    late_odds: u32,
    /// One watch event in this many is held up for long.
    stall_odds: u32,
    /// Every fault is this many times rarer. A promise takes a dozen calls, which seldom all succeed in a storm.
    rarity: u32,
    outage: Option<Outage>,
    /// Until when something was last slow or failing.
    troubled_until: Option<Instant>,
}

/// What becomes of a request.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Delivery {
    Answered,
    /// It has no effect.
    Fails(Failure),
    /// It is carried out, but its sender is told otherwise.
    AnswerLost(Failure),
    /// Its sender gives up on it, and it is carried out after this time.
    LandsLate(Failure, Duration),
}

/// What a sender gets in place of the answer.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Failure {
    NotSent,
    Status(Status),
    BrokenConnection,
    Silence,
}

/// Some requests all fail in one way, for minutes.
#[derive(Debug)]
pub(crate) struct Outage {
    reach: Reach,
    failure: Failure,
    pub(crate) end: Instant,
}

#[derive(Debug, Clone, Copy)]
enum Reach {
    Everything,
    PodWrites,
    Evictions,
    Namespace(&'static str),
}

impl Faults {
    pub(crate) fn new(mut rng: Rng, has_admission: bool) -> Self {
        let (late_odds, stall_odds) = (if rng.bool() { 20 } else { 4 }, if rng.bool() { 40 } else { 10 });
        let rarity = if has_admission && rng.bool() { 6 } else { 1 };
        Self { rng, is_calm: false, late_odds, stall_odds, rarity, outage: None, troubled_until: None }
    }

    pub(crate) fn one_in(&mut self, odds: u32) -> bool {
        !self.is_calm && self.rng.u32(..odds * self.rarity) == 0
    }

    pub(crate) fn note_trouble(&mut self, lasts: Duration) {
        self.troubled_until = self.troubled_until.max(Some(Instant::now() + lasts));
    }

    pub(crate) fn was_troubled_since(&self, time: Instant) -> bool {
        self.troubled_until >= Some(time)
    }

    pub(crate) fn up_to(&mut self, milliseconds: u64) -> Duration {
        Duration::from_millis(self.rng.u64(..milliseconds))
    }

    /// The time that a message takes, one way.
    pub(crate) fn latency(&mut self) -> Duration {
        if self.one_in(12) { self.slow(1500) } else { self.up_to(20) }
    }

    fn slow(&mut self, milliseconds: u64) -> Duration {
        let time = self.up_to(milliseconds);
        self.note_trouble(time);
        time
    }

    /// How long a watch holds back its next event.
    pub(crate) fn watch_lag(&mut self) -> Duration {
        if self.one_in(self.stall_odds) { self.slow(30_000) } else { self.latency() }
    }

    pub(crate) fn begin_outage(&mut self) -> &Outage {
        let reach = self.pick([Reach::Everything, Reach::PodWrites, Reach::Evictions, Reach::Namespace("a")]);
        let statuses = [Status::Throttled, Status::InternalError, Status::Unavailable].map(Failure::Status);
        let failure = if self.one_in(4) { Failure::NotSent } else { self.pick(statuses) };
        let end = Instant::now() + Duration::from_secs(self.rng.u64(60..240));
        self.outage.insert(Outage { reach, failure, end })
    }

    pub(crate) fn delivery(&mut self, request: &Request) -> Delivery {
        use Failure::{BrokenConnection, NotSent, Silence};
        let status = Failure::Status;
        if let Some(outage) = self.outage.as_ref().filter(|outage| outage.reaches(request)) {
            Delivery::Fails(outage.failure)
        } else if self.one_in(15) {
            Delivery::Fails(self.pick([
                NotSent,
                BrokenConnection,
                status(Status::Throttled),
                status(Status::Unavailable),
            ]))
        } else if request.is_read() {
            Delivery::Answered
        } else if self.one_in(self.late_odds) {
            let failure =
                if self.one_in(8) { Silence } else { self.pick([BrokenConnection, status(Status::Timeout)]) };
            let longest = self.pick([2000, 10_000, REQUEST_LIFETIME_MS]);
            Delivery::LandsLate(failure, self.up_to(longest))
        } else if self.one_in(20) {
            Delivery::AnswerLost(self.pick([BrokenConnection, status(Status::InternalError)]))
        } else {
            Delivery::Answered
        }
    }

    pub(crate) fn pick<T: Copy, const N: usize>(&mut self, choices: [T; N]) -> T {
        choices[self.rng.usize(..N)]
    }
}

impl Outage {
    fn reaches(&self, request: &Request) -> bool {
        Instant::now() < self.end
            && match self.reach {
                Reach::Everything => true,
                Reach::PodWrites => request.kind == Kind::Pod && !request.is_read(),
                Reach::Evictions => request.verb == Verb::Evict,
                Reach::Namespace(namespace) => request.namespace == namespace,
            }
    }
}
