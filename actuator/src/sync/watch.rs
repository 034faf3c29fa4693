//! Runs the watches that only drains need, and only while there are drains.

use std::time::Duration;

use tokio::{sync::watch::Receiver, time::timeout};
use tracing::debug;

use crate::{
    index::RelatedEvent,
    outside::Outside,
    state::{Event, Shared},
};

/// Drains come in runs, so their watches outlast each one.
const LINGER: Duration = Duration::from_secs(300);

pub(super) async fn while_wanted(outside: &dyn Outside, state: &Shared, mut wanted: Receiver<bool>) {
    while wanted.wait_for(|wanted| *wanted).await.is_ok() {
        debug!("starting the watches for drains");
        let idle = async { while timeout(LINGER, wanted.changed()).await.is_ok() || *wanted.borrow() {} };
        tokio::select! {
            biased;
            () = outside.watch_related(state) => {}
            () = idle => {}
        }
        state.apply(Event::Related(RelatedEvent::Stopped));
    }
}
