//! Publishes EndpointSlices.
//!
//! A change reaches the API server in these steps. Only `sync` does I/O.
//!
//! 1. `tracker` marks the Services that it affects and queues them.
//! 2. `ownership` says whether a Service is ours, and which of its slices.
//! 3. `snapshot` builds the planner's request, partial where it can be.
//! 4. `guard` checks the plan against the snapshot and turns it into requests.
//! 5. `confirm` has a removal checked against the API server if it undoes somebody else's write.
//! 6. `sync` calls the planner, sends the writes, and tells `tracker` how they went.
//!
//! Two things stop the writes: `shadow` mode, which only reports, and a `rival` that still writes. At the start,
//! `gone` reads from the slices which Nodes were deleted.

mod confirm;
pub(crate) mod gone;
mod guard;
mod metrics;
mod ownership;
mod pending;
mod refusals;
mod rival;
mod settings;
mod shadow;
mod snapshot;
mod sync;
#[cfg(test)]
mod tests;
mod tracker;

pub use guard::Refusal;
pub use pending::Removals;
pub use settings::{Mode, Settings};
pub use shadow::Shadow;
pub use snapshot::ServiceSnapshot;
pub(crate) use sync::{Access, Publisher};
pub use tracker::{Outcome, Tracker};
