//! When each node or namespace is planned: on a change, after a failure, or when its last plan asked to be.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use jiff::Timestamp;
use sluice_objects::time::from_message;
use tokio::time::Instant;

use super::queue::{Priority, Queue};

const PLANS_AT_ONCE: usize = 32;
const FIRST_RETRY: Duration = Duration::from_millis(250);
/// Bounds the harm of a wall clock that jumps.
const LONGEST_WAIT: Duration = Duration::from_secs(60);
/// A write that has not started this long after its snapshot was taken is planned afresh. The planner may be
/// slow or a slot long in coming, and no precondition covers the other objects that the plan rests on.
pub const PLAN_LIFETIME: Duration = Duration::from_secs(5);

/// One moment on both clocks. Plans speak of the wall clock, and timers run on the other.
#[derive(Debug, Clone, Copy)]
pub struct Now {
    pub wall: Timestamp,
    pub instant: Instant,
}

impl Now {
    /// The instant at which to plan again for a plan's `recheck_time`.
    pub(crate) fn recheck(self, time: Option<&sluice_proto::Timestamp>) -> Option<Instant> {
        let wait: Duration = from_message(time?)?.duration_since(self.wall).try_into().unwrap_or_default();
        Some(self.instant + wait.min(LONGEST_WAIT))
    }
}

#[derive(Debug)]
pub(crate) struct Schedule<K> {
    queue: Queue<K>,
    rechecks: BTreeMap<K, Instant>,
    by_time: BTreeSet<(Instant, K)>,
}

impl<K: Ord + Clone> Schedule<K> {
    pub(crate) fn new() -> Self {
        Self { queue: Queue::new(PLANS_AT_ONCE), rechecks: BTreeMap::new(), by_time: BTreeSet::new() }
    }

    pub(crate) fn add(&mut self, key: &K) {
        self.queue.add(key, Priority::Normal);
    }

    /// For work that nobody waits for.
    pub(crate) fn add_chore(&mut self, key: &K) {
        self.queue.add(key, Priority::Housekeeping);
    }

    /// Replaces the key's earlier recheck.
    pub(crate) fn recheck(&mut self, key: &K, at: Option<Instant>) {
        if let Some(old) = self.rechecks.remove(key) {
            self.by_time.remove(&(old, key.clone()));
        }
        if let Some(at) = at {
            self.rechecks.insert(key.clone(), at);
            self.by_time.insert((at, key.clone()));
        }
    }

    /// Keeps the key's earlier recheck if that comes sooner.
    pub(crate) fn recheck_by(&mut self, key: &K, at: Instant) {
        if self.rechecks.get(key).is_none_or(|old| at < *old) {
            self.recheck(key, Some(at));
        }
    }

    /// The next key to plan. [`Self::finish`] must follow.
    pub(crate) fn pop(&mut self, now: Instant) -> Option<K> {
        while let Some((_, key)) = self.by_time.first().filter(|(at, _)| *at <= now).cloned() {
            self.recheck(&key, None);
            self.add(&key);
        }
        self.queue.pop(now)
    }

    pub(crate) fn finish(&mut self, key: &K, succeeded: bool, now: Instant) {
        if succeeded { self.queue.done(key) } else { self.queue.retry(key, FIRST_RETRY, now) }
    }

    pub(crate) fn next_due(&self) -> Option<Instant> {
        self.by_time.first().map(|(at, _)| *at).into_iter().chain(self.queue.next_due()).min()
    }

    pub(crate) fn has_work(&self) -> bool {
        self.queue.depth() > 0
    }

    pub(crate) fn is_idle(&self) -> bool {
        self.queue.is_idle() && self.rechecks.is_empty()
    }
}
