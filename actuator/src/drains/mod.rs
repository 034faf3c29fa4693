//! Takes nodes through their drains, each under a key of its own.
//!
//! 1. `tracker` notices the changes that bear on a drain, and says which node to plan next.
//! 2. `snapshot` builds the planner's request, with what `instances` remembers.
//! 3. `guard` checks the plan against the snapshot.
//! 4. `confirm` has a node checked against the API server before it is called empty.
//! 5. `sync` calls the planner and sends the writes. The plan's asks go to `departures`.
//! 6. `report` shows how far each drain is.

mod args;
mod confirm;
mod guard;
mod instances;
mod report;
mod snapshot;
mod sync;
mod tracker;

pub(crate) use args::Args;
pub use snapshot::{DrainKey, NodeSnapshot};
pub(crate) use sync::{Access, Drains, View};
pub use tracker::{Accepted, Tracker};
