//! Watches that never end. Each yields [`crate::index::Change`]s to slim objects, and knows nothing of their use.

mod careful;
pub(crate) mod feed;
mod kinds;
mod protobuf;
mod retry;
mod slim;

pub(crate) use careful::careful;
pub(crate) use kinds::changes;
pub(crate) use slim::Slim;
