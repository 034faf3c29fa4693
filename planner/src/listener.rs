//! Connections: accepting them, TLS, the client allow-list, and closing them gracefully.

use std::{convert::Infallible, io::Cursor, net::SocketAddr, pin::pin, sync::Arc, time::Duration};

use hyper::{body::Incoming, server::conn::http2, service::service_fn};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use rustls::{ServerConfig, ServerConnection};
use sluice_runtime::tls::{self, Identity, Reloading};
use tokio::{
    io::{self, AsyncRead, AsyncReadExt, AsyncWrite},
    net::{TcpListener, TcpStream},
    time::{sleep, timeout},
};
use tokio_rustls::TlsAcceptor;
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use tonic::{Status, body::Body};

use crate::{
    Args, Error,
    caller::Caller,
    metrics::{self, Held},
    routes::Router,
};

/// A new connection has `--request-timeout`, within these bounds, for each step of its opening: its first byte,
/// the TLS handshake and the HTTP/2 preface. After that, pings find a peer that has stopped.
const SHORTEST_HANDSHAKE: Duration = Duration::from_secs(2);
const LONGEST_HANDSHAKE: Duration = Duration::from_secs(10);
/// The length of the fixed text with which an HTTP/2 client begins.
const PREFACE: usize = 24;
const KEEP_ALIVE: Duration = Duration::from_secs(30);
/// Large enough for a big snapshot to arrive without waiting for window updates.
const WINDOW: u32 = 4 << 20;
/// Well above the usual concurrency limit, so that overload is answered instead of queued in the client.
const STREAMS: u32 = 4096;

pub(crate) struct Listener {
    socket: TcpListener,
    tls: Option<Reloading<ServerConfig>>,
    allowed: Arc<[String]>,
    request_timeout: Duration,
}

struct Connection {
    peer: SocketAddr,
    router: Router,
    tls: Option<Reloading<ServerConfig>>,
    allowed: Arc<[String]>,
    closing: CancellationToken,
    handshake: Duration,
}

impl Listener {
    pub(crate) async fn bind(args: &Args) -> Result<Self, Error> {
        let files = args.tls.tls_cert.clone().zip(args.tls.tls_key.clone());
        let load =
            |(certificate, key)| tls::server(Identity { certificate, key }, args.tls.tls_client_ca.clone());
        let tls = files.map(load).transpose()?;
        let failed = |error| Error::Listen(args.listen, error);
        let socket = TcpListener::bind(args.listen).await.map_err(failed)?;
        let address = socket.local_addr().map_err(failed)?;
        tracing::info!(%address, tls = tls.is_some(), "serving gRPC");
        Ok(Self {
            socket,
            tls,
            allowed: args.tls.tls_allow_client.as_slice().into(),
            request_timeout: args.limits.request_timeout,
        })
    }

    /// Accepts connections until `leave` is done, then gives the calls in flight their time to finish.
    pub(crate) async fn serve(self, router: Router, leave: impl Future<Output = ()>) {
        let Self { socket, tls, allowed, request_timeout } = self;
        let handshake = request_timeout.clamp(SHORTEST_HANDSHAKE, LONGEST_HANDSHAKE);
        let (connections, closing) = (TaskTracker::new(), CancellationToken::new());
        let accept = async {
            loop {
                let (stream, peer) = next(&socket).await;
                let (router, tls, allowed) = (router.clone(), tls.clone(), allowed.clone());
                let connection =
                    Connection { peer, router, tls, allowed, closing: closing.child_token(), handshake };
                connections.spawn(connection.open(stream));
            }
        };
        tokio::select! {
            () = leave => {}
            () = accept => {}
        }
        drop(socket);
        closing.cancel();
        connections.close();
        if timeout(request_timeout, connections.wait()).await.is_err() {
            tracing::warn!(connections = connections.len(), "closing connections that are still in use");
        }
    }
}

async fn next(socket: &TcpListener) -> (TcpStream, SocketAddr) {
    loop {
        match socket.accept().await {
            Ok(accepted) => return accepted,
            Err(error) => {
                // Usually no file descriptor is left; trying again at once would spin.
                tracing::warn!(%error, "cannot accept a connection");
                sleep(Duration::from_millis(250)).await;
            }
        }
    }
}

