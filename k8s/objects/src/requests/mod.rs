//! A plan's writes as requests to the API server, each with its preconditions.

mod order;
mod slice;
mod termination;

pub use order::{Earlier, earlier, pods_of};
use serde::Serialize;
use serde_json::{Map, Value};
pub use slice::{slice_protobuf_request, slice_request};
use sluice_proto::planner::v1;
pub use termination::{object_path, termination_request, trial_patch};

/// The content type of a whole object.
pub const JSON: &str = "application/json";
/// The content type of an RFC 7386 patch.
pub const MERGE_PATCH: &str = "application/merge-patch+json";
/// The content type of a patch that merges lists by key.
pub const STRATEGIC_MERGE_PATCH: &str = "application/strategic-merge-patch+json";

/// The content type of a server-side apply.
pub const APPLY_PATCH: &str = "application/apply-patch+yaml";

/// One HTTP request to the API server.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Request<Body = String> {
    pub method: &'static str,
    pub path: String,
    pub content_type: &'static str,
    pub body: Body,
}

impl From<Request> for v1::ApiRequest {
    fn from(Request { method, path, content_type, body }: Request) -> Self {
        Self { method: method.into(), path, content_type: content_type.into(), body, read_first: Vec::new() }
    }
}

/// A write that no request can express.
#[derive(Debug, thiserror::Error)]
pub enum RequestError {
    #[error("the write has no valid {0}")]
    Lacks(&'static str),
    #[error("the write keeps {planned} omitted endpoints, but the slice has {known}")]
    Omitted { planned: u32, known: usize },
    #[error("the write deletes endpoints that the snapshot omitted")]
    DeletesOmitted,
    #[error("encoding the request: {0}")]
    Encode(#[from] serde_json::Error),
}

/// A name goes into a URL, so it must stay one path segment.
fn segment<'a>(field: &'static str, name: &'a str) -> Result<&'a str, RequestError> {
    let plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._:".contains(&byte));
    if plain && !["", ".", ".."].contains(&name) { Ok(name) } else { Err(RequestError::Lacks(field)) }
}

/// The API server takes an empty precondition as none at all.
fn precondition<'a>(field: &'static str, value: &'a str) -> Result<&'a str, RequestError> {
    if value.is_empty() { Err(RequestError::Lacks(field)) } else { Ok(value) }
}

/// A merge patch of a string map: null removes a key.
fn map_patch<'a>(set: impl IntoIterator<Item = (&'a String, &'a String)>, remove: &[String]) -> Value {
    let removed = remove.iter().map(|key| (key.clone(), Value::Null));
    let set = set.into_iter().map(|(key, value)| (key.clone(), value.as_str().into()));
    removed.chain(set).collect::<Map<_, _>>().into()
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Owner<'a> {
    api_version: &'a str,
    kind: &'a str,
    name: &'a str,
    uid: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    controller: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    block_owner_deletion: Option<bool>,
}

impl<'a> From<&'a v1::OwnerRef> for Owner<'a> {
    fn from(owner: &'a v1::OwnerRef) -> Self {
        Self {
            api_version: &owner.api_version,
            kind: &owner.kind,
            name: &owner.name,
            uid: &owner.uid,
            controller: owner.controller,
            block_owner_deletion: owner.block_owner_deletion,
        }
    }
}
