//! Watches a Kubernetes cluster and applies the Sluice planner's plans.
//!
//! `feed` passes what `watch` yields to [`state`], which holds the [`index`]. [`slices`] turns what changed into
//! snapshots for Services, [`drains`] for nodes and [`departures`] for namespaces. `sync` gets their plans from
//! `planner`, and writes through `api`. [`admission`] answers the API server's webhook calls.
//!
//! [`work()`] runs all three, and does all its I/O through [`outside`]. The simulation calls it too, which is why
//! some modules are public. They are not part of the compatibility promise.

pub mod admission;
mod api;
mod args;
mod aside;
pub mod back_off;
mod causes;
pub mod checked;
pub mod departures;
pub mod drains;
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
pub mod reply;
mod run;
pub mod schedule;
pub mod settings;
pub mod slices;
mod slots;
pub mod state;
mod sync;
mod uninstall;
mod watch;
mod work;

pub use args::Args;
pub use error::Error;
pub use run::run;
pub use work::work;
