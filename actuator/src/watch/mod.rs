//! Watches that never end. Each yields [`crate::index::Change`]s to slim objects, and knows nothing of their use.

mod careful;
mod kinds;
mod protobuf;
mod retry;
mod slim;

pub(crate) use careful::careful;
pub(crate) use kinds::{Watchable, changes};
pub(crate) use protobuf::follow;
pub(crate) use slim::Slim;
