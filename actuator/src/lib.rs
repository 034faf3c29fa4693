//! Watches a Kubernetes cluster and applies the Sluice planner's plans.
//!
//! `watch` feeds the [`index`] through [`state`]. [`slices`] turns what changed into snapshots, gets plans
//! from `planner`, and writes through `api`; [`termination`] does the same for drains.
//!
//! The public modules are the ones free of I/O, which the simulation drives. They are not part of the
//! compatibility promise.

mod api;
mod args;
mod events;
pub mod index;
mod leader;
mod metrics;
mod planner;
pub mod queue;
mod run;
pub mod slices;
pub mod state;
pub mod termination;
mod uninstall;
mod watch;

pub use args::Args;
pub use run::{Error, run};
