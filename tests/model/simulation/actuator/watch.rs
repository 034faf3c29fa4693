//! One watch: it runs late, stalls, and breaks, losing events until it has listed again.

use serde::de::DeserializeOwned;
use sluice_actuator::index::{Change, Slice};
use sluice_objects::protobuf::StoredSlice;
use sluice_tests::protobuf::encode_slice;
use tokio::time::sleep;

use super::link::Link;
use crate::simulation::{
    bug::Bug,
    cluster::{Kind, Object},
    journal,
};

/// Reads objects as the real watches do, into a slim struct and from that into a record.
pub(super) async fn watch<Slim: DeserializeOwned, Record: From<Slim>>(
    link: &Link,
    kind: Kind,
    sink: impl Fn(Change<Record>) + Sync,
) {
    let read = |object: &Object| Slim::deserialize(&object.json).expect("a readable object").into();
    follow(link, kind, &|change| sink(change.map(read))).await;
}

pub(super) async fn watch_slices(link: &Link, sink: impl Fn(Change<Slice>) + Sync) {
    let read =
        |object: &Object| StoredSlice::decode(&encode_slice(&object.json)).expect("a readable slice").into();
    follow(link, Kind::Slice, &|change| sink(change.map(read))).await;
}

type Sink<'a> = &'a (dyn Fn(Change<&Object>) + Sync);

async fn follow(link: &Link, kind: Kind, sink: Sink<'_>) {
    let watchers = link.world.lock().store.watchers(kind);
    let mut position = list(link, kind, sink).await;
    loop {
        if link.world.lock().store.since(kind, position).next().is_none() {
            watchers.notified().await;
        }
        // Events that come during the wait are mostly delivered together, but the burst can stop at any one.
        lag(link).await;
        if link.fault(30) {
            position = match link.world.has(Bug::NoRelistAfterLostEvents) {
                true => link.world.lock().store.log.len(),
                false => list(link, kind, sink).await,
            };
            continue;
        }
        while let Some(change) = next(link, kind, &mut position) {
            match &change {
                (object, true) => sink(Change::Deleted(object)),
                (object, false) => sink(Change::Put(object)),
            }
            shown(link, kind, position);
            if link.fault(4) {
                break;
            }
        }
    }
}

/// The next version of an object of this kind, and whether it is the last.
fn next(link: &Link, kind: Kind, position: &mut usize) -> Option<(std::sync::Arc<Object>, bool)> {
    let store = &link.world.lock().store;
    let entry = store.since(kind, *position).next()?;
    *position = entry.position + 1;
    Some((entry.object.clone(), entry.removed))
}

/// Returns the position in the store's log from which the watch goes on.
async fn list(link: &Link, kind: Kind, sink: Sink<'_>) -> usize {
    sink(Change::ListStarted);
    let (objects, position) = {
        let store = &link.world.lock().store;
        (store.all(kind).to_vec(), store.log.len())
    };
    let (first_page, second_page) = objects.split_at(objects.len() / 2);
    for page in [first_page, second_page] {
        link.travel().await;
        page.iter().for_each(|object| sink(Change::Put(object)));
    }
    sink(Change::ListDone);
    shown(link, kind, position);
    position
}

async fn lag(link: &Link) {
    let lag = link.world.lock().faults.watch_lag();
    sleep(lag).await;
}

fn shown(link: &Link, kind: Kind, position: usize) {
    journal::say(|| format!("actuator {} sees {kind:?} up to version {position}", link.number));
    link.notes().watched[kind as usize] = position;
    if kind == Kind::Node {
        link.notes().first_saw_nodes.get_or_insert(position);
    }
}
