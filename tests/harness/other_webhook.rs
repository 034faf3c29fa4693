//! Another program's validating webhook, on loopback, for one namespace.

use std::net::{Ipv4Addr, TcpListener};
use std::sync::Arc;

use anyhow::{Context, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use futures::{FutureExt, future::BoxFuture};
use http_body_util::{BodyExt, Full};
use hyper::body::{Bytes, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use k8s_openapi::api::admissionregistration::v1::ValidatingWebhookConfiguration;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::PostParams;
use rustls::pki_types::PrivatePkcs8KeyDer;
use serde_json::{Value, json};
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;

use crate::background::{self, Task};
use crate::cluster::access::SLUICE;
use crate::{Cluster, Namespace, eventually, object};

const NAME: &str = "other.example.com";
/// The longest that the API server allows.
const TIMEOUT_SECONDS: u32 = 30;

/// Gives the code of a refusal, or `None` to allow.
type Judge = Arc<dyn Fn(Review) -> BoxFuture<'static, Option<u16>> + Send + Sync>;

/// Serves until dropped.
pub struct OtherWebhook {
    _task: Task,
}

/// What the webhook is asked about.
pub struct Review {
    pub name: String,
    /// For an EndpointSlice, its Service.
    pub service: Option<String>,
    pub is_sluices: bool,
    /// In the URL or, for an eviction, in its delete options.
    pub is_dry_run: bool,
}

impl Cluster {
    /// Lets `judge` refuse writes of `resource`, such as `pods/eviction`. Returns once the API server calls it.
    pub async fn other_webhook(
        &self,
        namespace: &Namespace,
        resource: &str,
        judge: impl Fn(&Review) -> Option<u16> + Send + Sync + 'static,
    ) -> OtherWebhook {
        self.slow_webhook(namespace, resource, move |review| std::future::ready(judge(&review))).await
    }

    /// The same, with a judge that may take its time.
    pub(crate) async fn slow_webhook<Verdict: Future<Output = Option<u16>> + Send + 'static>(
        &self,
        namespace: &Namespace,
        resource: &str,
        judge: impl Fn(Review) -> Verdict + Send + Sync + 'static,
    ) -> OtherWebhook {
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
        let task = background::spawn(serve(listener, tls, Arc::new(move |review| judge(review).boxed())));

        // It also refuses every ConfigMap, which shows when the API server has loaded it.
        let resources = [resource, "configmaps"];
        let webhook = json!({
            "name": NAME,
            "clientConfig": {"url": url, "caBundle": BASE64_STANDARD.encode(identity.cert.pem())},
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace.name()}},
            "rules": [{"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["CREATE", "UPDATE"], "resources": resources}],
            "admissionReviewVersions": ["v1"],
            "sideEffects": "NoneOnDryRun",
            "timeoutSeconds": TIMEOUT_SECONDS,
        });
        let configuration = object::<ValidatingWebhookConfiguration>(namespace.name());
        self.create(configuration.with(json!({"webhooks": [webhook]}))).await;
        eventually("the API server calls the webhook", async || {
            let dry_run = PostParams { dry_run: true, ..Default::default() };
            let answer = namespace.api::<ConfigMap>().create(&dry_run, &object("probe").build()).await;
            let error = answer.err().context("the probe was accepted")?;
            ensure!(error.to_string().contains("says no"), "{error}");
            Ok(())
        })
        .await;
        OtherWebhook { _task: task }
    }
}

async fn serve(listener: TcpListener, tls: TlsAcceptor, judge: Judge) {
    listener.set_nonblocking(true).expect("configure the listener");
    let listener = tokio::net::TcpListener::from_std(listener).expect("register the listener");
    // Dropped with this task, which closes the connections.
    let mut connections = JoinSet::new();
    while let Ok((stream, _)) = listener.accept().await {
        let (handshake, judge) = (tls.accept(stream), judge.clone());
        connections.spawn(async move {
            let Ok(stream) = handshake.await else { return };
            let service = service_fn(|request| reply(request, judge.clone()));
            let _ = http1::Builder::new().serve_connection(TokioIo::new(stream), service).await;
        });
    }
}

async fn reply(call: http::Request<Incoming>, judge: Judge) -> anyhow::Result<http::Response<Full<Bytes>>> {
    let body: Value = serde_json::from_slice(&call.into_body().collect().await?.to_bytes())?;
    let request = &body["request"];
    let review = Review {
        name: request["name"].as_str().unwrap_or_default().to_owned(),
        service: request["object"]["metadata"]["labels"][sluice_names::SERVICE_NAME].as_str().map(Into::into),
        is_sluices: request["userInfo"]["username"] == SLUICE,
        is_dry_run: request["dryRun"] == true || request["object"]["deleteOptions"]["dryRun"][0] == "All",
    };
    let refusal = if request["kind"]["kind"] == "ConfigMap" { Some(403) } else { judge(review).await };
    let status = refusal.map(|code| json!({"code": code, "message": format!("it says no, with {code}")}));
    let response = json!({"uid": request["uid"], "allowed": refusal.is_none(), "status": status});
    let body = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response});
    Ok(http::Response::builder().header("content-type", "application/json").body(body.to_string().into())?)
}
