//! The pods whose eviction a review has let through, with nothing else to do for them. Nearly all are gone a moment
//! later, so they get no plan of their own unless they stay.

use std::collections::BTreeMap;

use sluice_plan::shared::LANDING;
use tokio::time::Instant;

use crate::index::Key;

#[derive(Debug, Default)]
pub(super) struct LetThrough {
    /// When each should have begun to terminate. `None` once it has.
    pods: BTreeMap<Key, Option<Instant>>,
    /// No later than the earliest of those.
    next_due: Option<Instant>,
}

impl LetThrough {
    pub(super) fn put(&mut self, pod: &Key, is_terminating: bool, now: Instant) {
        let due = self.pods.entry(pod.clone()).or_default();
        *due = (!is_terminating).then(|| due.unwrap_or(now + LANDING.unsigned_abs()));
        self.next_due = self.next_due.or(*due);
    }

    pub(super) fn remove(&mut self, pod: &Key) {
        self.pods.remove(pod);
    }

    pub(super) fn contains(&self, pod: &Key) -> bool {
        self.pods.contains_key(pod)
    }

    pub(super) fn within(&self, namespace: &str) -> impl Iterator<Item = &Key> {
        self.pods.range(Key::all_in(namespace)).map(|(key, _)| key)
    }

    pub(super) fn next_due(&self) -> Option<Instant> {
        self.next_due
    }

    /// Removes the pods that have stayed.
    pub(super) fn take_due(&mut self, now: Instant) -> Vec<Key> {
        if self.next_due.is_none_or(|due| now < due) {
            return Vec::new();
        }
        let stayed =
            self.pods.extract_if(.., |_, due| due.is_some_and(|it| it <= now)).map(|(key, _)| key).collect();
        self.next_due = self.pods.values().flatten().min().copied();
        stayed
    }
}
