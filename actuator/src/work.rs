//! All that the leader does. The binary, `--uninstall` and the simulation all start here.

use std::{sync::Arc, time::Duration};

use tokio_util::sync::CancellationToken;

use crate::{
    api::Api,
    events::Events,
    outside::Outside,
    state::Shared,
    sync::{self, Publisher},
};

/// Publishes slices and drains nodes until `stop`, or, when uninstalling, until nothing is left to undo.
///
/// The caller feeds `state`, and calls this once its watches have synced. With admission, that includes the kinds of
/// [`Outside::watch_related`].
pub async fn work(
    state: Shared,
    outside: Arc<dyn Outside>,
    audit_interval: Duration,
    stop: CancellationToken,
) {
    let stop = stop.child_token();
    let api = Api::new(outside.clone());
    let (events, send_events) = Events::new(outside.clone());
    let drainer = sync::drain(state.clone(), outside.clone(), events.clone(), stop.clone());
    let publisher = Publisher::new(state, api, outside, events);
    let drain = async {
        drainer.await;
        stop.cancel();
    };
    tokio::join!(biased; publisher.run(audit_interval, stop.clone()), drain, send_events);
}
