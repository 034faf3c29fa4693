//! The admin endpoints: `/healthz`, `/readyz` and `/metrics`.

use std::{
    io,
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use axum::{Router, extract::State, response::IntoResponse, routing::get};
use http::{StatusCode, header::CONTENT_TYPE};
use prometheus::{TEXT_FORMAT, TextEncoder};
use tokio::net::TcpListener;

/// What `/readyz` answers. It starts as not ready, and clones share one flag.
#[derive(Debug, Clone, Default)]
pub struct Readiness(Arc<AtomicBool>);

impl Readiness {
    /// Changes the answer.
    pub fn set(&self, ready: bool) {
        self.0.store(ready, Ordering::Relaxed);
    }

    /// The current answer.
    pub fn is_ready(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }
}

/// The admin address could not be bound.
#[derive(Debug, thiserror::Error)]
#[error("cannot listen on {address} (--admin-listen)")]
pub struct Error {
    address: SocketAddr,
    source: io::Error,
}

/// Serves the endpoints in the background until the process ends. Logs and returns the bound address.
pub async fn spawn(address: SocketAddr, readiness: Readiness) -> Result<SocketAddr, Error> {
    let failed = |source| Error { address, source };
    let listener = TcpListener::bind(address).await.map_err(failed)?;
    let address = listener.local_addr().map_err(failed)?;
    let routes = Router::new()
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(ready))
        .route("/metrics", get(metrics))
        .with_state(readiness);
    tokio::spawn(axum::serve(listener, routes).into_future());
    tracing::info!(%address, "serving admin endpoints");
    Ok(address)
}

async fn ready(State(readiness): State<Readiness>) -> impl IntoResponse {
    match readiness.is_ready() {
        true => (StatusCode::OK, "ok\n"),
        false => (StatusCode::SERVICE_UNAVAILABLE, "not ready\n"),
    }
}

async fn metrics() -> impl IntoResponse {
    TextEncoder::new()
        .encode_to_string(&prometheus::gather())
        .map(|text| ([(CONTENT_TYPE, TEXT_FORMAT)], text))
        .map_err(|error| (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))
}
