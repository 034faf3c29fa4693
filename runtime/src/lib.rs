//! Telemetry, admin endpoints, TLS and shutdown for Sluice's servers.

pub mod admin;
pub mod duration;
pub mod shutdown;
pub mod telemetry;
pub mod tls;
