//! Kubernetes label selectors and syntax, and the keys that Sluice reads and writes.
//!
//! Shared by Sluice's own programs. Its items are not part of the compatibility promise.

pub mod names;
mod selector;
pub mod syntax;

pub use selector::{Selector, SelectorError};
