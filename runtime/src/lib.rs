//! Telemetry, admin endpoints, TLS and shutdown for Sluice's servers.
