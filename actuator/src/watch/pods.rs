//! The pod watch. It speaks protobuf, which kube does not: pods are most of a cluster, and so encoding them is
//! most of a cold start.

use std::{io, pin::pin, time::Duration};

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};
use http::{HeaderValue, header::ACCEPT};
use http_body_util::BodyExt;
use kube::{
    Client,
    api::{ListParams, WatchParams},
    client::Body,
    core::Request,
};
use prost::{DecodeError, Message};
use sluice_objects::Pod;
use tokio::time::{error::Elapsed, timeout};
use tokio_util::{codec::LengthDelimitedCodec, io::StreamReader};
use tracing::{debug, warn};

use super::retry;
use crate::{causes::causes, index::Change};

const PATH: &str = "/api/v1/pods";
const PROTOBUF: HeaderValue = HeaderValue::from_static("application/vnd.kubernetes.protobuf");
const MAGIC: &[u8] = b"k8s\0";
/// Far above what etcd stores, so a longer frame is a broken stream.
const LARGEST_EVENT: usize = 64 << 20;
const PAGE: u32 = 500;
const PAGE_TIMEOUT: Duration = Duration::from_secs(90);
/// The API server ends a watch a little sooner than this.
const WATCH_TIMEOUT: Duration = Duration::from_secs(300);

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error("the API server answered {}: {}", .0.code, .0.message)]
    Refused(Status),
    #[error("the answer is not Kubernetes protobuf")]
    Envelope,
    #[error(transparent)]
    Decode(#[from] DecodeError),
    #[error(transparent)]
    Url(#[from] kube::core::request::Error),
    #[error(transparent)]
    Send(#[from] kube::Error),
    #[error(transparent)]
    Read(#[from] io::Error),
    #[error(transparent)]
    Timeout(#[from] Elapsed),
}

/// Lists, watches, and lists again whenever an event may have been lost. It never returns.
pub(crate) async fn follow(client: &Client, mut emit: impl FnMut(Change<Pod>)) {
    let mut back_off = retry::back_off();
    let mut resume_at = None;
    loop {
        let before = resume_at.clone();
        let result = match &mut resume_at {
            None => list(client, &mut emit).await.map(|version| resume_at = Some(version)),
            Some(version) => {
                timeout(WATCH_TIMEOUT, watch(client, version, &mut emit)).await.unwrap_or(Ok(()))
            }
        };
        if before.is_some() && resume_at != before {
            back_off.reset();
        }
        match &result {
            Ok(()) if before.is_none() => continue,
            Ok(()) => {}
            Err(Error::Refused(Status { code: 410, .. })) => debug!(resource = "pods", "the watch expired"),
            Err(error) => warn!(resource = "pods", error = causes(error), "the watch failed; retrying"),
        }
        // An API server that is away may come back with a restored store whose versions have caught up.
        if let Err(
            Error::Refused(Status { code: 410 | 504, .. })
            | Error::Envelope
            | Error::Decode(_)
            | Error::Send(_),
        ) = result
        {
            resume_at = None;
        }
        back_off.wait().await;
    }
}

/// Returns the version of the list.
async fn list(client: &Client, emit: &mut impl FnMut(Change<Pod>)) -> Result<String, Error> {
    emit(Change::ListStarted);
    let mut page = ListParams::default().limit(PAGE);
    loop {
        let fetch = async {
            let body = send(client, Request::new(PATH).list(&page)?).await?;
            Ok::<_, Error>(body.collect().await?.to_bytes())
        };
        let List { metadata, items } = List::decode(open(timeout(PAGE_TIMEOUT, fetch).await??)?)?;
        for pod in items {
            emit(Change::Put(Pod::from_protobuf(pod)?));
        }
        if metadata.continue_token.is_empty() {
            emit(Change::ListDone);
            return Ok(metadata.resource_version);
        }
        page.continue_token = Some(metadata.continue_token);
    }
}

/// Moves `version` along with each event, until the API server ends the watch.
async fn watch(
    client: &Client,
    version: &mut String,
    emit: &mut impl FnMut(Change<Pod>),
) -> Result<(), Error> {
    let body = send(client, Request::new(PATH).watch(&WatchParams::default(), version)?).await?;
    let bytes = StreamReader::new(body.into_data_stream().map_err(io::Error::other));
    let mut frames = pin!(LengthDelimitedCodec::builder().max_frame_length(LARGEST_EVENT).new_read(bytes));
    while let Some(frame) = frames.next().await {
        let WatchEvent { kind, object } = WatchEvent::decode(frame?.freeze())?;
        let object = open(object.raw)?;
        if kind == "ERROR" {
            return Err(Error::Refused(Status::decode(object)?));
        }
        let pod = Pod::from_protobuf(object)?;
        version.clone_from(&pod.metadata.resource_version);
        match kind.as_str() {
            "ADDED" | "MODIFIED" => emit(Change::Put(pod)),
            "DELETED" => emit(Change::Deleted(pod)),
            _ => {}
        }
    }
    Ok(())
}

async fn send(client: &Client, mut request: http::Request<Vec<u8>>) -> Result<Body, Error> {
    request.headers_mut().insert(ACCEPT, PROTOBUF);
    let (head, body) = client.send(request.map(Body::from)).await?.into_parts();
    if head.status.is_success() {
        return Ok(body);
    }
    let status = open(body.collect().await?.to_bytes()).and_then(|status| Ok(Status::decode(status)?));
    let message = status.map_or_else(|_| head.status.to_string(), |status| status.message);
    Err(Error::Refused(Status { message, code: head.status.as_u16().into() }))
}

/// Takes an object out of its envelope.
fn open(encoded: Bytes) -> Result<Bytes, Error> {
    let envelope = encoded.strip_prefix(MAGIC).ok_or(Error::Envelope)?;
    Ok(Envelope::decode(encoded.slice_ref(envelope))?.raw)
}

// The field numbers below are those of k8s.io/apimachinery's generated.proto files.

#[derive(Message)]
struct Envelope {
    #[prost(bytes = "bytes", tag = 2)]
    raw: Bytes,
}

#[derive(Message)]
struct List {
    #[prost(message, required, tag = 1)]
    metadata: ListMeta,
    #[prost(bytes = "bytes", repeated, tag = 2)]
    items: Vec<Bytes>,
}

#[derive(Message)]
struct ListMeta {
    #[prost(string, tag = 2)]
    resource_version: String,
    #[prost(string, tag = 3)]
    continue_token: String,
}

#[derive(Message)]
struct WatchEvent {
    #[prost(string, tag = 1)]
    kind: String,
    #[prost(message, required, tag = 2)]
    object: RawExtension,
}

#[derive(Message)]
struct RawExtension {
    #[prost(bytes = "bytes", tag = 1)]
    raw: Bytes,
}

#[derive(Message)]
struct Status {
    #[prost(string, tag = 3)]
    message: String,
    #[prost(int32, tag = 6)]
    code: i32,
}
