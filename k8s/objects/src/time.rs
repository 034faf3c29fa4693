//! Instants, between the messages' form and jiff's.

use jiff::Timestamp;

/// The message for an instant.
pub fn to_message(time: Timestamp) -> sluice_proto::Timestamp {
    // jiff rounds towards zero, protobuf down.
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
