//! Starts a sync for each node and each namespace that is due.

use std::{sync::Arc, time::Duration};

use tokio::{sync::watch::Sender, task::JoinSet, time::sleep_until};
use tokio_util::sync::CancellationToken;
use tracing::{Instrument, info_span};

use super::{departures, drains, instances, report::Reporter, shift::Shift, status, watch};
use crate::{events::Events, outside::Outside, state::Shared};

const LONGEST_SLEEP: Duration = Duration::from_secs(3600);

/// Drains until `stop`, or, when uninstalling, until nothing is left to undo.
pub(crate) async fn drain(state: Shared, outside: Arc<dyn Outside>, events: Events, stop: CancellationToken) {
    let shift = Arc::new(Shift::new(state, outside, Reporter::new(events), stop));
    let related_wanted = Sender::new(false);
    tokio::select! {
        biased;
        () = start_syncs(&shift, &related_wanted) => {}
        () = watch::while_wanted(&*shift.outside, &shift.state, related_wanted.subscribe()) => {}
        () = instances::check(&shift) => {}
        () = status::publish(&shift) => {}
    }
}

async fn start_syncs(shift: &Arc<Shift>, related_wanted: &Sender<bool>) {
    let mut syncs = JoinSet::new();
    loop {
        let next_due = {
            let (state, now) = (&mut *shift.state.lock(), shift.now());
            let policy = &state.drains.settings().policy;
            if policy.uninstall && state.is_at_rest() {
                return;
            }
            // With admission, every replica watches those kinds all the time.
            let wanted = state.needs_related() && !policy.admission;
            related_wanted.send_if_modified(|it| std::mem::replace(it, wanted) != wanted);
            while let Some(key) = state.drains.next(now.instant) {
                let span = info_span!("sync_drains", node = %key);
                syncs.spawn(drains::sync(shift.clone(), key).instrument(span));
            }
            while let Some(namespace) = state.departures.next(&state.index, now) {
                let span = info_span!("sync_departures", namespace = &*namespace);
                syncs.spawn(departures::sync(shift.clone(), namespace).instrument(span));
            }
            let due = [state.drains.next_due(), state.departures.next_due()];
            due.into_iter().flatten().min().unwrap_or(now.instant + LONGEST_SLEEP)
        };
        tokio::select! {
            biased;
            () = shift.stop.cancelled() => break,
            Some(ended) = syncs.join_next() => ended.expect("a sync panicked"),
            () = shift.state.drain_work() => {}
            () = sleep_until(next_due) => {}
        }
    }
    syncs.join_all().await;
}
