//! Watches a Kubernetes cluster and applies the Sluice planner's plans.
//!
//! `watch` feeds the [`index`] through [`state`]. [`slices`] turns what changed into snapshots, gets plans
//! from `planner`, and writes through `api`; [`termination`] does the same for drains.
//!
//! [`work()`] runs both, and does all its I/O through [`outside`]. The simulation calls it too, which is why
//! some modules are public. They are not part of the compatibility promise.

mod api;
mod args;
mod events;
pub mod index;
mod leader;
mod live;
mod metrics;
pub mod outside;
mod planner;
mod provider;
pub mod queue;
mod run;
pub mod slices;
pub mod state;
pub mod termination;
mod uninstall;
mod watch;
mod work;

pub use args::Args;
pub use run::{Error, run};
pub use work::work;
