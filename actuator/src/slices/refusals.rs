//! What the API server has said against creating slices, for the next plan to work around.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use tokio::time::Instant;

use crate::index::Key;

const BAR: Duration = Duration::from_secs(5);

#[derive(Debug, Default)]
pub(super) struct Refusals {
    /// Names that belong to a slice of no Service, or of another.
    taken_names: BTreeMap<Key, BTreeSet<String>>,
    /// Services that are planned without creates, and until when. Creates come first in a plan, so one
    /// that is forbidden would otherwise keep a dead pod in service.
    bars: BTreeMap<Key, Instant>,
    bars_by_end: BTreeSet<(Instant, Key)>,
}

impl Refusals {
    pub(super) fn name_is_taken(&mut self, service: &Key, name: String) {
        self.taken_names.entry(service.clone()).or_default().insert(name);
    }

    pub(super) fn taken_names(&self, service: &Key) -> Vec<String> {
        self.taken_names.get(service).into_iter().flatten().cloned().collect()
    }

    pub(super) fn forget_names(&mut self, service: &Key) {
        self.taken_names.remove(service);
    }

    pub(super) fn bar_creates(&mut self, service: &Key, now: Instant) {
        let end = *self.bars.entry(service.clone()).or_insert(now + BAR);
        self.bars_by_end.insert((end, service.clone()));
    }

    pub(super) fn bars_creates(&self, service: &Key) -> bool {
        self.bars.contains_key(service)
    }

    /// A Service that may now try to create again.
    pub(super) fn lift_bar(&mut self, now: Instant) -> Option<Key> {
        self.next_due().filter(|end| *end <= now)?;
        let (_, service) = self.bars_by_end.pop_first()?;
        self.bars.remove(&service);
        Some(service)
    }

    pub(super) fn next_due(&self) -> Option<Instant> {
        self.bars_by_end.first().map(|(end, _)| *end)
    }

    pub(super) fn forget(&mut self, service: &Key) {
        self.forget_names(service);
        if let Some(end) = self.bars.remove(service) {
            self.bars_by_end.remove(&(end, service.clone()));
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.taken_names.is_empty() && self.bars.is_empty()
    }
}
