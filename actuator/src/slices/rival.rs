//! Notices that kube-controller-manager still writes a Service's slices, and stands back from that Service.
//!
//! Two controllers that undo each other's writes flood every proxy in the cluster. While upstream writes,
//! it keeps the slices right by itself; once it has been silent for [`SILENCE`], we catch up. Whoever may write
//! a slice can use upstream's name, so a write says nothing about any other Service.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use jiff::Timestamp;
use tokio::time::Instant;

use crate::index::Key;

/// Also the longest that slices can be stale after upstream has stopped.
pub(crate) const SILENCE: Duration = Duration::from_secs(10);

#[derive(Debug, Default)]
pub(super) struct Rival {
    /// The latest write of upstream's that each Service's slices have shown. An adopted slice names upstream
    /// for good, so only a later time than this says that it still runs.
    last_writes: BTreeMap<Key, Timestamp>,
    pauses: BTreeMap<Key, Instant>,
    pauses_by_end: BTreeSet<(Instant, Key)>,
}

impl Rival {
    /// `is_news` is false for the first list, which shows the past.
    pub(super) fn saw_write(&mut self, service: Key, time: Timestamp, is_news: bool, now: Instant) {
        if self.last_writes.get(&service).is_some_and(|last| time <= *last) {
            return;
        }
        self.last_writes.insert(service.clone(), time);
        if is_news {
            if let Some(end) = self.pauses.insert(service.clone(), now + SILENCE) {
                self.pauses_by_end.remove(&(end, service.clone()));
            }
            self.pauses_by_end.insert((now + SILENCE, service));
        }
    }

    pub(super) fn writes(&self, service: &Key) -> bool {
        self.pauses.contains_key(service)
    }

    /// The Services that upstream has written lately.
    pub(super) fn services(&self) -> impl ExactSizeIterator<Item = &Key> {
        self.pauses.keys()
    }

    /// A Service on which upstream has now been silent for long enough.
    pub(super) fn resume(&mut self, now: Instant) -> Option<Key> {
        self.next_due().filter(|end| *end <= now)?;
        let (_, service) = self.pauses_by_end.pop_first()?;
        self.pauses.remove(&service);
        Some(service)
    }

    pub(super) fn next_due(&self) -> Option<Instant> {
        self.pauses_by_end.first().map(|(end, _)| *end)
    }

    /// Forgets the past writes to a Service that has no slice left. A pause runs on to its end.
    pub(super) fn forget(&mut self, service: &Key) {
        self.last_writes.remove(service);
    }
}
