//! What surrounds an object. The field numbers are those of k8s.io/apimachinery's generated.proto files.

use prost::{DecodeError, Message, bytes::Bytes};

use super::fields::put;

/// The media type of this encoding.
pub const CONTENT_TYPE: &str = "application/vnd.kubernetes.protobuf";
const MAGIC: &[u8] = b"k8s\0";

/// An answer that cannot be read. It quotes nothing, since the answer may be a pod.
#[derive(Debug, thiserror::Error)]
pub enum Unreadable {
    #[error("the answer is not Kubernetes protobuf")]
    Envelope,
    #[error("the protobuf is garbled")]
    Garbled,
    #[error(transparent)]
    Decode(#[from] DecodeError),
}

/// Takes an object out of its envelope.
pub fn open(encoded: &Bytes) -> Result<Bytes, Unreadable> {
    let envelope = encoded.strip_prefix(MAGIC).ok_or(Unreadable::Envelope)?;
    Ok(Envelope::decode(encoded.slice_ref(envelope))?.raw)
}

pub(super) fn seal(api_version: &str, kind: &str, object: &[u8]) -> Vec<u8> {
    let mut type_meta = Vec::new();
    put(&mut type_meta, 1, api_version.as_bytes());
    put(&mut type_meta, 2, kind.as_bytes());
    let mut sealed = MAGIC.to_vec();
    put(&mut sealed, 1, &type_meta);
    put(&mut sealed, 2, object);
    sealed
}

#[derive(Message)]
struct Envelope {
    #[prost(bytes = "bytes", tag = 2)]
    raw: Bytes,
}

/// One page of a list of any kind.
#[derive(Message)]
pub struct List {
    #[prost(message, required, tag = 1)]
    pub metadata: ListMeta,
    #[prost(bytes = "bytes", repeated, tag = 2)]
    pub items: Vec<Bytes>,
}

#[derive(Message)]
pub struct ListMeta {
    #[prost(string, tag = 2)]
    pub resource_version: String,
    #[prost(string, tag = 3)]
    pub continue_token: String,
}

impl List {
    pub fn read(encoded: &Bytes) -> Result<Self, Unreadable> {
        Ok(Self::decode(open(encoded)?)?)
    }
}

/// One frame of a watch.
#[derive(Message)]
pub struct WatchEvent {
    #[prost(string, tag = 1)]
    pub kind: String,
    #[prost(message, required, tag = 2)]
    object: RawExtension,
}

#[derive(Message)]
struct RawExtension {
    #[prost(bytes = "bytes", tag = 1)]
    raw: Bytes,
}

impl WatchEvent {
    /// The object, still in its envelope.
    pub fn object(&self) -> &Bytes {
        &self.object.raw
    }
}

/// Why a request failed.
#[derive(Message)]
pub struct Status {
    #[prost(string, tag = 3)]
    pub message: String,
    #[prost(string, tag = 4)]
    pub reason: String,
    #[prost(message, required, tag = 5)]
    pub details: Details,
    #[prost(int32, tag = 6)]
    pub code: i32,
}

#[derive(Message)]
pub struct Details {
    #[prost(message, repeated, tag = 4)]
    pub causes: Vec<Cause>,
}

#[derive(Message)]
pub struct Cause {
    #[prost(string, tag = 1)]
    pub reason: String,
    #[prost(string, tag = 2)]
    pub message: String,
    #[prost(string, tag = 3)]
    pub field: String,
}

impl Status {
    pub fn read(encoded: &Bytes) -> Result<Self, Unreadable> {
        Ok(Self::decode(open(encoded)?)?)
    }
}
