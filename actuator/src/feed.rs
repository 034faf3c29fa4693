//! Feeds the state from the watches.

use std::time::Duration;

use futures::{StreamExt, future::OptionFuture};
use kube::{Api, Client, runtime::watcher};
use sluice_objects::{self as objects, protobuf::StoredSlice};

use crate::{
    index::{Change, RelatedEvent},
    state::{Event, Shared},
    watch::{self, Watchable},
};

const NAMESPACES_PATIENCE: Duration = Duration::from_secs(3);

/// Feeds the kinds that are watched all the time. It never returns.
pub(crate) async fn index(client: Client, state: Shared) {
    // Any replica may be asked to review an eviction at any time.
    let admission = state.lock().drains.settings().policy.admission;
    tokio::join!(
        OptionFuture::from(admission.then(|| related(&client, &state))),
        watch::follow::<objects::Pod>(&client, |change| state.apply(Event::Pod(change.map(Into::into)))),
        feed_kind::<objects::Service, _>(&client, &state, Event::Service),
        feed_kind::<objects::Node, _>(&client, &state, Event::Node),
        watch::follow::<StoredSlice>(&client, |change| state.apply(Event::Slice(change.map(Into::into)))),
    );
}

/// Feeds the kinds that only drains read. It never returns.
pub(crate) async fn related(client: &Client, state: &Shared) {
    use RelatedEvent as To;
    let node_claims = state.lock().drains.settings().node_claims;
    // An install with older RBAC may not list Namespaces. Plans are only more cautious without them.
    let go_on_without_namespaces = async {
        tokio::time::sleep(NAMESPACES_PATIENCE).await;
        state.apply(Event::Related(To::Namespace(Change::ListDone)));
    };
    tokio::join!(
        go_on_without_namespaces,
        feed::<objects::Namespace, _>(client, state, To::Namespace),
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

/// Feeds one kind, from every namespace.
async fn feed_kind<T: Watchable, R: From<T>>(
    client: &Client,
    state: &Shared,
    event: impl Fn(Change<R>) -> Event,
) {
    let changes = watch::changes::<T>(Api::all(client.clone()), watcher::Config::default());
    changes.for_each(async |change| state.apply(event(change.map(R::from)))).await;
}
