//! Direct calls to Sluice's webhooks, as the API server makes them.

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::{Context, ensure};
use http::Uri;
use http_body_util::{BodyExt, Full};
use hyper::{body::Bytes, client::conn::http1};
use hyper_util::rt::TokioIo;
use k8s_openapi::api::admissionregistration::v1::ValidatingWebhookConfiguration;
use rustls::pki_types::{CertificateDer, pem::PemObject};
use serde_json::{Value, json};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use crate::Cluster;

pub const NAME: &str = "sluice-admission";

/// The eviction webhook, as it is registered.
#[derive(Clone, Debug, PartialEq)]
pub struct Endpoint {
    pub url: String,
    /// In PEM.
    pub authorities: String,
}

impl Endpoint {
    pub async fn of(cluster: &Cluster) -> anyhow::Result<Self> {
        Self::registered_in(cluster.find(NAME).await)
    }

    pub fn registered_in(configuration: Option<ValidatingWebhookConfiguration>) -> anyhow::Result<Self> {
        let mut webhooks = configuration.into_iter().flat_map(|it| it.webhooks).flatten();
        let webhook = webhooks.find(|it| it.name == "eviction.sluice.dev").context("it is not registered")?;
        let authorities =
            String::from_utf8(webhook.client_config.ca_bundle.context("it has no authority")?.0)?;
        Ok(Self { url: webhook.client_config.url.context("it has no URL")?, authorities })
    }

    pub fn token(&self) -> &str {
        self.url.rsplit('/').nth(1).expect("the path has a token")
    }

    /// The same webhook on the replica that listens at `address`.
    pub fn at(&self, address: SocketAddr) -> Self {
        Self { url: format!("https://{address}/{}/eviction", self.token()), ..self.clone() }
    }

    /// Sends the `request` of an AdmissionReview to one of Sluice's webhooks, and returns the `response`.
    pub async fn review(&self, webhook: &str, request: Value) -> anyhow::Result<Value> {
        let body = json!({"request": request}).to_string();
        let (status, reply) = self.post(&format!("/{}/{webhook}", self.token()), body).await?;
        ensure!(status == 200, "{webhook} answers with {status}");
        Ok(serde_json::from_slice::<Value>(&reply)?["response"].take())
    }

    /// Posts on a new connection, and returns the answer's status and body.
    pub async fn post(&self, path: &str, body: impl Into<Bytes>) -> anyhow::Result<(u16, Bytes)> {
        self.connect().await?.post(path, body).await
    }

    pub async fn connect(&self) -> anyhow::Result<Connection> {
        let url: Uri = self.url.parse()?;
        let mut roots = rustls::RootCertStore::empty();
        roots
            .add_parsable_certificates(CertificateDer::pem_slice_iter(self.authorities.as_bytes()).flatten());
        #[allow(deprecated, reason = "ring is what kube and tonic are built with")]
        let provider = rustls::crypto::ring::default_provider();
        let config = rustls::ClientConfig::builder_with_provider(provider.into());
        let config = config.with_safe_default_protocol_versions()?.with_root_certificates(roots);
        let tcp = TcpStream::connect(url.authority().context("no host")?.as_str()).await?;
        tcp.set_nodelay(true)?;
        let tls = TlsConnector::from(Arc::new(config.with_no_client_auth()));
        let stream = tls.connect("127.0.0.1".try_into()?, tcp).await?;
        let (sender, connection) = http1::handshake(TokioIo::new(stream)).await?;
        tokio::spawn(connection);
        Ok(Connection(sender))
    }
}

pub struct Connection(http1::SendRequest<Full<Bytes>>);

impl Connection {
    pub async fn post(&mut self, path: &str, body: impl Into<Bytes>) -> anyhow::Result<(u16, Bytes)> {
        self.0.ready().await?;
        let response = self.0.send_request(http::Request::post(path).body(Full::new(body.into()))?).await?;
        Ok((response.status().as_u16(), response.into_body().collect().await?.to_bytes()))
    }
}
