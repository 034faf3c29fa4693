//! Watches a Kubernetes cluster and applies the Sluice planner's plans.
//!
//! `watch` feeds the [`index`]. Five jobs read it: [`slices`] for each Service, [`drains`] for each node,
//! [`departures`] for each namespace, [`outcomes`] for each pod that stops, and [`admission`] for each webhook call.
//! They reach the API server and the planner through [`cluster`]. [`work`] has their queues, and [`termination`] what
//! drains and departures share. [`traffic`] reads the gauges for departures and outcomes.
//!
//! [`state`] holds the index and the jobs' trackers, and [`lead()`] runs the first four jobs. The simulation calls it
//! too, which is why some modules are public. They are not part of the compatibility promise.

pub mod admission;
mod args;
mod causes;
pub mod cluster;
pub mod departures;
pub mod drains;
mod error;
pub mod index;
mod lead;
mod metrics;
pub mod outcomes;
mod run;
pub mod slices;
pub mod state;
pub mod termination;
pub mod traffic;
mod uninstall;
mod watch;
pub mod work;

pub use args::Args;
pub use error::Error;
pub use lead::lead;
pub use run::run;
