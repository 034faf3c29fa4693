//! Instants and durations. Arithmetic saturates, so that no time in a request can cause a panic.

use jiff::{SignedDuration, Timestamp};

/// The instant in a message, moved into range if need be.
pub(super) fn read(time: Option<sluice_proto::Timestamp>) -> Option<Timestamp> {
    let time = time?;
    let nearest = if time.seconds < 0 { Timestamp::MIN } else { Timestamp::MAX };
    let whole = Timestamp::from_second(time.seconds).unwrap_or(nearest);
    Some(after(whole, SignedDuration::from_nanos(time.nanos.into())))
}

pub(super) fn message(time: Timestamp) -> sluice_proto::Timestamp {
    sluice_proto::Timestamp {
        seconds: time.as_second() - i64::from(time.subsec_nanosecond() < 0),
        nanos: time.subsec_nanosecond().rem_euclid(1_000_000_000),
    }
}

pub(super) fn after(time: Timestamp, duration: SignedDuration) -> Timestamp {
    let nearest = if duration.is_negative() { Timestamp::MIN } else { Timestamp::MAX };
    time.checked_add(duration).unwrap_or(nearest)
}

pub(super) fn after_seconds(time: Timestamp, seconds: i64) -> Timestamp {
    after(time, SignedDuration::from_secs(seconds))
}

/// Reads a duration such as `90s` or `1h30m`.
pub(super) fn parse_duration(text: &str) -> Option<SignedDuration> {
    match text.trim() {
        "0" => Some(SignedDuration::ZERO),
        text => text.parse().ok().filter(|duration: &SignedDuration| !duration.is_negative()),
    }
}
