//! Watches that never end. Each yields [`crate::index::Change`]s to slim objects, and knows nothing of their use.

mod careful;
mod kinds;
mod pods;
mod retry;
mod slim;

pub(crate) use careful::careful;
pub(crate) use kinds::{Watchable, changes};
pub(crate) use pods::follow as follow_pods;
pub(crate) use slim::Slim;
