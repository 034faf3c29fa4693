//! What the watches have shown, in compact records. It does no I/O.
//!
//! Each store takes [`Change`]s and returns what differed, so that an event which changes nothing
//! ends here.

mod labels;
mod nodes;
mod pods;
mod relist;
mod services;
mod slice;
mod slices;

use std::{fmt, sync::Arc};

pub use labels::Labels;
pub use nodes::Nodes;
pub use pods::{Pod, Pods};
pub use relist::Relist;
pub use services::{Service, Services};
pub use slice::Slice;
pub use slices::Slices;

/// Everything that is watched all the time.
#[derive(Debug, Default)]
pub struct Index {
    pub pods: Pods,
    pub services: Services,
    pub nodes: Nodes,
    pub slices: Slices,
}

impl Index {
    /// Whether every watch has delivered a whole list. Until then, absence means nothing.
    pub fn is_synced(&self) -> bool {
        self.pods.is_synced()
            && self.services.is_synced()
            && self.nodes.is_synced()
            && self.slices.is_synced()
    }
}

/// One step of a watch.
#[derive(Debug, Clone)]
pub enum Change<T> {
    /// A list begins. It sends no deletes: whatever it has not `Put` by `ListDone` is gone.
    ListStarted,
    Put(T),
    Deleted(T),
    ListDone,
}

impl<T> Change<T> {
    pub fn map<U>(self, convert: impl FnOnce(T) -> U) -> Change<U> {
        match self {
            Self::ListStarted => Change::ListStarted,
            Self::Put(object) => Change::Put(convert(object)),
            Self::Deleted(object) => Change::Deleted(convert(object)),
            Self::ListDone => Change::ListDone,
        }
    }
}

/// An object before and after a change. At least one side is present.
#[derive(Debug)]
pub struct Diff<T> {
    pub old: Option<Arc<T>>,
    pub new: Option<Arc<T>>,
}

impl<T> Diff<T> {
    /// The sides that are present.
    pub fn sides(&self) -> impl Iterator<Item = &Arc<T>> {
        self.old.iter().chain(&self.new)
    }

    /// Whether the two sides disagree on something.
    pub fn differs<'a, V: PartialEq>(&'a self, part: impl Fn(&'a T) -> V) -> bool {
        self.old.as_deref().map(&part) != self.new.as_deref().map(&part)
    }
}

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
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

/// Whether one resourceVersion is later than another of the same resource.
///
/// Kubernetes orders them as numbers. Should they not be numbers, any other version counts as later.
pub fn is_later(version: &str, than: &str) -> bool {
    match (version.parse::<u128>(), than.parse::<u128>()) {
        (Ok(version), Ok(than)) => version > than,
        _ => version != than,
    }
}
