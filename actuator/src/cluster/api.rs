//! Single requests to the API server. Each has a deadline and is tried once: retries belong to the queue.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use http::header::{ACCEPT, CONTENT_TYPE, RETRY_AFTER, USER_AGENT};
use hyper_util::{
    client::legacy::{self, connect::HttpConnector},
    rt::{TokioExecutor, TokioTimer},
};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{
    Client, Config, Resource,
    api::ListParams,
    client::{Body, ConfigExt},
    core::{
        Request as Url, Status,
        response::{StatusCause, StatusDetails},
    },
};
use serde::{Deserialize, de::DeserializeOwned};
use sluice_objects::{
    EndpointSlice, Object,
    protobuf::{self, StoredSlice, Unreadable},
    requests::Request,
};
use sluice_proto::planner::v1;
use tower::{BoxError, ServiceBuilder};
use tracing::{Instrument, info_span};

use super::{
    outside::{Outside, SendError},
    reply::Reply,
};
use crate::{causes::causes, watch::Slim};

const METADATA_ONLY: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(60);

/// A client with none of kube's own retries, which would hold a blocked eviction for minutes.
pub(crate) fn connect(mut config: Config) -> Result<Client, kube::Error> {
    config.default_retry = false;
    // The API server also takes the field manager's name from this.
    let agent = concat!("sluice-actuator/", env!("CARGO_PKG_VERSION"));
    config.headers.push((USER_AGENT, http::HeaderValue::from_static(agent)));
    if config.proxy_url.is_some() {
        return Client::try_from(config);
    }
    // kube's own connector leaves Nagle's algorithm on, which can add 40 ms to a write.
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
    // Without probes, a watch on a dead API server looks the same as a quiet cluster.
    tcp.set_keepalive(Some(Duration::from_secs(15)));
    tcp.set_keepalive_interval(Some(Duration::from_secs(5)));
    tcp.set_keepalive_retries(Some(3));
    let http = legacy::Client::builder(TokioExecutor::new())
        .pool_timer(TokioTimer::new())
        .build::<_, Body>(config.rustls_https_connector_with_connector(tcp)?);
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(http);
    Ok(Client::new(service, config.default_namespace))
}

#[derive(Clone)]
pub(crate) struct Api {
    outside: Arc<dyn Outside>,
}

/// The body of a successful response.
pub(crate) struct Success(Bytes);

#[derive(Debug, thiserror::Error)]
pub(crate) enum ApiError {
    /// The message is cut short, since it may quote any amount of a user's text.
    #[error("the API server answered {}: {:.1024}", status.code, status.message)]
    Refused { status: Box<Status>, retry_after: Duration },
    /// A write that ends this way may have been carried out.
    #[error("no answer from the API server: {}", causes(.0.as_ref()))]
    Unanswered(BoxError),
    /// Says where but not what, since the text may be a pod's.
    #[error("the API server's answer is unreadable at byte {}", .0.column())]
    Unreadable(serde_json::Error),
    #[error("the API server's answer is unreadable: {0}")]
    Undecodable(#[from] Unreadable),
    /// A write that ends this way has had no effect.
    #[error("not sent to the API server: {}", causes(.0.as_ref()))]
    NotSent(BoxError),
}

impl Api {
    pub(crate) fn new(outside: Arc<dyn Outside>) -> Self {
        Self { outside }
    }

    /// Sends a write, and asks for only the object's metadata back.
    pub(crate) async fn write(&self, request: Request) -> Result<Success, ApiError> {
        self.require_lease()?;
        self.write_as_any_replica(request).await
    }

    /// Sends a write to a slice, and asks for the answer in protobuf.
    pub(crate) async fn write_slice(&self, request: Request<Bytes>) -> Result<Bytes, ApiError> {
        self.require_lease()?;
        Ok(self.send_write(request, protobuf::CONTENT_TYPE).await?.0)
    }

    /// For what needs no Lease: a review's dry runs, and its record of an eviction.
    pub(crate) async fn write_as_any_replica(&self, request: Request) -> Result<Success, ApiError> {
        self.send_write(request, METADATA_ONLY).await
    }

    /// Every write of the leader's asks here, so none leaves once the Lease is lost.
    fn require_lease(&self) -> Result<(), ApiError> {
        if self.outside.is_leading() { Ok(()) } else { Err(not_sent("this actuator is not the leader")) }
    }

    async fn send_write(
        &self,
        request: Request<impl Into<Vec<u8>>>,
        accept: &str,
    ) -> Result<Success, ApiError> {
        let span = info_span!("write", method = request.method, path = request.path);
        // Looking for unknown fields would have the API server parse each body a second time.
        let uri = match (request.method, request.path) {
            ("DELETE", path) => path,
            (_, path) if path.contains('?') => path + "&fieldValidation=Ignore",
            (_, path) => path + "?fieldValidation=Ignore",
        };
        let head = http::Request::builder().method(request.method).uri(uri).header(ACCEPT, accept);
        let request = head.header(CONTENT_TYPE, request.content_type).body(request.body.into());
        self.send(request.map_err(not_sent)?).instrument(span).await
    }

    /// A consistent list of slices, and its resourceVersion.
    pub(crate) async fn list_slices(
        &self,
        namespace: &str,
        which: ListParams,
    ) -> Result<(Vec<StoredSlice>, String), ApiError> {
        let mut request = url::<EndpointSlice>(namespace).list(&which).map_err(not_sent)?;
        request.headers_mut().insert(ACCEPT, http::HeaderValue::from_static(protobuf::CONTENT_TYPE));
        let list = protobuf::List::read(&self.send(request).await?.0)?;
        let slices: Result<_, Unreadable> = list.items.iter().map(|item| StoredSlice::decode(item)).collect();
        Ok((slices?, list.metadata.resource_version))
    }

