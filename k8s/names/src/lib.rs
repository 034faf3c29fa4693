//! Kubernetes label selectors and syntax, and the keys that Sluice reads and writes.
//!
//! Shared by Sluice's own programs. Its items are not part of the compatibility promise.

mod keys;
mod selector;
pub mod syntax;

pub use keys::*;
pub use selector::{Selector, SelectorError};
