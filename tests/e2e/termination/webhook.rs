//! An admission webhook on loopback that judges one namespace's evictions.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicU16, Ordering};

use base64::prelude::{BASE64_STANDARD, Engine};
use http_body_util::{BodyExt, Full};
use hyper::body::{Bytes, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use k8s_openapi::api::admissionregistration::v1::ValidatingWebhookConfiguration;
use rustls::pki_types::PrivatePkcs8KeyDer;
use serde_json::{Value, json};
use sluice_tests::object;
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;

use crate::termination::scene::Scene;

/// Serves until the test ends. It refuses with the code in `refusal`, and allows while that is zero.
pub(crate) async fn start(scene: &Scene<'_>, refusal: Arc<AtomicU16>) {
    let identity = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).expect("a certificate");
    let key = PrivatePkcs8KeyDer::from(identity.signing_key.serialize_der());
    #[allow(deprecated, reason = "ring is what kube and tonic are built with")]
    let provider = rustls::crypto::ring::default_provider();
    let config = rustls::ServerConfig::builder_with_provider(provider.into());
    let config = config.with_safe_default_protocol_versions().expect("TLS versions").with_no_client_auth();
    let config =
        config.with_single_cert(vec![identity.cert.der().clone()], key.into()).expect("a TLS config");
    let tls = TlsAcceptor::from(Arc::new(config));
    let listener = TcpListener::bind("127.0.0.1:0").await.expect("a port");
    let url = format!("https://{}", listener.local_addr().expect("an address"));
    tokio::spawn(async move {
        while let Ok((tcp, _)) = listener.accept().await {
            let Ok(stream) = tls.accept(tcp).await else { continue };
            let refusal = refusal.clone();
            let service = service_fn(move |request| review(request, refusal.load(Ordering::SeqCst)));
            tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
        }
    });

    let webhook = json!({
        "name": "mover.example.com",
        "clientConfig": {"url": url, "caBundle": BASE64_STANDARD.encode(identity.cert.pem())},
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": scene.name()}},
        "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods/eviction"]}],
        "admissionReviewVersions": ["v1"],
        "sideEffects": "NoneOnDryRun",
    });
    let configuration = object::<ValidatingWebhookConfiguration>(scene.name());
    scene.cluster.create(configuration.with(json!({"webhooks": [webhook]}))).await;
}

async fn review(
    request: http::Request<Incoming>,
    code: u16,
) -> Result<http::Response<Full<Bytes>>, Infallible> {
    let body = request.into_body().collect().await.expect("a body").to_bytes();
    let review: Value = serde_json::from_slice(&body).expect("an AdmissionReview");
    let status = json!({"code": code, "message": format!("moving it, with {code}")});
    let response = json!({"uid": review["request"]["uid"], "allowed": code == 0, "status": status});
    let answer =
        json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response});
    let head = http::Response::builder().header("content-type", "application/json");
    Ok(head.body(answer.to_string().into()).expect("a response"))
}
