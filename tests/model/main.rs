//! Seeded tests that need no cluster: plans beside an independent checker, and the actuator in a simulation.

mod properties;
mod simulation;

/// A history is mostly small JSON values, made and dropped.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;
