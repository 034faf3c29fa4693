//! Kubernetes objects to Sluice's messages, and plans to Kubernetes requests.
//!
//! Shared by Sluice's own programs. Its items are not part of the compatibility promise.

pub mod delays;
pub mod history;
mod kinds;
pub mod protobuf;
pub mod requests;
pub mod status;
pub mod time;

pub use kinds::*;
