//! The watch for pods and slices. They are most of a cluster, so it speaks protobuf, which kube does not.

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
use sluice_objects::{
    Pod,
    protobuf::{self, List, Status, StoredSlice, Unreadable, WatchEvent},
};
use tokio::time::{error::Elapsed, timeout};
use tokio_util::{codec::LengthDelimitedCodec, io::StreamReader};
use tracing::{debug, warn};

use super::retry;
use crate::{causes::causes, index::Change};

const PROTOBUF: HeaderValue = HeaderValue::from_static(protobuf::CONTENT_TYPE);
/// Far above what etcd stores, so a longer frame is a broken stream.
const LARGEST_EVENT: usize = 64 << 20;
const PAGE: u32 = 500;
const PAGE_TIMEOUT: Duration = Duration::from_secs(90);
/// The API server ends a watch a little sooner than this.
const WATCH_TIMEOUT: Duration = Duration::from_secs(300);

/// A kind that is read as protobuf.
pub(crate) trait Kind: Sized {
    const API: &str;
    const RESOURCE: &str;

    fn decode(object: Bytes) -> Result<Self, Unreadable>;

    fn version(&self) -> &str;

    fn requests() -> Request {
        Request::new(format!("{}/{}", Self::API, Self::RESOURCE))
    }
}

impl Kind for Pod {
    const API: &str = "/api/v1";
    const RESOURCE: &str = "pods";

    fn decode(object: Bytes) -> Result<Self, Unreadable> {
        Ok(Self::from_protobuf(object)?)
    }

    fn version(&self) -> &str {
        &self.metadata.resource_version
    }
}

impl Kind for StoredSlice {
    const API: &str = "/apis/discovery.k8s.io/v1";
    const RESOURCE: &str = "endpointslices";

    fn decode(object: Bytes) -> Result<Self, Unreadable> {
        Self::decode(&object)
    }

    fn version(&self) -> &str {
        &self.header.resource_version
    }
}

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error("the API server answered {}: {}", .0.code, .0.message)]
    Refused(Status),
    #[error(transparent)]
    Unreadable(#[from] Unreadable),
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
pub(crate) async fn follow<T: Kind>(client: &Client, mut emit: impl FnMut(Change<T>)) {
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
            Err(Error::Refused(Status { code: 410, .. })) => {
                debug!(resource = T::RESOURCE, "the watch expired")
            }
            Err(error) => warn!(resource = T::RESOURCE, error = causes(error), "the watch failed; retrying"),
        }
        // An API server that is away may come back with a restored store whose versions have caught up.
        if let Err(
            Error::Refused(Status { code: 410 | 504, .. })
            | Error::Unreadable(_)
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
async fn list<T: Kind>(client: &Client, emit: &mut impl FnMut(Change<T>)) -> Result<String, Error> {
    emit(Change::ListStarted);
    let mut page = ListParams::default().limit(PAGE);
    loop {
        let fetch = async {
            let body = send(client, T::requests().list(&page)?).await?;
            Ok::<_, Error>(body.collect().await?.to_bytes())
        };
        let List { metadata, items } = List::read(&timeout(PAGE_TIMEOUT, fetch).await??)?;
        for item in items {
            emit(Change::Put(T::decode(item)?));
        }
        if metadata.continue_token.is_empty() {
            emit(Change::ListDone);
            return Ok(metadata.resource_version);
        }
        page.continue_token = Some(metadata.continue_token);
    }
}

/// Moves `version` along with each event, until the API server ends the watch.
async fn watch<T: Kind>(
    client: &Client,
    version: &mut String,
    emit: &mut impl FnMut(Change<T>),
) -> Result<(), Error> {
    let body = send(client, T::requests().watch(&WatchParams::default(), version)?).await?;
    let bytes = StreamReader::new(body.into_data_stream().map_err(io::Error::other));
    let mut frames = pin!(LengthDelimitedCodec::builder().max_frame_length(LARGEST_EVENT).new_read(bytes));
    while let Some(frame) = frames.next().await {
        let event = WatchEvent::decode(frame?.freeze())?;
        if event.kind == "ERROR" {
            return Err(Error::Refused(Status::read(event.object())?));
        }
        let object = T::decode(protobuf::open(event.object())?)?;
        object.version().clone_into(version);
        match event.kind.as_str() {
            "ADDED" | "MODIFIED" => emit(Change::Put(object)),
            "DELETED" => emit(Change::Deleted(object)),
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
    let status = Status::read(&body.collect().await?.to_bytes());
    let message = status.map_or_else(|_| head.status.to_string(), |status| status.message);
    Err(Error::Refused(Status { message, code: head.status.as_u16().into(), ..Status::default() }))
}
