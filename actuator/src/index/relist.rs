use std::collections::BTreeSet;

/// Finds the objects that were deleted while a watch was broken.
#[derive(Debug)]
pub struct Relist<K> {
    unseen: BTreeSet<K>,
    synced: bool,
}

impl<K> Default for Relist<K> {
    fn default() -> Self {
        Self { unseen: BTreeSet::new(), synced: false }
    }
}

impl<K: Ord> Relist<K> {
    pub fn start(&mut self, known: impl Iterator<Item = K>) {
        self.unseen = known.collect();
    }

    pub fn saw(&mut self, key: &K) {
        self.unseen.remove(key);
    }

    /// The keys that the list did not have.
    pub fn finish(&mut self) -> BTreeSet<K> {
        self.synced = true;
        std::mem::take(&mut self.unseen)
    }

    /// Whether some objects are still as they were before the list that is under way.
    pub fn is_under_way(&self) -> bool {
        !self.unseen.is_empty()
    }

    /// Whether any list has finished.
    pub fn is_synced(&self) -> bool {
        self.synced
    }
}
