//! A work queue with priorities and per-key back-off. It does no I/O and is told the time.
//!
//! A key is handed to one worker at a time. A key that is added while it runs is run again afterwards.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use tokio::time::Instant;

use crate::back_off::BackOff;

const FIRST_RETRY: Duration = Duration::from_millis(5);
const LONGEST_RETRY: Duration = Duration::from_secs(10);
/// A new change may be the cure, so it waits no longer than this after a failure.
const RETRY_ON_CHANGE: Duration = Duration::from_secs(1);

/// How soon a key should run. Earlier variants go first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Priority {
    /// Requests are failing, or will, until it has run.
    Urgent,
    Normal,
    /// Never given more than half of the workers, so that other work does not wait behind it.
    Housekeeping,
}

#[derive(Debug)]
pub struct Queue<K> {
    entries: BTreeMap<K, Entry>,
    ready: BTreeMap<(Priority, u64), K>,
    delayed: BTreeSet<(Instant, K)>,
    tickets: u64,
    workers: usize,
    running: usize,
    running_housekeeping: usize,
}

#[derive(Debug)]
struct Entry {
    priority: Priority,
    place: Place,
    back_off: BackOff,
}

#[derive(Debug, Clone, Copy)]
enum Place {
    Ready { ticket: u64 },
    Delayed { until: Instant, soonest: Instant },
    Running { again: Option<Priority> },
}

impl<K: Ord + Clone> Queue<K> {
    /// A queue that lets `workers` keys run at once.
    pub fn new(workers: usize) -> Self {
        Self {
            entries: BTreeMap::new(),
            ready: BTreeMap::new(),
            delayed: BTreeSet::new(),
            tickets: 0,
            workers,
            running: 0,
            running_housekeeping: 0,
        }
    }

