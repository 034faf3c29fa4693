//! Sluice's planning rules, as pure functions from a snapshot to a plan.
//!
//! Nothing here does I/O, reads a clock or draws a random number. The messages are those of
//! [`sluice_proto`], so a caller can switch between this crate and the gRPC planner freely.

mod departure;
mod drain;
mod error;
mod membership;
mod route;
#[doc(hidden)]
pub mod shared;
mod slices;
mod stop_delay;
mod termination;
mod traffic;
mod view;

pub use departure::plan_departures;
pub use drain::plan_drains;
pub use error::InvalidRequest;
pub use slices::{plan_endpoints, plan_slices};
pub use termination::plan_termination;
