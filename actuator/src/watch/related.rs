//! The watches that only drains need.

use futures::future::OptionFuture;
use kube::Client;
use sluice_objects as objects;

use super::{Watchable, feed_kind};
use crate::{
    index::Change,
    state::{Event, Shared},
    termination::RelatedEvent,
};

/// Feeds the state with those kinds for ever.
pub(crate) async fn feed_related(client: &Client, state: &Shared) {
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
    feed_kind::<T, M>(client, state, |change| Event::Related(event(change))).await;
}
