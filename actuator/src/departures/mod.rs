//! Takes pods through their departures, each namespace under a key of its own. Nothing in this folder does I/O.
//!
//! 1. `asks` holds what the drains ask of their pods, and `recorded` what admission has just stored on others.
//! 2. `tracker` notices the changes that bear on a departure, and says which namespace to plan next.
//! 3. `snapshot` gathers the planner's request, with what `history` remembers and what `spread` adds, and `draft`
//!    completes it.
//! 4. `vetted` is what is left of the plan once `guard` has checked it against the snapshot.
//! 5. `job` is one write, with the witnesses that must be read afresh before it is sent.
//! 6. `sync/departures.rs` calls the planner and sends the writes. The next plan does not wait for them.

mod asks;
mod draft;
mod guard;
mod history;
mod job;
mod recorded;
mod snapshot;
mod spread;
mod tracker;
mod vetted;

pub use draft::{Draft, Snapshot};
pub use job::{Fate, Job, Premise, Witness};
pub use recorded::Recorded;
pub(crate) use snapshot::essentials;
pub use tracker::Tracker;
pub use vetted::Vetted;
