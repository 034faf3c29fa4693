//! One tenant's faults and another tenant's work, shared by the isolation tests and `make bench-isolation`.
//!
//! On one [`Site`], a [`FaultyTenant`] keeps a [`Fault`] in place while a [`Bystander`] does its usual work.

mod bystander;
pub mod callers;
mod fault;
mod faulty_tenant;
mod provider;
mod site;
mod webhook;

pub use bystander::Bystander;
pub use fault::{Fault, Outage};
pub use faulty_tenant::FaultyTenant;
pub use site::Site;
