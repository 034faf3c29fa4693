//! Watches that never end. Each yields [`crate::index::Change`]s to slim objects, and knows nothing of their use.
//!
//! Lists are consistent reads. The API server's cache would be faster, but with several API servers it can show a state
//! older than one that has already been acted on.

mod careful;
pub(crate) mod feed;
mod kinds;
mod protobuf;
mod retry;
mod routes;
mod slim;

pub(crate) use careful::careful;
pub(crate) use kinds::changes;
pub(crate) use slim::Slim;
