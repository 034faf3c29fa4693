//! Watches a Kubernetes cluster and applies the Sluice planner's plans.
//!
//! `feed` passes what `watch` yields to [`state`], which holds the [`index`]. [`slices`] turns what changed into
//! snapshots, and [`termination`] does the same for drains. `sync` gets their plans from `planner`, and writes
//! through `api`.
//!
//! [`work()`] runs both, and does all its I/O through [`outside`]. The simulation calls it too, which is why
//! some modules are public. They are not part of the compatibility promise.

mod api;
mod args;
pub mod back_off;
mod causes;
mod error;
mod events;
mod feed;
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
mod sync;
pub mod termination;
mod uninstall;
mod watch;
mod work;

pub use args::Args;
pub use error::Error;
pub use run::run;
pub use work::work;
