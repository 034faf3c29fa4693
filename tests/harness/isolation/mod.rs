//! One tenant's faults and another tenant's work, shared by the isolation tests and `make bench-isolation`.
//!
//! On one [`Site`], a [`Stranger`] keeps a [`Fault`] in place while a [`Bystander`] does its usual work.

mod bystander;
pub mod callers;
mod fault;
mod provider;
mod site;
mod stranger;
mod webhook;

pub use bystander::Bystander;
pub use fault::{Fault, Outage};
pub use site::Site;
pub use stranger::Stranger;
