//! Shares the workers between tenants, so that a tenant whose calls hang delays only itself.
//!
//! - The tenant with the fewest runs goes next. A tenant that is alone may use every worker.
//! - A quarter as many workers again are kept for tenants that have nothing running.
//! - A run that takes longer than [`STALL`] gives its worker back, since any fixed number of workers could
//!   be held by enough hung tenants. It still counts against its own tenant.
//! - A tenant is slow from then until one of its runs ends in time. Slow tenants share half of the workers.

use std::{collections::BTreeMap, time::Duration};

use tokio::time::Instant;

use super::Priority;

/// Far longer than a healthy run, and far shorter than a webhook's timeout.
pub(super) const STALL: Duration = Duration::from_secs(1);

/// A number that names a place in line or a run. Later ones are higher.
pub(super) type Ticket = u64;

#[derive(Debug)]
pub(super) struct Workers<K, T> {
    count: usize,
    tenants: BTreeMap<T, Tenant<K>>,
    /// Each tenant that has a key in line, filed under the turn of its first.
    turns: BTreeMap<Lane, BTreeMap<Turn, T>>,
    /// The runs that hold a worker, oldest first.
    busy: BTreeMap<Ticket, Run<T>>,
    waiting: usize,
    tickets: Ticket,
}

#[derive(Debug)]
struct Tenant<K> {
    line: BTreeMap<(Priority, Ticket), K>,
    /// Its keys in the queue, those that back off included. It is forgotten with the last.
    keys: usize,
    running: usize,
    is_slow: bool,
}

#[derive(Debug)]
struct Run<T> {
    tenant: T,
    lane: Lane,
    stalls_at: Instant,
}

/// Which workers a run may take.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Lane {
    Usual,
    Slow,
    Housekeeping,
}

/// The lowest goes first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Turn {
    running: usize,
    priority: Priority,
    ticket: Ticket,
}

impl<K, T: Ord + Clone> Workers<K, T> {
    pub(super) fn new(count: usize) -> Self {
        let (tenants, turns, busy) = Default::default();
        Self { count, tenants, turns, busy, waiting: 0, tickets: 0 }
    }

    /// A key of the tenant's has entered the queue.
    pub(super) fn admit(&mut self, tenant: &T) {
        let new = || Tenant { line: BTreeMap::new(), keys: 0, running: 0, is_slow: false };
        self.tenants.entry(tenant.clone()).or_insert_with(new).keys += 1;
    }

    /// A key of the tenant's has left the queue.
    pub(super) fn dismiss(&mut self, tenant: &T) {
        self.edit(tenant, |tenant| tenant.keys -= 1);
        if self.tenants[tenant].keys == 0 {
            self.tenants.remove(tenant);
        }
    }

    pub(super) fn line_up(&mut self, tenant: &T, key: K, priority: Priority) -> Ticket {
        let ticket = self.ticket();
        self.edit(tenant, |tenant| tenant.line.insert((priority, ticket), key));
        self.waiting += 1;
        ticket
    }

    pub(super) fn promote(&mut self, tenant: &T, ticket: Ticket, from: Priority, to: Priority) {
        self.edit(tenant, |Tenant { line, .. }| {
            line.remove(&(from, ticket)).map(|key| line.insert((to, ticket), key))
        });
    }

    /// Gives a worker to the key whose turn it is. [`Self::stop`] takes the ticket back.
    pub(super) fn start(&mut self, now: Instant) -> Option<(K, Ticket)> {
        while let Some(oldest) = self.busy.first_entry().filter(|run| run.get().stalls_at <= now) {
            let stalled = oldest.remove();
            self.edit(&stalled.tenant, |tenant| tenant.is_slow = true);
        }
        // If the first of a lane has no room, those behind it have none, since they have no fewer runs.
        let firsts = self.turns.iter().filter_map(|(lane, turns)| Some((*lane, turns.first_key_value()?)));
        let (lane, (_, tenant)) = firsts
            .filter(|(lane, (turn, _))| self.has_room(*lane, turn.running))
            .min_by_key(|(lane, (turn, _))| (*lane == Lane::Housekeeping, **turn))?;
        let tenant = tenant.clone();
        let (_, key) = self.edit(&tenant, |tenant| {
            tenant.running += 1;
            tenant.line.pop_first()
        })?;
        self.waiting -= 1;
        let ticket = self.ticket();
        self.busy.insert(ticket, Run { tenant, lane, stalls_at: now + STALL });
        Some((key, ticket))
    }

    pub(super) fn stop(&mut self, tenant: &T, run: Ticket) {
        let in_time = self.busy.remove(&run).is_some();
        self.edit(tenant, |tenant| {
            tenant.running -= 1;
            tenant.is_slow &= !in_time;
        });
    }

    /// When a stalled run next gives up a worker, if any key waits for one.
    pub(super) fn next_due(&self) -> Option<Instant> {
        self.busy.first_key_value().filter(|_| self.waiting > 0).map(|(_, run)| run.stalls_at)
    }

    pub(super) fn waiting(&self) -> usize {
        self.waiting
    }

    /// Whether a tenant that has so many runs may start another in this lane.
    fn has_room(&self, lane: Lane, running: usize) -> bool {
        let half = self.count.div_ceil(2);
        let is_free = self.busy.len() < self.count && running < self.count;
        let is_within_half = || self.busy.values().filter(|run| run.lane == lane).count() < half;
        match lane {
            Lane::Usual if running == 0 => self.busy.len() < self.count + self.count.div_ceil(4),
            Lane::Usual => is_free,
            Lane::Slow => is_free && is_within_half(),
            Lane::Housekeeping => is_free && running < half && is_within_half(),
        }
    }

    /// Changes a tenant, and files it under its new turn.
    fn edit<R>(&mut self, name: &T, change: impl FnOnce(&mut Tenant<K>) -> R) -> R {
        let tenant = self.tenants.get_mut(name).expect("a tenant is kept while it has a key");
        if let Some((lane, turn)) = tenant.turn() {
            self.turns.entry(lane).or_default().remove(&turn);
        }
        let result = change(tenant);
        if let Some((lane, turn)) = tenant.turn() {
            self.turns.entry(lane).or_default().insert(turn, name.clone());
        }
        result
    }

    fn ticket(&mut self) -> Ticket {
        self.tickets += 1;
        self.tickets
    }
}

impl<K> Tenant<K> {
    fn turn(&self) -> Option<(Lane, Turn)> {
        let (&(priority, ticket), _) = self.line.first_key_value()?;
        let lane = match priority {
            Priority::Housekeeping => Lane::Housekeeping,
            _ if self.is_slow => Lane::Slow,
            _ => Lane::Usual,
        };
        Some((lane, Turn { running: self.running, priority, ticket }))
    }
}
