//! The planners that can be called, and which of them is next.

use std::{
    collections::BTreeSet,
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

use http::uri::Authority;
use prometheus::IntGauge;
use tokio::{sync::SetOnce, time::Instant};
use tonic::transport::Channel;
use tracing::{info, warn};

use super::connect::Dialer;

/// A replica that failed is passed over for five times what the failure cost, within these bounds.
const SHORTEST_REST: Duration = Duration::from_secs(1);
const LONGEST_REST: Duration = Duration::from_secs(30);

pub(super) struct Replicas {
    pool: Mutex<Pool>,
    listed: SetOnce<()>,
    count: IntGauge,
}

struct Pool {
    dialer: Dialer,
    /// The one picked longest ago comes first.
    replicas: Vec<Arc<Replica>>,
}

pub(super) struct Replica {
    pub(super) authority: Authority,
    pub(super) channel: Channel,
    /// Its failures in a row, and when its rest ends.
    failing: Mutex<Option<(u32, Instant)>>,
}

impl Replicas {
    pub(super) fn new(dialer: Dialer, count: IntGauge) -> Self {
        Self { pool: Mutex::new(Pool { dialer, replicas: Vec::new() }), listed: SetOnce::new(), count }
    }

    /// Replaces the set. Replicas that stay keep their connections, and calls in flight go on.
    pub(super) fn set(&self, wanted: Vec<Authority>) {
        let Pool { dialer, replicas } = &mut *lock(&self.pool);
        let before = addresses(replicas);
        replicas.retain(|replica| wanted.contains(&replica.authority));
        for authority in wanted {
            if !replicas.iter().any(|replica| replica.authority == authority) {
                replicas.push(Replica::new(dialer, authority));
            }
        }
        self.count.set(replicas.len() as i64);
        let (is_first, after) = (self.listed.set(()).is_ok(), addresses(replicas));
        match is_first || after != before {
            true if after.is_empty() => warn!("no planner pod is ready"),
            true => info!(addresses = Vec::from_iter(after).join(","), "using planners"),
            false => {}
        }
    }

    /// Returns once the set has been given.
    pub(super) async fn listed(&self) {
        self.listed.wait().await;
    }

    pub(super) fn len(&self) -> usize {
        lock(&self.pool).replicas.len()
    }

    pub(super) fn all(&self) -> Vec<Arc<Replica>> {
        self.pool().replicas.clone()
    }

    /// Whether calling is hopeless just now. One failure may be no more than a connection that closed.
    pub(super) fn are_down(&self) -> bool {
        lock(&self.pool).replicas.iter().all(|replica| replica.recent_failures() >= 2)
    }

    /// The healthiest replica, then one that this call has not `tried`, then the least busy, then the one that
    /// has waited longest.
    pub(super) fn pick(&self, tried: &[Authority]) -> Option<Arc<Replica>> {
        let replicas = &mut self.pool().replicas;
        // Each call in flight holds a reference.
        let load = |at: &usize| {
            let replica = &replicas[*at];
            (replica.recent_failures(), tried.contains(&replica.authority), Arc::strong_count(replica))
        };
        let best = (0..replicas.len()).min_by_key(load)?;
        replicas[best..].rotate_left(1);
        replicas.last().cloned()
    }

    /// Dials anew if the TLS files have changed, since a connection keeps the certificate that it was opened with.
    fn pool(&self) -> MutexGuard<'_, Pool> {
        let mut pool = lock(&self.pool);
        let Pool { dialer, replicas } = &mut *pool;
        if dialer.has_reloaded() {
            *replicas = replicas.iter().map(|old| Replica::new(dialer, old.authority.clone())).collect();
        }
        pool
    }
}

impl Replica {
    fn new(dialer: &Dialer, authority: Authority) -> Arc<Self> {
        Arc::new(Self { channel: dialer.channel(&authority), authority, failing: Mutex::new(None) })
    }

    pub(super) fn answered(&self) {
        *lock(&self.failing) = None;
    }

    pub(super) fn failed(&self, cost: Duration) {
        let failing = &mut *lock(&self.failing);
        let failures = failing.map_or(1, |(failures, _)| failures.saturating_add(1));
        *failing = Some((failures, Instant::now() + (cost * 5).clamp(SHORTEST_REST, LONGEST_REST)));
    }

    fn recent_failures(&self) -> u32 {
        lock(&self.failing).filter(|(_, rested)| Instant::now() < *rested).map_or(0, |(failures, _)| failures)
    }
}

fn addresses(replicas: &[Arc<Replica>]) -> BTreeSet<String> {
    replicas.iter().map(|replica| replica.authority.to_string()).collect()
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().expect("a panic ends the actuator")
}
