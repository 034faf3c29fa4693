//! Runs the watches that only drains need, and only while there are drains.

use std::time::Duration;

use futures::future::OptionFuture;
use kube::Client;
use sluice_objects as objects;
use tokio::{sync::watch::Receiver, time::timeout};
use tracing::debug;

use super::RelatedEvent;
use crate::{
    index::Change,
    state::{Event, Shared},
    watch::{self, Watchable},
};

/// Drains come in runs, so their watches outlast each one.
const LINGER: Duration = Duration::from_secs(300);

pub(super) async fn while_wanted(client: &Client, state: &Shared, mut wanted: Receiver<bool>) {
    while wanted.wait_for(|wanted| *wanted).await.is_ok() {
        debug!("starting the watches for drains");
        let idle = async { while timeout(LINGER, wanted.changed()).await.is_ok() || *wanted.borrow() {} };
        tokio::select! {
            () = feed_all(client, state) => {}
            () = idle => {}
        }
        state.apply(Event::Related(RelatedEvent::Stopped));
    }
}

async fn feed_all(client: &Client, state: &Shared) {
    use RelatedEvent as To;
    let node_claims = state.lock().drains.settings().node_claims;
    tokio::join!(
        feed::<objects::PodDisruptionBudget, _>(client, state, To::Budget),
        feed::<objects::Deployment, _>(client, state, To::Deployment),
        feed::<objects::ReplicaSet, _>(client, state, To::ReplicaSet),
        feed::<objects::StatefulSet, _>(client, state, To::StatefulSet),
        feed::<objects::NetworkPolicy, _>(client, state, To::NetworkPolicy),
        feed::<objects::PersistentVolumeClaim, _>(client, state, To::VolumeClaim),
        feed::<objects::VolumeAttachment, _>(client, state, To::VolumeAttachment),
        OptionFuture::from(node_claims.then(|| feed::<objects::NodeClaim, _>(client, state, To::NodeClaim))),
    );
}

async fn feed<T: Watchable, M: From<T>>(
    client: &Client,
    state: &Shared,
    event: fn(Change<M>) -> RelatedEvent,
) {
    watch::feed_kind::<T, M>(client, state, |change| Event::Related(event(change))).await;
}
