//! An admission webhook on loopback that hangs on one namespace's writes of one resource.

use std::collections::BTreeSet;
use std::net::{Ipv4Addr, TcpListener};
use std::sync::{Arc, Mutex};

use anyhow::{Context, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use http_body_util::{BodyExt, Empty};
use hyper::body::{Bytes, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use k8s_openapi::api::admissionregistration::v1::ValidatingWebhookConfiguration;
use rustls::pki_types::PrivatePkcs8KeyDer;
use serde_json::{Value, json};
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;

use crate::background::{self, Task};
use crate::{Cluster, eventually, object};

/// The longest that the API server allows.
const TIMEOUT_SECONDS: u32 = 30;

/// The Services whose slices, or the pods whose evictions, it has been asked about.
type Asked = Arc<Mutex<BTreeSet<String>>>;

pub(super) struct HungWebhook {
    asked: Asked,
    _task: Task,
}

impl HungWebhook {
    /// Returns once the API server calls it. `probe` makes a dry run of a write that it should see.
    pub(super) async fn start(
        cluster: &Cluster,
        namespace: &str,
        resource: &str,
        probe: impl AsyncFn() -> kube::Result<()>,
    ) -> Self {
        let identity = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).expect("a certificate");
        let key = PrivatePkcs8KeyDer::from(identity.signing_key.serialize_der());
        #[allow(deprecated, reason = "ring is what kube and tonic are built with")]
        let config =
            rustls::ServerConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
        let config =
            config.with_safe_default_protocol_versions().expect("TLS versions").with_no_client_auth();
        let config = config.with_single_cert(vec![identity.cert.der().clone()], key.into());
        let tls = TlsAcceptor::from(Arc::new(config.expect("a TLS config")));
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).expect("listen on loopback");
        let url = format!("https://{}", listener.local_addr().expect("it is bound"));
        let asked = Asked::default();
        let task = background::spawn(serve(listener, tls, asked.clone()));

        let webhook = json!({
            "name": "hung.example.com",
            "clientConfig": {"url": url, "caBundle": BASE64_STANDARD.encode(identity.cert.pem())},
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}},
            "rules": [{"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["CREATE", "UPDATE"], "resources": [resource]}],
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "timeoutSeconds": TIMEOUT_SECONDS,
        });
        let configuration = object::<ValidatingWebhookConfiguration>(namespace);
        cluster.create(configuration.with(json!({"webhooks": [webhook]}))).await;
        eventually("the API server calls the webhook", async || {
            let error = probe().await.err().context("the probe was accepted")?;
            ensure!(error.to_string().contains("hung.example.com"), "{error}");
            Ok(())
        })
        .await;
        Self { asked, _task: task }
    }

    pub(super) fn asked_about(&self) -> usize {
        self.asked.lock().expect("asked").len()
    }
}

async fn serve(listener: TcpListener, tls: TlsAcceptor, asked: Asked) {
    listener.set_nonblocking(true).expect("configure the listener");
    let listener = tokio::net::TcpListener::from_std(listener).expect("register the listener");
    // Dropped with this task, which ends the calls that hang.
    let mut connections = JoinSet::new();
    while let Ok((stream, _)) = listener.accept().await {
        let (handshake, asked) = (tls.accept(stream), asked.clone());
        connections.spawn(async move {
            let Ok(stream) = handshake.await else { return };
            let service = service_fn(|request| hang(request, asked.clone()));
            let _ = http1::Builder::new().serve_connection(TokioIo::new(stream), service).await;
        });
    }
}

async fn hang(
    request: http::Request<Incoming>,
    asked: Asked,
) -> anyhow::Result<http::Response<Empty<Bytes>>> {
    let review: Value = serde_json::from_slice(&request.into_body().collect().await?.to_bytes())?;
    let request = &review["request"];
    // The probe is the only write that is not Sluice's. It gets an empty answer, which fails it at once.
    if request["userInfo"]["username"] != crate::cluster::access::SLUICE {
        return Ok(http::Response::default());
    }
    let service = request["object"]["metadata"]["labels"][sluice_names::SERVICE_NAME].as_str();
    asked.lock().expect("asked").extend(service.or(request["name"].as_str()).map(String::from));
    std::future::pending().await
}