    /// Asks for a key to be run. A key that already waits keeps the more pressing priority.
    pub fn add(&mut self, key: &K, priority: Priority) {
        let Some(entry) = self.entries.get_mut(key) else {
            self.tickets += 1;
            self.ready.insert((priority, self.tickets), key.clone());
            let place = Place::Ready { ticket: self.tickets };
            let back_off = BackOff::new(FIRST_RETRY, LONGEST_RETRY);
            self.entries.insert(key.clone(), Entry { priority, place, back_off });
            return;
        };
        match &mut entry.place {
            Place::Running { again } => *again = Some(again.map_or(priority, |again| again.min(priority))),
            Place::Ready { ticket } if priority < entry.priority => {
                self.ready.remove(&(entry.priority, *ticket));
                self.ready.insert((priority, *ticket), key.clone());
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
        let first = self.ready.first_entry()?;
        let housekeeping = first.key().0 == Priority::Housekeeping;
        if self.running >= self.workers
            || housekeeping && self.running_housekeeping >= self.workers.div_ceil(2)
        {
            return None;
        }
        let key = first.remove();
        self.entries.get_mut(&key)?.place = Place::Running { again: None };
        self.running += 1;
        self.running_housekeeping += usize::from(housekeeping);
        Some(key)
    }

    /// Ends a run that succeeded.
    pub fn done(&mut self, key: &K) {
        if let Some((_, Some(again))) = self.stop(key) {
            self.add(key, again);
        }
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

    /// The priority that a running key has been asked to run again with.
    pub fn asked_again(&self, key: &K) -> Option<Priority> {
        match self.entries.get(key)?.place {
            Place::Running { again } => again,
            _ => None,
        }
    }

    /// The priority of a key that waits or runs.
    pub fn priority(&self, key: &K) -> Option<Priority> {
        self.entries.get(key).map(|entry| entry.priority)
    }

    /// When the first back-off ends.
    pub fn next_due(&self) -> Option<Instant> {
        self.delayed.first().map(|(until, _)| *until)
    }

    /// How many keys wait to run.
    pub fn depth(&self) -> usize {
        self.ready.len() + self.delayed.len()
    }

    /// Whether nothing waits and nothing runs.
    pub fn is_idle(&self) -> bool {
        self.entries.is_empty()
    }

    fn stop(&mut self, key: &K) -> Option<(Entry, Option<Priority>)> {
        let Place::Running { again } = self.entries.get(key)?.place else { return None };
        let entry = self.entries.remove(key)?;
        self.running -= 1;
        self.running_housekeeping -= usize::from(entry.priority == Priority::Housekeeping);
        Some((entry, again))
    }

    fn release_due(&mut self, now: Instant) {
        while self.next_due().is_some_and(|until| until <= now)
            && let Some((_, key)) = self.delayed.pop_first()
            && let Some(entry) = self.entries.get_mut(&key)
        {
            self.tickets += 1;
            entry.place = Place::Ready { ticket: self.tickets };
            self.ready.insert((entry.priority, self.tickets), key);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{Priority::*, *};

    fn drain(queue: &mut Queue<u32>, now: Instant) -> Vec<u32> {
        std::iter::from_fn(|| queue.pop(now)).collect()
    }

    #[test]
    fn urgent_work_overtakes_thousands_of_housekeeping_keys() {
        let (mut queue, now) = (Queue::new(4), Instant::now());
        (0..5000).for_each(|key| queue.add(&key, Housekeeping));
        assert_eq!(drain(&mut queue, now), [0, 1], "half of the workers stay free");
        queue.add(&9000, Normal);
        queue.add(&4999, Urgent);
        queue.add(&9001, Normal);
        assert_eq!(drain(&mut queue, now), [4999, 9000]);
    }

    #[test]
    fn a_key_added_while_it_runs_runs_once_more_afterwards() {
        let (mut queue, now) = (Queue::new(4), Instant::now());
        queue.add(&1, Normal);
        assert_eq!(queue.pop(now), Some(1));
        queue.add(&1, Urgent);
        queue.add(&1, Normal);
        assert_eq!((queue.pop(now), queue.asked_again(&1)), (None, Some(Urgent)));
        queue.done(&1);
        assert_eq!(drain(&mut queue, now), [1]);
        queue.done(&1);
        assert!(queue.is_idle());
    }

    #[test]
    fn back_off_doubles_for_the_failing_key_alone_and_success_resets_it() {
        let (mut queue, mut now) = (Queue::new(4), Instant::now());
        queue.add(&1, Normal);
        let mut waits = Vec::new();
        for _ in 0..13 {
            assert_eq!(queue.pop(now), Some(1));
            queue.retry(&1, Duration::ZERO, now);
            assert_eq!(queue.pop(now), None);
            waits.push((queue.next_due().unwrap() - now).as_millis());
            now = queue.next_due().unwrap();
        }
        assert_eq!(waits, [5, 10, 20, 40, 80, 160, 320, 640, 1280, 2560, 5120, 10_000, 10_000]);
        queue.pop(now);
        queue.done(&1);
        queue.add(&1, Normal);
        queue.pop(now);
        queue.retry(&1, Duration::ZERO, now);
        queue.add(&2, Normal);
        assert_eq!((queue.pop(now), queue.next_due()), (Some(2), Some(now + FIRST_RETRY)));
    }

    #[test]
    fn a_change_shortens_the_back_off_but_not_the_servers_retry_after() {
        let (mut queue, mut now) = (Queue::new(1), Instant::now());
        queue.add(&1, Normal);
        for _ in 0..12 {
            now += LONGEST_RETRY;
            queue.pop(now);
            queue.retry(&1, Duration::ZERO, now);
        }
        queue.add(&1, Normal);
        now += RETRY_ON_CHANGE;
        assert_eq!(queue.pop(now), Some(1));
        queue.retry(&1, Duration::from_secs(3), now);
        queue.add(&1, Urgent);
        assert_eq!(queue.next_due(), Some(now + Duration::from_secs(3)));
    }
}
