//! Reads the kernel's socket counters in the network namespaces of one node's pods. It never sees a payload.
//!
//! 1. `server` answers the actuator, and keeps a `session` for each pod that it is asked about.
//! 2. `netns` finds the pod's namespace, and opens `sockets` and `counters` in it.
//! 3. `connection` follows each connection from one reading to the next, and `arrivals` counts the new ones.
//!
//! Its items are not part of the compatibility promise.
#![cfg(target_os = "linux")]

mod arrivals;
mod connection;
pub mod counters;
mod netns;
mod server;
mod session;
mod sockets;

pub use server::{Args, run};
