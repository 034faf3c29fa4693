//! Takes pods through their departures, each namespace under a key of its own.
//!
//! 1. `asks` holds what the drains ask of their pods, and `recorded` what admission has just stored on others.
//! 2. `tracker` notices the changes that bear on a departure, and says which namespace to plan next.
//! 3. `snapshot` gathers the planner's request, with what `history` remembers and what `spread` adds, and `draft`
//!    completes it. `holds` says how many more pods may be made unready. A review gets less: `for_review`.
//! 4. `vetted` is what is left of the plan once `guard` has checked it against the snapshot.
//! 5. `job` is one write, with the witnesses that must be read afresh before it is sent. `watched` has the
//!    slices, the siblings and the Node that must be.
//! 6. `sync` calls the planner and sends the writes, each follow-up after those that it follows. The next plan does not
//!    wait for them.
//! 7. `report` shows how far each departure is.

mod asks;
mod draft;
mod for_review;
mod guard;
mod history;
mod holds;
mod job;
mod let_through;
mod recorded;
mod report;
mod snapshot;
mod spread;
mod sync;
mod tracker;
mod vetted;
mod warnings;
mod watched;

pub use draft::{Draft, NamespaceSnapshot};
pub use job::{Job, Witness};
pub use recorded::Recorded;
pub(crate) use snapshot::{essentials, of_pod};
pub(crate) use sync::{Access, Departures, View};
pub use tracker::Tracker;
pub use vetted::Vetted;
pub use warnings::Warnings;
