//! Reads the traffic of leaving pods from the gauges, and learns each Service's delay from what the plans make of it.
//!
//! 1. `tracker` says which pods to read, and sums up what was seen of each.
//! 2. `reader` calls the gauges. Its readings reach snapshots and outcomes through the index.
//! 3. `delays` stores the measured delays, and brings them to the other replicas.

mod delays;
mod reader;
mod tracker;

pub(crate) use delays::keep_delays;
pub(crate) use reader::{Access, gauges_at, read};
pub use tracker::Tracker;
