//! The application that real kubelets run in the tests. It takes a while to start, and to answer.
//!
//! By default it is as careless as many are, and exits at once on SIGTERM, with its connections open. With
//! `--graceful` it finishes its requests first.

mod answer;
mod peer;

use std::net::SocketAddr;
use std::pin::pin;
use std::time::Duration;

use answer::Answers;
use clap::Parser;
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use tokio::net::{TcpListener, TcpStream};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;
use tokio::time::sleep;

const START_UP: Duration = Duration::from_secs(2);

/// Closing an idle connection loses a request that is just being sent on it. So a busy client first gets this long
/// to be told `Connection: close` in an answer.
const LINGER: Duration = Duration::from_secs(2);

#[derive(Parser)]
struct Args {
    /// On SIGTERM, accept no more connections, and close each open one once its requests are answered
    #[arg(long)]
    graceful: bool,
    /// Listen here, in place of the pod's port 8080
    #[arg(long)]
    listen: Option<SocketAddr>,
    /// Pass each connection on to this address, as a sidecar does
    #[arg(long)]
    proxy: Option<SocketAddr>,
    /// Also keep calling this address, on one connection
    #[arg(long)]
    call: Option<SocketAddr>,
    #[arg(long, env = "HOSTNAME")]
    pod_name: String,
    #[arg(long, env = "POD_IP")]
    pod_ip: String,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let args = Args::parse();
    // A container's first process gets no signal that it has not asked for.
    let mut terminate = signal(SignalKind::terminate())?;
    let stopping = watch::Sender::new(false);
    tokio::select! {
        _ = terminate.recv() => {}
        result = listen(&args, &stopping) => result?,
    }
    if args.graceful {
        stopping.send_replace(true);
        // Each connection has a receiver.
        stopping.closed().await;
    }
    std::process::exit(0)
}

async fn listen(args: &Args, stopping: &watch::Sender<bool>) -> anyhow::Result<()> {
    sleep(START_UP).await;
    let listener =
        TcpListener::bind(args.listen.unwrap_or(SocketAddr::new(args.pod_ip.parse()?, 8080))).await?;
    args.call.map(peer::keep_calling).map(tokio::spawn);
    let answers = Answers::new(&args.pod_name, stopping.subscribe())?;
    loop {
        let (stream, _) = listener.accept().await?;
        match args.proxy {
            Some(address) => drop(tokio::spawn(peer::pass_on(stream, address))),
            None => drop(tokio::spawn(serve(stream, answers.clone(), stopping.subscribe()))),
        }
    }
}

async fn serve(stream: TcpStream, answers: Answers, mut stopping: watch::Receiver<bool>) {
    let server = auto::Builder::new(TokioExecutor::new());
    let service = service_fn(|request| answers.clone().to(request));
    let mut connection = pin!(server.serve_connection_with_upgrades(TokioIo::new(stream), service));
    let has_lingered = async {
        _ = stopping.changed().await;
        sleep(LINGER).await;
    };
    tokio::select! {
        _ = &mut connection => return,
        () = has_lingered => connection.as_mut().graceful_shutdown(),
    }
    _ = connection.await;
}
