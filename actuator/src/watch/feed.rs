//! Which kinds are watched, and as which events they reach the index.

use futures::{FutureExt, StreamExt, future::BoxFuture, stream::FuturesUnordered};
use kube::{Api, Client, runtime::watcher};
use sluice_objects::{self as objects, protobuf::StoredSlice};

use super::{
    kinds::{Watchable, changes},
    protobuf::follow,
    routes,
};
use crate::index::{Change, Event, RelatedEvent, Sink};

/// Feeds the kinds that are watched all the time. It never returns.
pub(crate) async fn always(client: &Client, sink: Sink<'_>) {
    let pods = |change: Change<objects::Pod>| sink(Event::Pod(change.map(Into::into)));
    let slices = |change: Change<StoredSlice>| sink(Event::Slice(change.map(Into::into)));
    let watches = [
        follow(client, pods).boxed(),
        feed_kind::<objects::Service, _>(client, sink, Event::Service).boxed(),
        feed_kind::<objects::Node, _>(client, sink, Event::Node).boxed(),
        follow(client, slices).boxed(),
    ];
    run_all(watches.into_iter()).await;
}

/// Feeds the kinds that only drains and departures read. It never returns.
pub(crate) async fn related(client: &Client, node_claims: bool, sink: Sink<'_>) {
    use RelatedEvent as To;
    let always = [
        routes::follow(client, sink).boxed(),
        feed::<objects::Namespace, _>(client, sink, To::Namespace).boxed(),
        feed::<objects::PodDisruptionBudget, _>(client, sink, To::Budget).boxed(),
        feed::<objects::Deployment, _>(client, sink, To::Deployment).boxed(),
        feed::<objects::ReplicaSet, _>(client, sink, To::ReplicaSet).boxed(),
        feed::<objects::StatefulSet, _>(client, sink, To::StatefulSet).boxed(),
        feed::<objects::NetworkPolicy, _>(client, sink, To::NetworkPolicy).boxed(),
        feed::<objects::PersistentVolumeClaim, _>(client, sink, To::VolumeClaim).boxed(),
        feed::<objects::VolumeAttachment, _>(client, sink, To::VolumeAttachment).boxed(),
    ];
    let claims = node_claims.then(|| feed::<objects::NodeClaim, _>(client, sink, To::NodeClaim).boxed());
    run_all(always.into_iter().chain(claims)).await;
}

/// Unlike `join!`, it polls only the watch that has an event.
fn run_all<'a>(watches: impl Iterator<Item = BoxFuture<'a, ()>>) -> impl Future<Output = ()> {
    watches.collect::<FuturesUnordered<_>>().collect()
}

async fn feed<T: Watchable, M: From<T>>(
    client: &Client,
    sink: Sink<'_>,
    event: fn(Change<M>) -> RelatedEvent,
) {
    feed_kind::<T, M>(client, sink, |change| Event::Related(event(change))).await;
}

/// Feeds one kind, from every namespace.
async fn feed_kind<T: Watchable, R: From<T>>(
    client: &Client,
    sink: Sink<'_>,
    event: impl Fn(Change<R>) -> Event,
) {
    let changes = changes::<T>(Api::all(client.clone()), watcher::Config::default());
    changes.for_each(async |change| sink(event(change.map(R::from)))).await;
}