    /// Reads one object from the API server itself, not from a cache.
    pub(crate) async fn get<T: Object>(&self, namespace: &str, name: &str) -> Result<Option<T>, ApiError> {
        let request = url::<T>(namespace).get(name, &Default::default()).map_err(not_sent)?;
        match self.send(request).await {
            Err(error) if error.code() == Some(404) => Ok(None),
            answer => answer?.decode().map(Some),
        }
    }

    /// One value of a ConfigMap, if both exist.
    pub(crate) async fn config_map(
        &self,
        namespace: &str,
        name: &str,
        key: &str,
    ) -> Result<Option<String>, ApiError> {
        let request = http::Request::get(super::config_map::path(namespace, name)).body(Vec::new());
        match self.send(request.map_err(not_sent)?).await {
            Err(error) if error.code() == Some(404) => Ok(None),
            answer => Ok(answer?.decode::<ConfigMap>()?.data.and_then(|mut data| data.remove(key))),
        }
    }

    /// A consistent list, and its resourceVersion.
    pub(crate) async fn list<T: Object>(
        &self,
        namespace: &str,
        which: ListParams,
    ) -> Result<(Vec<T>, String), ApiError> {
        #[derive(Deserialize)]
        struct List<T> {
            metadata: kube::core::ListMeta,
            items: Option<Vec<T>>,
        }
        let request = url::<T>(namespace).list(&which).map_err(not_sent)?;
        let list: List<T> = self.send(request).await?.decode()?;
        Ok((list.items.unwrap_or_default(), list.metadata.resource_version.unwrap_or_default()))
    }

    async fn send(&self, request: http::Request<Vec<u8>>) -> Result<Success, ApiError> {
        let (head, body) = match tokio::time::timeout(REQUEST_TIMEOUT, self.outside.send(request)).await {
            Ok(Ok(response)) => response.into_parts(),
            Ok(Err(SendError::NotSent(error))) => return Err(ApiError::NotSent(error)),
            Ok(Err(SendError::Unanswered(error))) => return Err(ApiError::Unanswered(error)),
            Err(late) => return Err(ApiError::Unanswered(late.into())),
        };
        if head.status.is_success() {
            return Ok(Success(body));
        }
        // A proxy in between may answer with something other than a Status.
        let mut status: Status = (serde_json::from_slice(&body).ok())
            .or_else(|| protobuf::Status::read(&body).ok().map(failure))
            .unwrap_or_else(|| Status::failure(head.status.canonical_reason().unwrap_or_default(), ""));
        status.code = head.status.as_u16();
        let seconds = head.headers.get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
        let retry_after = Duration::from_secs(seconds.unwrap_or(0)).min(LONGEST_RETRY_AFTER);
        Err(ApiError::Refused { status: Box::new(status), retry_after })
    }
}

impl Success {
    pub(crate) fn decode<T: DeserializeOwned>(&self) -> Result<T, ApiError> {
        serde_json::from_slice(&self.0).map_err(ApiError::Unreadable)
    }
}

impl ApiError {
    pub(crate) fn status(&self) -> Option<&Status> {
        match self {
            Self::Refused { status, .. } => Some(status),
            _ => None,
        }
    }

    pub(crate) fn code(&self) -> Option<u16> {
        self.status().map(|status| status.code)
    }

    /// Whether the object was other than the plan took it to be: changed, gone or already there.
    pub(crate) fn is_conflict(&self) -> bool {
        matches!(self.code(), Some(404 | 409))
    }

    /// Whether a write that ended this way may have been carried out, or may still be.
    pub(crate) fn may_have_effect(&self) -> bool {
        !matches!(self, Self::NotSent(_)) && self.code().is_none_or(|code| code >= 500)
    }

    /// The same, in the terms that the planner knows.
    pub(crate) fn reply(&self) -> Reply {
        let status = self.status();
        let causes = status.and_then(|it| it.details.as_ref()).into_iter().flat_map(|it| &it.causes);
        Reply(v1::Answer {
            code: self.code().unwrap_or(0).into(),
            message: status.map_or_else(|| self.to_string(), |status| format!("{:.1024}", status.message)),
            causes: causes.take(8).map(|it| format!("{:.64}", it.reason)).collect(),
            retry_after_seconds: self.retry_after().as_secs().try_into().unwrap_or(u32::MAX),
            not_sent: matches!(self, Self::NotSent(_)),
            ..Default::default()
        })
    }

    pub(crate) fn has_reason(&self, reason: &str) -> bool {
        self.status().is_some_and(|status| status.reason == reason)
    }

    pub(crate) fn has_cause(&self, reason: &str) -> bool {
        let details = self.status().and_then(|status| status.details.as_ref());
        details.is_some_and(|details| details.causes.iter().any(|cause| cause.reason == reason))
    }

    pub(crate) fn retry_after(&self) -> Duration {
        match self {
            Self::Refused { retry_after, .. } => *retry_after,
            _ => Duration::ZERO,
        }
    }
}

fn failure(status: protobuf::Status) -> Status {
    let cause = |it: protobuf::Cause| StatusCause { reason: it.reason, message: it.message, field: it.field };
    let causes = status.details.causes.into_iter().map(cause).collect();
    let (name, group, kind, uid, retry_after_seconds) = Default::default();
    Status {
        details: Some(StatusDetails { causes, name, group, kind, uid, retry_after_seconds }),
        ..Status::failure(&status.message, &status.reason)
    }
}

fn url<T: Object>(namespace: &str) -> Url {
    Url::new(Slim::<T>::url_path(&(), Some(namespace).filter(|namespace| !namespace.is_empty())))
}

fn not_sent(error: impl Into<BoxError>) -> ApiError {
    ApiError::NotSent(error.into())
}
