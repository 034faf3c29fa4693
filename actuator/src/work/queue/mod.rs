//! A work queue with priorities, per-key back-off and fair shares. It does no I/O and is told the time.
//!
//! A key is handed to one worker at a time. A key that is added while it runs is run again afterwards.
//! This file follows each key, and `workers` decides whose turn it is.

mod priority;
#[cfg(test)]
mod tests;
mod workers;

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

pub use priority::Priority;
use tokio::time::Instant;

use self::workers::{Ticket, Workers};
use crate::work::BackOff;

const FIRST_RETRY: Duration = Duration::from_millis(5);
const LONGEST_RETRY: Duration = Duration::from_secs(10);
/// A new change may be the cure, so it waits no longer than this after a failure.
const RETRY_ON_CHANGE: Duration = Duration::from_secs(1);

/// Keys of type `K`, each of which belongs to a tenant of type `T`.
#[derive(Debug)]
pub struct Queue<K, T = K> {
    entries: BTreeMap<K, Entry>,
    delayed: BTreeSet<(Instant, K)>,
    workers: Workers<K, T>,
    tenant_of: fn(&K) -> T,
}

#[derive(Debug)]
struct Entry {
    priority: Priority,
    place: Place,
    back_off: BackOff,
}

#[derive(Debug, Clone, Copy)]
enum Place {
    Ready { ticket: Ticket },
    Delayed { until: Instant, soonest: Instant },
    Running { ticket: Ticket, again: Option<Priority> },
}

impl<K: Ord + Clone> Queue<K> {
    /// A queue in which each key is a tenant of its own.
    pub fn new(workers: usize) -> Self {
        Self::shared(workers, K::clone)
    }
}

impl<K: Ord + Clone, T: Ord + Clone> Queue<K, T> {
    /// A queue that lets one tenant run `workers` keys at once, and keeps a few more workers for the others.
    pub fn shared(workers: usize, tenant_of: fn(&K) -> T) -> Self {
        Self { entries: BTreeMap::new(), delayed: BTreeSet::new(), workers: Workers::new(workers), tenant_of }
    }

    /// Asks for a key to be run. A key that already waits keeps the more pressing priority.
    pub fn add(&mut self, key: &K, priority: Priority) {
        let Some(entry) = self.entries.get_mut(key) else {
            let tenant = (self.tenant_of)(key);
            self.workers.admit(&tenant);
            let place = Place::Ready { ticket: self.workers.line_up(&tenant, key.clone(), priority) };
            let back_off = BackOff::new(FIRST_RETRY, LONGEST_RETRY);
            self.entries.insert(key.clone(), Entry { priority, place, back_off });
            return;
        };
        match &mut entry.place {
            Place::Running { again, .. } => {
                *again = Some(again.map_or(priority, |again| again.min(priority)))
            }
            Place::Ready { ticket } if priority < entry.priority => {
                self.workers.promote(&(self.tenant_of)(key), *ticket, entry.priority, priority);
                entry.priority = priority;
            }
            Place::Ready { .. } => {}
            Place::Delayed { until, soonest } => {
                entry.priority = entry.priority.min(priority);
                self.delayed.remove(&(*until, key.clone()));
                *until = *soonest;
                self.delayed.insert((*until, key.clone()));
            }
        }
    }

    /// The next key to run, if one is due and a worker is free. End its run with `done` or `retry`.
    pub fn pop(&mut self, now: Instant) -> Option<K> {
        self.release_due(now);
        let (key, ticket) = self.workers.start(now)?;
        self.entries.get_mut(&key)?.place = Place::Running { ticket, again: None };
        Some(key)
    }

    /// Ends a run that succeeded.
    pub fn done(&mut self, key: &K) {
        let Some((_, again)) = self.stop(key) else { return };
        if let Some(again) = again {
            self.add(key, again);
        }
        self.workers.dismiss(&(self.tenant_of)(key));
    }

    /// Ends a run that failed. The key runs again after its back-off, and not before `at_least` has passed.
    pub fn retry(&mut self, key: &K, at_least: Duration, now: Instant) {
        let Some((mut entry, again)) = self.stop(key) else { return };
        let paused_until = entry.back_off.failed(now);
        let until = paused_until.max(now + at_least);
        let soonest = paused_until.min(now + RETRY_ON_CHANGE).max(now + at_least);
        self.delayed.insert((until, key.clone()));
        self.entries.insert(key.clone(), Entry { place: Place::Delayed { until, soonest }, ..entry });
        if let Some(again) = again {
            self.add(key, again);
        }
    }

    /// Makes the key's next failure count as its first.
    pub fn forget_failures(&mut self, key: &K) {
        if let Some(entry) = self.entries.get_mut(key) {
            entry.back_off.reset();
        }
    }

    /// The priority that a running key has been asked to run again with.
    pub fn asked_again(&self, key: &K) -> Option<Priority> {
        match self.entries.get(key)?.place {
            Place::Running { again, .. } => again,
            _ => None,
        }
    }

    /// The priority of a key that waits or runs.
    pub fn priority(&self, key: &K) -> Option<Priority> {
        self.entries.get(key).map(|entry| entry.priority)
    }

    /// When [`Self::pop`] may next have a key, if nothing is added and no run ends.
    pub fn next_due(&self) -> Option<Instant> {
        self.delayed.first().map(|(until, _)| *until).into_iter().chain(self.workers.next_due()).min()
    }

    /// How many keys wait to run.
    pub fn depth(&self) -> usize {
        self.workers.waiting() + self.delayed.len()
    }

    /// Whether nothing waits and nothing runs.
    pub fn is_idle(&self) -> bool {
        self.entries.is_empty()
    }

    fn stop(&mut self, key: &K) -> Option<(Entry, Option<Priority>)> {
        let Place::Running { ticket, again } = self.entries.get(key)?.place else { return None };
        self.workers.stop(&(self.tenant_of)(key), ticket);
        Some((self.entries.remove(key)?, again))
    }

    fn release_due(&mut self, now: Instant) {
        while self.delayed.first().is_some_and(|(until, _)| *until <= now)
            && let Some((_, key)) = self.delayed.pop_first()
            && let Some(entry) = self.entries.get_mut(&key)
        {
            let ticket = self.workers.line_up(&(self.tenant_of)(&key), key, entry.priority);
            entry.place = Place::Ready { ticket };
        }
    }
}
