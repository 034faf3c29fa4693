//! What goes into a store, and what comes out of it.

use std::sync::Arc;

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
