//! Records how it went whenever a Service's pod stops, whoever made it stop.
//!
//! 1. `tracker` notices each stop in the pod watch, with what `siblings` counts, and has the planner's core judge it.
//! 2. `recorder` counts the outcome, tells of it in an Event, and writes the `history`.

mod history;
mod recorder;
mod siblings;
mod tracker;

pub(crate) use recorder::{Access, View, record};
pub use tracker::{Judged, Tracker};
