//! Instants and durations. Arithmetic saturates, so that no time in a request can cause a panic.

use jiff::{SignedDuration, Timestamp};

use crate::InvalidRequest;

/// The field `now` of a request.
pub(crate) fn read_now(now: Option<sluice_proto::Timestamp>) -> Result<Timestamp, InvalidRequest> {
    let now = now.ok_or_else(|| InvalidRequest::new("now", "is required"))?;
    (read(Some(now)).filter(|read| message(*read) == now))
        .ok_or_else(|| InvalidRequest::new("now", "is out of range"))
}

/// The earliest time at which a plan wants to be made again.
#[derive(Clone, Copy)]
pub(crate) struct Recheck {
    now: Timestamp,
    earliest: Option<Timestamp>,
}

impl Recheck {
    pub(crate) fn new(now: Timestamp) -> Self {
        Self { now, earliest: None }
    }

    /// A time that has passed is dropped, and so is one that never comes.
    pub(crate) fn at(&mut self, time: impl Into<Option<Timestamp>>) {
        let time = time.into().filter(|&time| self.now < time && time < Timestamp::MAX);
        self.earliest = self.earliest.into_iter().chain(time).min();
    }

    pub(crate) fn time(self) -> Option<Timestamp> {
        self.earliest
    }
}

/// The instant in a message, moved into range if need be.
pub(crate) fn read(time: Option<sluice_proto::Timestamp>) -> Option<Timestamp> {
    let time = time?;
    let nearest = if time.seconds < 0 { Timestamp::MIN } else { Timestamp::MAX };
    let whole = Timestamp::from_second(time.seconds).unwrap_or(nearest);
    Some(after(whole, SignedDuration::from_nanos(time.nanos.into())))
}

pub(crate) fn message(time: Timestamp) -> sluice_proto::Timestamp {
    sluice_proto::Timestamp {
        seconds: time.as_second() - i64::from(time.subsec_nanosecond() < 0),
        nanos: time.subsec_nanosecond().rem_euclid(1_000_000_000),
    }
}

pub(crate) fn after(time: Timestamp, duration: SignedDuration) -> Timestamp {
    let nearest = if duration.is_negative() { Timestamp::MIN } else { Timestamp::MAX };
    time.checked_add(duration).unwrap_or(nearest)
}

pub(crate) fn after_seconds(time: Timestamp, seconds: i64) -> Timestamp {
    after(time, SignedDuration::from_secs(seconds))
}

/// Whether a stored time can be true. Another leader's clock may be a little ahead, but no more.
pub(crate) fn has_come(time: Timestamp, now: Timestamp) -> bool {
    time <= after_seconds(now, 60)
}

/// Reads a duration such as `90s` or `1h30m`.
pub(crate) fn parse_duration(text: &str) -> Option<SignedDuration> {
    match text.trim() {
        "0" => Some(SignedDuration::ZERO),
        text => text.parse().ok().filter(|duration: &SignedDuration| !duration.is_negative()),
    }
}
