//! Waiting on conditions.

use std::time::{Duration, Instant};

use tokio::time::{sleep, timeout};

/// Only a failing test waits this long, so it can afford a machine that is very busy.
pub(crate) const PATIENCE: Duration = Duration::from_secs(120);

const LONGEST_PAUSE: Duration = Duration::from_millis(250);

/// Retries `attempt` until it succeeds. After two minutes it panics with `what` and the last error.
pub async fn eventually<T>(what: &str, attempt: impl AsyncFnMut() -> anyhow::Result<T>) -> T {
    eventually_within(PATIENCE, what, attempt).await
}

/// [`eventually`] with another deadline.
pub async fn eventually_within<T>(
    patience: Duration,
    what: &str,
    mut attempt: impl AsyncFnMut() -> anyhow::Result<T>,
) -> T {
    let start = Instant::now();
    let mut pause = Duration::from_millis(20);
    loop {
        let last = match timeout(patience, attempt()).await {
            Ok(Ok(value)) => return value,
            Ok(Err(error)) => error,
            Err(_) => anyhow::anyhow!("the check itself did not return"),
        };
        assert!(start.elapsed() < patience, "waited {patience:?} in vain until {what}: {last:#}");
        sleep(pause).await;
        pause = LONGEST_PAUSE.min(pause * 3 / 2);
    }
}

/// Panics if `attempt` fails at any time during `period`.
///
/// On a busy machine little may happen in `period`, so first wait for a sign that Sluice has looked.
pub async fn consistently(
    period: Duration,
    what: &str,
    mut attempt: impl AsyncFnMut() -> anyhow::Result<()>,
) {
    let start = Instant::now();
    loop {
        let last_round = start.elapsed() >= period;
        if let Err(error) = attempt().await {
            panic!("after {:.1?} it was no longer true that {what}: {error:#}", start.elapsed());
        }
        if last_round {
            return;
        }
        sleep(LONGEST_PAUSE).await;
    }
}
