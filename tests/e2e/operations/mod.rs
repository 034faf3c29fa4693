//! Running Sluice in production: planner replicas, failover, telemetry, and the promised names.

mod dashboard;
mod failover;
mod names;
mod replicas;
mod revision;
mod site;
mod traces;
