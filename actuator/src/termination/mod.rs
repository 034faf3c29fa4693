//! Drains and terminates nodes.
//!
//! Every drain in the cluster is planned at once, in passes. Only `watch` and `sync` do I/O.
//!
//! 1. `tracker` notices the changes that bear on a drain, and says when a pass is due.
//! 2. `related` holds the kinds that `watch` follows only during a drain.
//! 3. `snapshot` builds the planner's request, with what `history` and `instances` remember.
//! 4. `guard` checks the plan against the snapshot and turns it into requests.
//! 5. `confirm` has a node checked against the API server before it is called empty.
//! 6. `sync` calls the planner, sends the writes, and gives `tracker` each `reply`.
//! 7. `unseen` holds the next pass back until the watches show those writes.
//! 8. `report` turns plans into Events and metrics.

mod args;
mod confirm;
mod guard;
mod history;
mod instances;
mod related;
mod reply;
mod report;
mod snapshot;
mod tracker;
mod unseen;

pub(crate) use args::Args;
pub(crate) use confirm::Witness;
pub use guard::Refusal;
pub use related::RelatedEvent;
pub use reply::Reply;
pub(crate) use report::Reporter;
pub use snapshot::Snapshot;
pub use tracker::{Settings, Tracker};
