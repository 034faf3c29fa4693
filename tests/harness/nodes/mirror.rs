//! Objects kept up to date by a watch, for what is read too often to ask the API server each time.

use futures::StreamExt;
use kube::Api;
use kube::runtime::{WatchStreamExt, reflector, watcher};
use tokio::task::JoinSet;

use crate::Kind;

pub(super) struct Mirror<K: Kind + 'static> {
    store: reflector::Store<K>,
    _watch: JoinSet<()>,
}

impl<K: Kind + Send + Sync + 'static> Mirror<K> {
    pub(super) async fn of(api: Api<K>) -> Self {
        let (store, writer) = reflector::store();
        let events = watcher(api, watcher::Config::default()).default_backoff().reflect(writer);
        let mut watch = JoinSet::new();
        watch.spawn(events.for_each(|_| std::future::ready(())));
        store.wait_until_ready().await.expect("the watch runs");
        Self { store, _watch: watch }
    }

    pub(super) fn all(&self) -> Vec<K> {
        self.store.state().iter().map(|object| K::clone(object)).collect()
    }
}
