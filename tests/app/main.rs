//! The application that real kubelets run in the tests. It is as careless as many are: it takes a while to start,
//! and exits at once on SIGTERM, with its connections open.

use std::convert::Infallible;
use std::time::Duration;

use http_body_util::Full;
use hyper::body::Bytes;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};

const START_UP: Duration = Duration::from_secs(2);

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    // A container's first process gets no signal that it has not asked for.
    let mut terminate = signal(SignalKind::terminate())?;
    tokio::select! {
        _ = terminate.recv() => std::process::exit(0),
        result = serve() => result,
    }
}

/// Answers every request with the pod's name.
async fn serve() -> anyhow::Result<()> {
    let name = Bytes::from(std::env::var("HOSTNAME")?);
    let address = format!("{}:8080", std::env::var("POD_IP")?);
    tokio::time::sleep(START_UP).await;
    let listener = TcpListener::bind(address).await?;
    loop {
        let (stream, name) = (listener.accept().await?.0, name.clone());
        let answer =
            move |_| std::future::ready(Ok::<_, Infallible>(http::Response::new(Full::new(name.clone()))));
        tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service_fn(answer)));
    }
}
