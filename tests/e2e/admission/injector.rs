//! Another mutating webhook on loopback, like a service mesh's injector.

use std::convert::Infallible;

use base64::prelude::{BASE64_STANDARD, Engine};
use http_body_util::{BodyExt, Full};
use hyper::body::{Bytes, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use k8s_openapi::api::admissionregistration::v1::MutatingWebhookConfiguration;
use rustls::pki_types::PrivatePkcs8KeyDer;
use serde_json::{Value, json};
use sluice_tests::{Cluster, object};
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;

/// Adds a value at a path of the namespace's new pods until the test ends. Webhooks run in the order of `name`.
pub(super) async fn start(
    cluster: &Cluster,
    namespace: &str,
    name: &str,
    (path, value): (&str, Value),
) -> anyhow::Result<()> {
    let identity = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()])?;
    let key = PrivatePkcs8KeyDer::from(identity.signing_key.serialize_der());
    #[allow(deprecated, reason = "ring is what kube and tonic are built with")]
    let provider = rustls::crypto::ring::default_provider();
    let config = rustls::ServerConfig::builder_with_provider(provider.into());
    let config = config.with_safe_default_protocol_versions()?.with_no_client_auth();
    let config = config.with_single_cert(vec![identity.cert.der().clone()], key.into())?;
    let (tls, listener) =
        (TlsAcceptor::from(std::sync::Arc::new(config)), TcpListener::bind("127.0.0.1:0").await?);
    let url = format!("https://{}", listener.local_addr()?);
    let patch = json!([{"op": "add", "path": path, "value": value}]);
    tokio::spawn(async move {
        while let Ok((tcp, _)) = listener.accept().await {
            let Ok(stream) = tls.accept(tcp).await else { continue };
            let patch = patch.clone();
            let inject = move |request| inject(request, patch.clone());
            tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service_fn(inject)));
        }
    });

    let webhook = json!({
        "name": "injector.example.com",
        "clientConfig": {"url": url, "caBundle": BASE64_STANDARD.encode(identity.cert.pem())},
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}},
        "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}],
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
    });
    cluster.create(object::<MutatingWebhookConfiguration>(name).with(json!({"webhooks": [webhook]}))).await;
    Ok(())
}

async fn inject(
    request: http::Request<Incoming>,
    patch: Value,
) -> Result<http::Response<Full<Bytes>>, Infallible> {
    let body = request.into_body().collect().await.expect("a body").to_bytes();
    let review: Value = serde_json::from_slice(&body).expect("an AdmissionReview");
    let response = json!({
        "uid": review["request"]["uid"],
        "allowed": true,
        "patchType": "JSONPatch",
        "patch": BASE64_STANDARD.encode(patch.to_string()),
    });
    let answer =
        json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response});
    let head = http::Response::builder().header("content-type", "application/json");
    Ok(head.body(answer.to_string().into()).expect("a response"))
}
