//! Seeded tests that need no cluster: plans beside an independent checker, and the actuator in a simulation.

mod properties;
mod simulation;
