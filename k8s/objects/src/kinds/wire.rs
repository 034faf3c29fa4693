//! The parts that every kind shares, in Kubernetes' protobuf encoding.
//!
//! Text is read as bytes, because the API server stores invalid UTF-8 that reaches it as protobuf, and one such
//! object must not fail a whole list.

use jiff::Timestamp;
use prost::{Message, bytes::Bytes};
use sluice_proto::planner::v1;

use super::meta::{Annotations, Metadata, Time};

/// Declares messages, one field a line: `name: type = (what prost needs to know)`.
macro_rules! messages {
    ($($message:ident { $($field:ident: $type:ty = ($($prost:tt)*),)* })*) => {$(
        #[derive(Clone, PartialEq, Message)]
        pub(crate) struct $message {
            $(#[prost($($prost)*)] pub(crate) $field: $type,)*
        }
    )*};
}
pub(crate) use messages;

messages! {
    WireMetadata {
        name: Bytes = (bytes = "bytes", tag = 1),
        namespace: Bytes = (bytes = "bytes", tag = 3),
        uid: Bytes = (bytes = "bytes", tag = 5),
        resource_version: Bytes = (bytes = "bytes", tag = 6),
        generation: i64 = (int64, tag = 7),
        creation_timestamp: WireTime = (message, required, tag = 8),
        deletion_timestamp: WireTime = (message, required, tag = 9),
        deletion_grace_period_seconds: Option<i64> = (int64, optional, tag = 10),
        labels: Vec<WireEntry> = (message, repeated, tag = 11),
        annotations: Vec<WireEntry> = (message, repeated, tag = 12),
        owner_references: Vec<WireOwner> = (message, repeated, tag = 13),
        finalizers: Vec<Bytes> = (bytes = "bytes", repeated, tag = 14),
    }
    WireTime {
        seconds: Option<i64> = (int64, optional, tag = 1),
    }
    WireEntry {
        key: Bytes = (bytes = "bytes", tag = 1),
        value: Bytes = (bytes = "bytes", tag = 2),
    }
    WireOwner {
        kind: Bytes = (bytes = "bytes", tag = 1),
        name: Bytes = (bytes = "bytes", tag = 3),
        uid: Bytes = (bytes = "bytes", tag = 4),
        api_version: Bytes = (bytes = "bytes", tag = 5),
        controller: Option<bool> = (bool, optional, tag = 6),
        block_owner_deletion: Option<bool> = (bool, optional, tag = 7),
    }
    WireName {
        first_field: Bytes = (bytes = "bytes", tag = 1),
    }
}

pub(crate) fn text(bytes: Bytes) -> String {
    String::from_utf8_lossy(&bytes).into_owned()
}

pub(crate) fn pair(entry: WireEntry) -> (String, String) {
    (text(entry.key), text(entry.value))
}

/// An unset time is an empty message.
pub(crate) fn time(time: WireTime) -> Option<Time> {
    let nearest = |seconds| if seconds < 0 { Timestamp::UNIX_EPOCH } else { Timestamp::MAX };
    time.seconds.map(|seconds| Time(Timestamp::from_second(seconds).unwrap_or_else(|_| nearest(seconds))))
}

impl From<WireMetadata> for Metadata {
    fn from(wire: WireMetadata) -> Self {
        let is_read = |entry: &WireEntry| str::from_utf8(&entry.key).is_ok_and(Annotations::keeps);
        let kept = wire.annotations.into_iter().filter(is_read).map(pair).collect();
        let owner = |owner: WireOwner| v1::OwnerRef {
            api_version: text(owner.api_version),
            kind: text(owner.kind),
            name: text(owner.name),
            uid: text(owner.uid),
            controller: owner.controller,
            block_owner_deletion: owner.block_owner_deletion,
        };
        Self {
            namespace: text(wire.namespace),
            name: text(wire.name),
            uid: text(wire.uid),
            resource_version: text(wire.resource_version),
            generation: wire.generation,
            labels: wire.labels.into_iter().map(pair).collect(),
            annotations: Annotations { kept },
            creation_timestamp: time(wire.creation_timestamp),
            deletion_timestamp: time(wire.deletion_timestamp),
            deletion_grace_period_seconds: wire.deletion_grace_period_seconds,
            finalizers: wire.finalizers.into_iter().map(text).collect(),
            owner_references: wire.owner_references.into_iter().map(owner).collect(),
        }
    }
}
