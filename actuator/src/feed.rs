//! Feeds the state from the watches.

use std::time::Duration;

use futures::{FutureExt, StreamExt, future::BoxFuture, stream::FuturesUnordered};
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
    let pods = |change: Change<objects::Pod>| state.apply(Event::Pod(change.map(Into::into)));
    let slices = |change: Change<StoredSlice>| state.apply(Event::Slice(change.map(Into::into)));
    let always = [
        watch::follow(&client, pods).boxed(),
        feed_kind::<objects::Service, _>(&client, &state, Event::Service).boxed(),
        feed_kind::<objects::Node, _>(&client, &state, Event::Node).boxed(),
        watch::follow(&client, slices).boxed(),
    ];
    run_all(always.into_iter().chain(admission.then(|| related(&client, &state).boxed()))).await;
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
    let always = [
        go_on_without_namespaces.boxed(),
        feed::<objects::Namespace, _>(client, state, To::Namespace).boxed(),
        feed::<objects::PodDisruptionBudget, _>(client, state, To::Budget).boxed(),
        feed::<objects::Deployment, _>(client, state, To::Deployment).boxed(),
        feed::<objects::ReplicaSet, _>(client, state, To::ReplicaSet).boxed(),
        feed::<objects::StatefulSet, _>(client, state, To::StatefulSet).boxed(),
        feed::<objects::NetworkPolicy, _>(client, state, To::NetworkPolicy).boxed(),
        feed::<objects::PersistentVolumeClaim, _>(client, state, To::VolumeClaim).boxed(),
        feed::<objects::VolumeAttachment, _>(client, state, To::VolumeAttachment).boxed(),
    ];
    let claims = node_claims.then(|| feed::<objects::NodeClaim, _>(client, state, To::NodeClaim).boxed());
    run_all(always.into_iter().chain(claims)).await;
}

/// Unlike `join!`, it polls only the watch that has an event.
fn run_all<'a>(watches: impl Iterator<Item = BoxFuture<'a, ()>>) -> impl Future<Output = ()> {
    watches.collect::<FuturesUnordered<_>>().collect()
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
