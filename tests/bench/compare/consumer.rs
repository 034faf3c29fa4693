//! Watches slices as kube-proxy would, and notes when it learns something.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use bytes::{Buf, BytesMut};
use http_body_util::BodyExt;
use k8s_openapi::api::discovery::v1::EndpointSlice;
use serde_json::Value;
use sluice_tests::{Scope, protobuf};
use tokio::{
    sync::{oneshot, watch},
    task::JoinHandle,
    time::timeout,
};

const PATIENCE: Duration = Duration::from_secs(600);

/// Who waits to hear that a pod is unready.
type Waiters = Arc<Mutex<HashMap<String, oneshot::Sender<Instant>>>>;

#[derive(Debug, Clone, Copy, PartialEq, clap::ValueEnum)]
pub(super) enum Encoding {
    Protobuf,
    Json,
}

impl Encoding {
    /// Takes the first whole event from what the watch has sent, and returns its slice.
    fn next_slice(self, sent: &mut BytesMut) -> Option<Value> {
        if self == Self::Json {
            let line = sent.split_to(sent.iter().position(|byte| *byte == b'\n')? + 1);
            return Some(serde_json::from_slice::<Value>(&line).expect("an event")["object"].take());
        }
        let length = sent.get(..4)?.get_u32() as usize + 4;
        (sent.len() >= length)
            .then(|| protobuf::watched_slice(&sent.split_to(length)[4..]).expect("an event"))
    }
}

pub(super) struct Consumer {
    /// How many endpoints are ready, and since when.
    ready: watch::Receiver<(usize, Instant)>,
    waiters: Waiters,
    task: JoinHandle<()>,
}

impl Consumer {
    pub(super) async fn watch(namespace: &Scope, encoding: Encoding) -> Self {
        let accept = if encoding == Encoding::Json { "application/json" } else { protobuf::CONTENT_TYPE };
        let list = namespace.api::<EndpointSlice>().list(&Default::default()).await.expect("list the slices");
        let version = list.metadata.resource_version.unwrap_or_default();
        let path = format!("/apis/discovery.k8s.io/v1/endpointslices?watch=true&resourceVersion={version}");
        let request =
            http::Request::get(path).header("accept", accept).body(Vec::new().into()).expect("a request");
        let client = namespace.client();
        let (total, ready) = watch::channel((0, Instant::now()));
        let waiters = Waiters::default();
        let waiting = waiters.clone();
        let task = tokio::spawn(async move {
            let mut ready_by_slice = HashMap::new();
            let (mut body, mut sent) =
                (client.send(request).await.expect("watch").into_body(), BytesMut::new());
            while let Some(Ok(frame)) = body.frame().await {
                let now = Instant::now();
                sent.extend_from_slice(&frame.into_data().unwrap_or_default());
                while let Some(slice) = encoding.next_slice(&mut sent) {
                    let endpoints = slice["endpoints"].as_array().into_iter().flatten();
                    let (unready, ready): (Vec<_>, Vec<_>) =
                        endpoints.partition(|it| it["conditions"]["ready"] == false);
                    let mut waiting = waiting.lock().expect("no panic");
                    for pod in unready.iter().filter_map(|endpoint| endpoint["targetRef"]["name"].as_str()) {
                        waiting.remove(pod).map(|waiter| waiter.send(now));
                    }
                    ready_by_slice.insert(slice["metadata"]["name"].to_string(), ready.len());
                    total.send_replace((ready_by_slice.values().sum(), now));
                }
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
