//! The names that objects are filed under.

use std::{fmt, ops::Range, sync::Arc};

/// A name that is cheap to copy.
pub type Name = Arc<str>;

/// A namespaced object's identity.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key {
    pub namespace: Name,
    pub name: Name,
}

impl Key {
    pub fn new(namespace: &str, name: &str) -> Self {
        Self { namespace: namespace.into(), name: name.into() }
    }

    /// Every key of the namespace, for a sorted collection.
    pub(crate) fn all_in(namespace: &str) -> Range<Self> {
        Self::new(namespace, "")..Self::new(&format!("{namespace}\0"), "")
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}