impl Connection {
    async fn open(mut self, stream: TcpStream) {
        let _open = Held::new(&metrics::CONNECTIONS, 1);
        // Without this, the end of an answer can wait 40 ms for the peer's delayed ACK.
        let _ = stream.set_nodelay(true);
        // A TCP probe, or a client that says nothing, is neither an error nor a reason to delay a shutdown.
        let first_byte = timeout(self.handshake, async { stream.peek(&mut [0]).await });
        let Some(Ok(Ok(1))) = self.closing.run_until_cancelled(first_byte).await else { return };

        let Some(config) = self.tls.as_mut().map(|tls| tls.borrow_and_update().clone()) else {
            return self.serve(stream, None).await;
        };
        let handshake = timeout(self.handshake, TlsAcceptor::from(config).accept(stream)).await;
        match handshake.unwrap_or_else(|elapsed| Err(elapsed.into())) {
            Ok(stream) => {
                let refusal = self.check_identity(stream.get_ref().1).err();
                self.serve(stream, refusal).await;
            }
            Err(error) => {
                metrics::REJECTED.with_label_values(&["handshake"]).inc();
                tracing::warn!(peer = %self.peer, %error, "TLS handshake failed");
            }
        }
    }

    /// A client that is not allowed gets a status for each call: a failed handshake could not say why.
    fn check_identity(&self, session: &ServerConnection) -> Result<(), Status> {
        let names = session.peer_certificates().and_then(<[_]>::first).map(tls::names).unwrap_or_default();
        if self.allowed.is_empty() || names.iter().any(|name| self.allowed.contains(name)) {
            return Ok(());
        }
        metrics::REJECTED.with_label_values(&["identity"]).inc();
        tracing::warn!(peer = %self.peer, names = names.join(","), "the client is not on --tls-allow-client");
        Err(Status::permission_denied(format!(
            "none of the client's names {names:?} is on --tls-allow-client"
        )))
    }

    async fn serve(
        self,
        mut stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
        refusal: Option<Status>,
    ) {
        let Self { peer, router, tls, closing, handshake, .. } = self;
        // hyper would wait for the preface for ever, so it is read here and then put back.
        let mut preface = [0; PREFACE];
        let read = timeout(handshake, stream.read_exact(&mut preface));
        let Some(Ok(Ok(_))) = closing.run_until_cancelled(read).await else {
            return tracing::debug!(%peer, "the client did not begin HTTP/2");
        };
        let (reader, writer) = io::split(stream);
        let stream = io::join(Cursor::new(preface).chain(reader), writer);

        let caller = Caller::default();
        let service = service_fn(|mut request: http::Request<Incoming>| {
            request.extensions_mut().insert(caller.clone());
            let (router, refusal) = (router.clone(), refusal.clone());
            async move {
                Ok::<_, Infallible>(match refusal {
                    Some(status) => status.into_http(),
                    None => router.call(request.map(Body::new)).await,
                })
            }
        });
        let mut connection = pin!(protocol().serve_connection(TokioIo::new(stream), service));
        // After a reload, clients connect again and are judged by the new files.
        let reloaded = async { tls?.changed().await.ok() };
        let served = async {
            tokio::select! {
                result = &mut connection => return result,
                () = closing.cancelled() => {}
                Some(()) = reloaded => {}
            }
            connection.as_mut().graceful_shutdown();
            connection.await
        };
        tokio::select! {
            result = served => if let Err(error) = result {
                tracing::debug!(%peer, %error, "connection failed");
            },
            () = caller.is_overdue() => {
                tracing::warn!(%peer, "closing a connection that left an answer unread for --request-timeout");
            }
        }
    }
}

fn protocol() -> http2::Builder<TokioExecutor> {
    let mut builder = http2::Builder::new(TokioExecutor::new());
    builder
        .timer(TokioTimer::new())
        .auto_date_header(false)
        .keep_alive_interval(KEEP_ALIVE)
        .initial_stream_window_size(WINDOW)
        .initial_connection_window_size(WINDOW)
        .max_frame_size(256 << 10)
        .max_concurrent_streams(STREAMS)
        // Shedding resets streams whose data is still on its way; that must not end the connection.
        .max_local_error_reset_streams(None);
    builder
}
