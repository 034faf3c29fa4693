//! Running Sluice in production: planner replicas, failover, telemetry, and the promised names.

mod failover;
mod replicas;
mod site;
mod traces;
