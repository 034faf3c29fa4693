//! Limits how many calls are in flight, so that calls which hang in one lane delay no other lane.

use std::{
    collections::BTreeMap,
    pin::pin,
    sync::{Arc, Mutex, PoisonError, Weak},
    time::Duration,
};

use tokio::{
    sync::Semaphore,
    time::{Instant, timeout, timeout_at},
};

/// A call that takes this long gives its shared slot back, and keeps only its lane's. Otherwise a few lanes
/// with hung calls could hold every shared slot between them.
const STALL: Duration = Duration::from_millis(500);

pub(crate) struct Slots<L> {
    per_lane: usize,
    lanes: Mutex<BTreeMap<L, Weak<Semaphore>>>,
    shared: Semaphore,
}

impl<L: Ord> Slots<L> {
    pub(crate) fn new(per_lane: usize, in_all: usize) -> Self {
        Self { per_lane, lanes: Mutex::default(), shared: Semaphore::new(in_all) }
    }

    /// Makes the call once there is a slot for it. Returns `None`, with nothing done, if there is none in time.
    pub(crate) async fn run<T>(
        &self,
        lane: L,
        start_by: Instant,
        call: impl Future<Output = T>,
    ) -> Option<T> {
        let lane = self.lane(lane);
        let slots = async { (lane.acquire().await, self.shared.acquire().await) };
        let (_of_lane, shared) =
            timeout_at(start_by, slots).await.ok().filter(|_| Instant::now() < start_by)?;
        let mut call = pin!(call);
        if let Ok(result) = timeout(STALL, call.as_mut()).await {
            return Some(result);
        }
        drop(shared);
        Some(call.await)
    }

    fn lane(&self, lane: L) -> Arc<Semaphore> {
        let mut lanes = self.lanes.lock().unwrap_or_else(PoisonError::into_inner);
        lanes.get(&lane).and_then(Weak::upgrade).unwrap_or_else(|| {
            lanes.retain(|_, lane| lane.strong_count() > 0);
            let new = Arc::new(Semaphore::new(self.per_lane));
            lanes.insert(lane, Arc::downgrade(&new));
            new
        })
    }
}

#[cfg(test)]
mod tests {
    use std::future::pending;

    use futures::future::join_all;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn hung_lanes_keep_their_own_calls_waiting_and_nobody_elses() {
        let slots = Slots::new(2, 4);
        let soon = Instant::now() + Duration::from_secs(5);
        let hung = join_all((0..20).map(|call| slots.run(call % 4, soon, pending::<()>())));
        let others = async { (slots.run(9, soon, async { 1 }).await, slots.run(0, soon, async { 2 }).await) };
        tokio::select! {
            biased;
            _ = hung => panic!("hung calls ended"),
            results = others => assert_eq!(results, (Some(1), None)),
        }
    }
}
