//! Cluster harness, end-to-end tests, simulation and benchmarks.
