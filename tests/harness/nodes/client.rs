//! The ways in which one request is sent. None repeats a request that may have reached the server.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use http::header::HOST;
use http_body_util::BodyExt;
use hyper_util::client::legacy::{self, connect::HttpConnector};
use hyper_util::rt::TokioExecutor;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tonic::body::Body;
use tonic_health::pb::{HealthCheckRequest, health_client::HealthClient};

/// Long, so that a busy machine's slow answer does not count as lost. A dead pod never answers.
const TIMEOUT: Duration = Duration::from_secs(10);

const SLOW: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Client {
    /// Each request has a connection of its own.
    NewConnections,
    /// The same, and the answer takes 10 s.
    Slow,
    /// The same with 15 s.
    Slower,
    /// The same, and the answer comes bit by bit over 15 s.
    Download,
    /// Requests share a pool of connections for each address, which stay open until the server closes them.
    KeepAlive,
    /// Calls share one connection, until the server ends it.
    Grpc,
}

/// A client and its open connections.
#[derive(Clone)]
pub(super) struct Connections {
    client: Client,
    pool: legacy::Client<HttpConnector, Body>,
}

impl Connections {
    pub(super) fn of(client: Client) -> Self {
        let mut builder = legacy::Client::builder(TokioExecutor::new());
        Self { client, pool: builder.http2_only(client == Client::Grpc).build_http() }
    }

    /// Returns the name of the pod that answered.
    pub(super) async fn send(self, address: SocketAddr, host: &str) -> anyhow::Result<String> {
        match self.client {
            Client::NewConnections => timeout(TIMEOUT, get(address, host, "/")).await?,
            Client::Slow => {
                let path = format!("/after/{}", SLOW.as_millis());
                timeout(SLOW + TIMEOUT, get(address, host, &path)).await?
            }
            Client::Slower => timeout(SLOW + 2 * TIMEOUT, get(address, host, "/after/15000")).await?,
            Client::Download => timeout(SLOW + 2 * TIMEOUT, get(address, host, "/stream/15000")).await?,
            Client::KeepAlive => timeout(TIMEOUT, self.get(address, host)).await?,
            Client::Grpc => timeout(TIMEOUT, self.call(address)).await?,
        }
    }

    async fn get(self, address: SocketAddr, host: &str) -> anyhow::Result<String> {
        let request = http::Request::get(format!("http://{address}/")).header(HOST, host);
        let response = self.pool.request(request.body(Body::empty())?).await?;
        ensure!(response.status() == 200, "the answer is {}", response.status());
        Ok(String::from_utf8(response.into_body().collect().await?.to_bytes().into())?)
    }

    async fn call(self, address: SocketAddr) -> anyhow::Result<String> {
        let mut health = HealthClient::with_origin(self.pool, format!("http://{address}").parse()?);
        let mut call = async || anyhow::Ok(health.check(HealthCheckRequest::default()).await?);
        let response = match call().await {
            Err(error) if was_never_taken(&error) => call().await?,
            result => result?,
        };
        Ok(response.metadata().get("pod").context("the answer names no pod")?.to_str()?.into())
    }
}

/// A call that meets the server's GOAWAY has not reached the application. gRPC's own libraries send it again
/// whatever their settings, and tonic leaves that to its caller.
fn was_never_taken(error: &anyhow::Error) -> bool {
    let is_sent_away = |it: &h2::Error| it.is_go_away() && it.reason() == Some(h2::Reason::NO_ERROR);
    error.chain().any(|cause| {
        cause.downcast_ref().is_some_and(is_sent_away)
            || cause.downcast_ref().is_some_and(hyper::Error::is_canceled)
    })
}

/// GETs a path, and returns the body of a 200 answer.
pub async fn fetch(address: SocketAddr, path: &str) -> anyhow::Result<String> {
    timeout(TIMEOUT, get(address, &address.to_string(), path)).await?
}

/// The same with no time limit.
pub async fn get(address: SocketAddr, host: &str, path: &str) -> anyhow::Result<String> {
    let mut stream = TcpStream::connect(address).await?;
    stream.write_all(format!("GET {path} HTTP/1.0\r\nHost: {host}\r\n\r\n").as_bytes()).await?;
    let mut answer = String::new();
    stream.read_to_string(&mut answer).await?;
    let (head, body) = answer.split_once("\r\n\r\n").unwrap_or_default();
    match head.split(' ').nth(1) {
        Some("200") if !body.trim().is_empty() => Ok(body.trim().into()),
        Some("200") | None => bail!("the answer is cut short"),
        Some(status) => bail!("the answer is {status}"),
    }
}
