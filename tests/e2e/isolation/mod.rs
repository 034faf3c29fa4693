//! One odd or slow thing delays nothing else: a bystander's work finishes while another tenant's fault is in place.
//!
//! `make bench-isolation` times the same faults. The planner's own limits are in `planner/callers.rs`.

mod drains;
mod outages;
mod site;
mod slices;
