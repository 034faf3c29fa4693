//! How long to leave something alone after it has failed.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use tokio::time::Instant;

/// Pauses that double with each failure in a row, up to a longest one.
#[derive(Debug)]
pub struct BackOff {
    shape: ExponentialBuilder,
    pauses: ExponentialBackoff,
    until: Option<Instant>,
}

impl BackOff {
    /// Exact pauses, so that the simulation can repeat a run.
    pub fn new(first: Duration, longest: Duration) -> Self {
        Self::of(doubling(first, longest))
    }

    /// Each pause is cut by up to half at random, so that many clients do not come back at once.
    /// Only for code below [`crate::cluster::Outside`].
    pub fn jittered(first: Duration, longest: Duration) -> Self {
        // backon's jitter adds up to a whole pause.
        Self::of(doubling(first / 2, longest / 2).with_jitter())
    }

    /// Counts a failure, and returns when its pause ends.
    pub fn failed(&mut self, now: Instant) -> Instant {
        let pause = self.pauses.next().expect("the pauses never run out");
        // backon doubles in floating point, and tokio's timers count whole milliseconds.
        *self.until.insert(now + Duration::from_millis((pause.as_secs_f64() * 1000.0).round() as u64))
    }

    /// Counts a failure, and sleeps through its pause.
    pub async fn wait(&mut self) {
        tokio::time::sleep_until(self.failed(Instant::now())).await;
    }

    /// Forgets the failures.
    pub fn reset(&mut self) {
        *self = Self::of(self.shape);
    }

    /// When the pause ends, if it has not ended by `now`.
    pub fn paused_until(&self, now: Instant) -> Option<Instant> {
        self.until.filter(|until| now < *until)
    }

    fn of(shape: ExponentialBuilder) -> Self {
        Self { shape, pauses: shape.build(), until: None }
    }
}

fn doubling(first: Duration, longest: Duration) -> ExponentialBuilder {
    ExponentialBuilder::new().with_min_delay(first).with_max_delay(longest).without_max_times()
}
