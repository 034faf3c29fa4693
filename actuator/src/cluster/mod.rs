//! All that the jobs send out of the process.
//!
//! [`Outside`] is the boundary. `api` and `events` sit above it, so the simulation runs them too. `real` implements
//! it with the `planner`, the instance `provider` and the `leader` election.

pub(crate) mod api;
pub(crate) mod config_map;
mod events;
pub(crate) mod gauge;
pub(crate) mod leader;
mod outside;
pub(crate) mod planner;
pub(crate) mod provider;
mod real;
mod reply;
pub(crate) mod target;

pub(crate) use api::{Api, ApiError};
pub(crate) use events::Events;
pub use outside::{Outside, Planning, ProviderCall, SendError};
pub use planner::PlannerError;
pub(crate) use real::Real;
pub use reply::Reply;
