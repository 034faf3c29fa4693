//! The leader's calls to the gauges. Each pod has its own, so a gauge that hangs delays only its node's readings.

use std::{sync::Arc, time::Duration};

use futures::{StreamExt, stream::FuturesUnordered};
use prometheus::IntCounterVec;
use tokio::time::{Instant, sleep_until, timeout};
use tracing::warn;

use super::tracker::Tracker;
use crate::{
    cluster::{Outside, target::Target},
    index::{Gauges, Index},
    metrics::counters,
    work::Now,
};

const INTERVAL: Duration = Duration::from_millis(500);
const PATIENCE: Duration = Duration::from_secs(2);

pub(crate) trait Access {
    /// Runs `change` under the state's lock.
    fn edit<R>(&self, change: impl FnOnce(&mut Index, &mut Tracker) -> R) -> R;

    /// Returns once a pod may be waiting for its first reading.
    fn has_work(&self) -> impl Future<Output = ()> + Send;
}

pub(crate) fn gauges_at(target: &Target) -> Gauges {
    match target {
        Target::Url { authority, .. } => Gauges::One(authority.to_string()),
        Target::Pods(pods) => Gauges::Pods {
            namespace: pods.namespace.clone(),
            selector: pods.selector.parse().expect("it was checked with the flag"),
        },
    }
}

/// It never returns.
pub(crate) async fn read(state: impl Access, outside: Arc<dyn Outside>) {
    let calls = counters("sluice_traffic_readings_total", "Calls to gauges", &["result"]);
    ["ok", "failed"].iter().for_each(|result| calls.with_label_values(&[result]).reset());
    let mut watches = FuturesUnordered::new();
    loop {
        let unread = state.edit(|_, tracker| tracker.take_unread());
        watches.extend(unread.into_iter().map(|uid| follow(&state, &*outside, uid, &calls)));
        tokio::select! {
            biased;
            Some(()) = watches.next() => {}
            () = state.has_work() => {}
        }
    }
}

async fn follow(state: &impl Access, outside: &dyn Outside, uid: String, calls: &IntCounterVec) {
    let mut has_warned = false;
    while let Some((address, request)) = state.edit(|index, tracker| tracker.next(index, &uid, outside.now()))
    {
        let (asked, is_last) = (Now { wall: outside.now(), instant: Instant::now() }, request.is_last);
        let answer = match address {
            Some(address) => timeout(PATIENCE, outside.read_traffic(address, request))
                .await
                .unwrap_or(Err("no answer in time".into())),
            None => Err("its node has no ready gauge".into()),
        };
        calls.with_label_values(&[if answer.is_ok() { "ok" } else { "failed" }]).inc();
        match answer {
            Ok(response) => state.edit(|index, tracker| tracker.answered(index, &uid, response, asked)),
            Err(error) if !std::mem::replace(&mut has_warned, true) => {
                warn!(uid, error, "cannot read a pod's traffic; it leaves on the timer")
            }
            Err(_) => {}
        }
        // A plan may have named it again during the call.
        if is_last
            && state
                .edit(|index, tracker| tracker.next(index, &uid, outside.now()))
                .is_none_or(|it| it.1.is_last)
        {
            break;
        }
        sleep_until(asked.instant + INTERVAL).await;
    }
    state.edit(|index, tracker| tracker.end(index, &uid, Instant::now()));
}
