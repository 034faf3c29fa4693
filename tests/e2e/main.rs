//! Sluice's programs as real processes, against real API servers. It is one binary, so that it is linked once.

mod admission;
mod api;
mod cli;
mod deploy;
mod differential;
mod evictions;
mod faults;
mod field;
mod harness;
mod isolation;
mod operations;
mod parity;
mod pilot;
mod planner;
mod slices;
mod termination;
