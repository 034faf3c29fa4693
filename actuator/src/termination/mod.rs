//! What drains and departures share. Their plans both consist of `TerminationWrite`s.
//!
//! 1. `guard` checks each write of a plan, with the job's own rules.
//! 2. `writer` sends it, and learns its effect.
//! 3. `report` counts and logs it, and keeps the `board` from which `status` is published.
//!
//! `blockers`, `oldest` and `tally` are the metrics that both jobs' reports are built from.

pub(crate) mod blockers;
mod board;
pub(crate) mod guard;
mod oldest;
mod report;
mod settings;
pub(crate) mod status;
mod tally;
mod writer;

pub use guard::{Forbidden, Guarded};
pub(crate) use oldest::{Oldest, Stay};
pub(crate) use report::Reporter;
pub use settings::Settings;
pub(crate) use tally::Tally;
pub use writer::Effect;
pub(crate) use writer::{Lane, Writer};
