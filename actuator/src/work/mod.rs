//! When work runs, and how much of it at once. Nothing here knows what the work is.

mod back_off;
pub(crate) mod offload;
pub mod queue;
mod schedule;
mod slots;

pub use back_off::BackOff;
pub(crate) use schedule::Schedule;
pub use schedule::{Now, PLAN_LIFETIME};
pub(crate) use slots::Slots;
