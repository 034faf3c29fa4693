//! Connections: TLS, the token, and the limits on what a caller can hold.
//!
//! Any pod may connect. A connection is unauthenticated until it has shown the token, and until then no body is
//! read from it.

use std::{
    collections::VecDeque,
    convert::Infallible,
    future::pending,
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use bytes::Bytes;
use http::{
    HeaderValue, Method, Request, Response, StatusCode,
    header::{CONNECTION, CONTENT_TYPE},
};
use http_body_util::{BodyExt, Full, Limited};
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use subtle::ConstantTimeEq;
use tokio::{
    net::{TcpListener, TcpStream},
    sync::watch,
    time::{sleep, timeout},
};
use tokio_rustls::TlsAcceptor;
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use tracing::{debug, warn};

use super::{
    credentials::Serving,
    reviewer::Reviewer,
    size,
    webhook::{TIMEOUT, Webhook},
};

/// An unauthenticated connection is dropped after this time, or once [`MOST_UNAUTHENTICATED`] newer ones have come.
const PROBATION: Duration = Duration::from_secs(10);
const MOST_UNAUTHENTICATED: usize = 512;
/// The API server closes an idle connection after 90 s. If this side closed first, it could cut a review off.
const IDLE: Duration = Duration::from_secs(120);
const LARGEST_HEAD: usize = 16 << 10;
/// A review holds an object twice, and the API server accepts objects of up to 3 MiB.
const LARGEST_BODY: usize = 8 << 20;

struct Connection {
    serving: watch::Receiver<Option<Arc<Serving>>>,
    reviewer: Arc<Reviewer>,
    has_shown_token: AtomicBool,
}

/// Serves until `stop`, and returns once the reviews in flight are answered.
pub(super) async fn serve(
    listener: TcpListener,
    serving: watch::Receiver<Option<Arc<Serving>>>,
    reviewer: Arc<Reviewer>,
    stop: CancellationToken,
) {
    let (connections, mut newest) = (TaskTracker::new(), VecDeque::new());
    while let Some(accepted) = stop.run_until_cancelled(listener.accept()).await {
        let stream = match accepted {
            Ok((stream, _)) => stream,
            Err(error) => {
                // Usually no file descriptor is left, and trying again at once would spin.
                warn!(%error, "cannot accept a connection");
                sleep(Duration::from_millis(250)).await;
                continue;
            }
        };
        let crowded_out = CancellationToken::new();
        newest.push_front(crowded_out.clone().drop_guard());
        newest.truncate(MOST_UNAUTHENTICATED);
        let connection = Connection {
            serving: serving.clone(),
            reviewer: reviewer.clone(),
            has_shown_token: false.into(),
        };
        let stop = stop.clone();
        connections.spawn(async move {
            tokio::select! {
                () = connection.serve(stream, stop) => {}
                () = connection.fails_probation(crowded_out) => {}
            }
        });
    }
    drop(listener);
    connections.close();
    connections.wait().await;
}

impl Connection {
    async fn fails_probation(&self, crowded_out: CancellationToken) {
        let _ = timeout(PROBATION, crowded_out.cancelled()).await;
        if self.has_shown_token.load(Ordering::Relaxed) {
            pending().await
        }
    }

    async fn serve(&self, stream: TcpStream, stop: CancellationToken) {
        let Some(tls) = self.serving.borrow().as_ref().map(|serving| serving.tls.clone()) else { return };
        // Without this, the end of an answer can wait 40 ms for the peer's delayed ACK.
        let _ = stream.set_nodelay(true);
        let stream = match TlsAcceptor::from(tls).accept(stream).await {
            Ok(stream) => TokioIo::new(stream),
            Err(error) => return debug!(%error, "a TLS handshake with the webhooks failed"),
        };
        let service = service_fn(|request| async { Ok::<_, Infallible>(self.respond(request).await) });
        let mut protocol = http1::Builder::new();
        protocol.timer(TokioTimer::new()).header_read_timeout(IDLE).max_buf_size(LARGEST_HEAD);
        let mut connection = pin!(protocol.serve_connection(stream, service));
        if stop.run_until_cancelled(connection.as_mut()).await.is_none() {
            connection.as_mut().graceful_shutdown();
            let _ = connection.await;
        }
    }

    async fn respond(&self, request: Request<Incoming>) -> Response<Full<Bytes>> {
        let Some(webhook) = self.route(&request) else {
            self.reviewer.metrics.unauthenticated.inc();
            let mut response = Response::default();
            *response.status_mut() = StatusCode::NOT_FOUND;
            response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
            return response;
        };
        self.has_shown_token.store(true, Ordering::Relaxed);
        // A body that is too large, too slow or broken off is reviewed as an unreadable one.
        let body = timeout(TIMEOUT, Limited::new(request.into_body(), LARGEST_BODY).collect()).await;
        let body =
            body.ok().and_then(Result::ok).map(|body| size::limit(body.to_bytes())).unwrap_or_default();
        let mut response = Response::new(self.reviewer.answer(webhook, &body).await.into());
        response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        response
    }

    /// The path ends in `/TOKEN/WEBHOOK`. What comes before that belongs to `--webhook-url`.
    fn route(&self, request: &Request<Incoming>) -> Option<Webhook> {
        let mut parts = request.uri().path().rsplit('/');
        let (webhook, token) = (Webhook::named(parts.next()?)?, parts.next()?);
        let is_ours = self
            .serving
            .borrow()
            .as_ref()?
            .tokens
            .iter()
            .any(|ours| ours.as_bytes().ct_eq(token.as_bytes()).into());
        (is_ours && request.method() == Method::POST).then_some(webhook)
    }
}
