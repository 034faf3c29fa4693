//! Kubernetes' protobuf encoding, which costs the API server far less than JSON. Pods and slices use it.

mod envelope;
mod fields;
mod slice;
mod slice_body;

pub use envelope::{CONTENT_TYPE, Cause, Details, List, Status, Unreadable, WatchEvent, open};
pub use slice::{StoredEndpoint, StoredSlice};
pub(crate) use slice_body::slice_body;
