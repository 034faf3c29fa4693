//! Two precautions for lists and watches. They sit below kube's watcher, which has no place for either.

use std::time::Duration;

use http::{
    HeaderValue, Request, Response, StatusCode,
    header::{ACCEPT, RETRY_AFTER},
    request::Parts,
};
use kube::{Client, client::Body, core::ListMeta};
use serde::Deserialize;
use serde_json::json;
use sluice_names::syntax::is_later;
use tracing::warn;

/// As many as client-go makes.
const MOST_RETRIES: usize = 10;
const LONGEST_RETRY_AFTER: u64 = 60;
const PROBE_TIMEOUT: Duration = Duration::from_secs(10);
const METADATA_ONLY: HeaderValue = HeaderValue::from_static(
    "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json",
);

pub(crate) fn careful(client: Client) -> Client {
    let namespace = client.default_namespace().to_owned();
    Client::new(tower::service_fn(move |request| send(client.clone(), request)), namespace)
}

async fn send(client: Client, request: Request<Body>) -> kube::Result<Response<Body>> {
    let (head, body) = request.into_parts();
    let parameter =
        |name| head.uri.query()?.split('&').find_map(|it| it.strip_prefix(name)?.strip_prefix('='));
    if parameter("continue").is_some() {
        return next_page(&client, head).await;
    }
    if let Some(version) = parameter("watch").and(parameter("resourceVersion"))
        && has_gone_back(&client, head.uri.path(), version).await
    {
        warn!(
            path = head.uri.path(),
            "resourceVersions have gone back, as after a restore of etcd; listing again"
        );
        let status = json!({"status": "Failure", "reason": "Expired", "code": 410, "message": "the store was restored"});
        let mut gone = Response::new(Body::from(status.to_string().into_bytes()));
        *gone.status_mut() = StatusCode::GONE;
        return Ok(gone);
    }
    client.send(Request::from_parts(head, body)).await
}

/// To start the list again would cost a busy API server all the pages so far.
async fn next_page(client: &Client, head: Parts) -> kube::Result<Response<Body>> {
    let send = || client.send(Request::from_parts(head.clone(), Body::empty()));
    for _ in 0..MOST_RETRIES {
        let response = send().await?;
        if response.status() != StatusCode::TOO_MANY_REQUESTS {
            return Ok(response);
        }
        let seconds = response.headers().get(RETRY_AFTER).and_then(|it| it.to_str().ok()?.parse().ok());
        tokio::time::sleep(Duration::from_secs(seconds.unwrap_or(1).min(LONGEST_RETRY_AFTER))).await;
    }
    send().await
}

/// A watch from a version that the store has not reached is not refused. It is silent until the store gets there.
async fn has_gone_back(client: &Client, path: &str, version: &str) -> bool {
    #[derive(Deserialize)]
    struct List {
        metadata: ListMeta,
    }
    let current = async {
        let request = Request::get(format!("{path}?limit=1")).header(ACCEPT, METADATA_ONLY).body(Vec::new());
        client.request::<List>(request.ok()?).await.ok()?.metadata.resource_version
    };
    let current = tokio::time::timeout(PROBE_TIMEOUT, current).await.ok().flatten();
    current.is_some_and(|current| is_later(version, &current))
}
