//! Instants, between the messages' form and jiff's.

use jiff::Timestamp;

/// The message for an instant.
pub fn to_message(time: Timestamp) -> sluice_proto::Timestamp {
    // Before 1970 jiff's nanoseconds are negative, while protobuf's must count forwards from an earlier second.
    let borrow = time.subsec_nanosecond() < 0;
    sluice_proto::Timestamp {
        seconds: time.as_second() - i64::from(borrow),
        nanos: time.subsec_nanosecond().rem_euclid(1_000_000_000),
    }
}

/// The instant in a message, or `None` if it is out of range.
pub fn from_message(time: &sluice_proto::Timestamp) -> Option<Timestamp> {
    Timestamp::new(time.seconds, time.nanos).ok()
}
