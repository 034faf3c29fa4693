//! Watches slices as kube-proxy would, and notes when it learns something.

use std::{
    collections::HashMap,
    pin::pin,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use futures::StreamExt;
use k8s_openapi::api::discovery::v1::EndpointSlice;
use kube::runtime::{WatchStreamExt, watcher};
use sluice_tests::Scope;
use tokio::{
    sync::{oneshot, watch},
    task::JoinHandle,
    time::timeout,
};

const PATIENCE: Duration = Duration::from_secs(600);

/// Who waits to hear that a pod is unready.
type Waiters = Arc<Mutex<HashMap<String, oneshot::Sender<Instant>>>>;

pub(super) struct Consumer {
    /// How many endpoints are ready, and since when.
    ready: watch::Receiver<(usize, Instant)>,
    waiters: Waiters,
    task: JoinHandle<()>,
}

impl Consumer {
    pub(super) fn watch(namespace: &Scope) -> Self {
        let slices = watcher(namespace.api::<EndpointSlice>(), watcher::Config::default()).default_backoff();
        let (total, ready) = watch::channel((0, Instant::now()));
        let waiters = Waiters::default();
        let waiting = waiters.clone();
        let task = tokio::spawn(async move {
            let mut ready_by_slice = HashMap::new();
            let mut slices = pin!(slices.applied_objects());
            while let Some(slice) = slices.next().await {
                let (Ok(slice), now) = (slice, Instant::now()) else { continue };
                let (unready, ready): (Vec<_>, Vec<_>) = slice
                    .endpoints
                    .into_iter()
                    .partition(|endpoint| endpoint.conditions.as_ref().and_then(|c| c.ready) == Some(false));
                let mut waiting = waiting.lock().expect("no panic");
                for pod in unready.into_iter().filter_map(|endpoint| endpoint.target_ref?.name) {
                    waiting.remove(&pod).map(|waiter| waiter.send(now));
                }
                ready_by_slice.insert(slice.metadata.name, ready.len());
                total.send_replace((ready_by_slice.values().sum(), now));
            }
        });
        Self { ready, waiters, task }
    }

    /// When exactly this many endpoints were ready.
    pub(super) async fn all_ready(&self, count: usize) -> Instant {
        let mut ready = self.ready.clone();
        let reached = timeout(PATIENCE, ready.wait_for(|(ready, _)| *ready == count)).await;
        reached.expect("every pod is published").expect("the watch runs").1
    }

    /// When a slice first shows the pod as unready, counted from this call.
    pub(super) fn unready(&self, pod: &str) -> impl Future<Output = Instant> + use<> {
        let (waiter, seen) = oneshot::channel();
        self.waiters.lock().expect("no panic").insert(pod.into(), waiter);
        async { timeout(PATIENCE, seen).await.expect("the change is published").expect("the watch runs") }
    }
}

impl Drop for Consumer {
    fn drop(&mut self) {
        self.task.abort();
    }
}
