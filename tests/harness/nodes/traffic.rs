//! A client that counts the requests that it loses.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::time::Duration;

use http_body_util::{BodyExt, Empty};
use hyper::body::Bytes;
use hyper_util::client::legacy::{self, connect::HttpConnector};
use hyper_util::rt::TokioExecutor;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::oneshot;
use tokio::task::{JoinHandle, JoinSet};
use tokio::time::{MissedTickBehavior, interval, timeout};

/// 200 requests a second.
const PERIOD: Duration = Duration::from_millis(5);

/// Long, so that a busy machine's slow answer does not count as lost. A dead pod never answers.
const TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone, Copy)]
pub enum Client {
    /// Each request has a connection of its own.
    NewConnections,
    /// Requests share a pool of connections, which stay open until the server closes them.
    KeepAlive,
}

type Pool = legacy::Client<HttpConnector, Empty<Bytes>>;

/// Sends each request on time, however earlier ones fare. It never repeats one that it has sent.
pub struct Traffic {
    stop: oneshot::Sender<()>,
    tally: JoinHandle<Tally>,
}

#[derive(Debug, Default)]
pub struct Tally {
    /// By the name of the pod that answered.
    pub answered: BTreeMap<String, usize>,
    /// By cause.
    pub failures: BTreeMap<String, usize>,
}

impl Traffic {
    pub fn to(address: SocketAddr, client: Client) -> Self {
        let (stop, stopped) = oneshot::channel();
        Self { stop, tally: tokio::spawn(send(address, client, stopped)) }
    }

    /// Sends no more, and waits for the requests in flight.
    pub async fn stop(self) -> Tally {
        drop(self.stop);
        self.tally.await.expect("the client ran to its end")
    }
}

impl Tally {
    pub fn lost(&self) -> usize {
        self.failures.values().sum()
    }

    pub fn sent(&self) -> usize {
        self.lost() + self.answered.values().sum::<usize>()
    }
}

async fn send(address: SocketAddr, client: Client, mut stopped: oneshot::Receiver<()>) -> Tally {
    let pool: Pool = legacy::Client::builder(TokioExecutor::new()).build_http();
    let mut requests = JoinSet::new();
    let mut clock = interval(PERIOD);
    clock.set_missed_tick_behavior(MissedTickBehavior::Skip);
    loop {
        tokio::select! {
            _ = clock.tick() => match client {
                Client::NewConnections => requests.spawn(fetch(address, "/")),
                Client::KeepAlive => requests.spawn(fetch_through(pool.clone(), address)),
            },
            _ = &mut stopped => break,
        };
    }
    let mut tally = Tally::default();
    for outcome in requests.join_all().await {
        match outcome {
            Ok(pod) => *tally.answered.entry(pod).or_default() += 1,
            Err(error) => *tally.failures.entry(format!("{error:#}")).or_default() += 1,
        }
    }
    tally
}

async fn fetch_through(pool: Pool, address: SocketAddr) -> anyhow::Result<String> {
    let exchange = async {
        let body = pool.get(format!("http://{address}/").parse()?).await?.into_body().collect().await?;
        Ok(String::from_utf8(body.to_bytes().into())?)
    };
    timeout(TIMEOUT, exchange).await?
}

/// GETs a path, and returns the body of a 200 answer.
pub async fn fetch(address: SocketAddr, path: &str) -> anyhow::Result<String> {
    let exchange = async {
        let mut stream = TcpStream::connect(address).await?;
        stream.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes()).await?;
        let mut answer = String::new();
        stream.read_to_string(&mut answer).await?;
        match answer.split_once("\r\n\r\n") {
            Some((head, body)) if head.split(' ').nth(1) == Some("200") && !body.is_empty() => {
                Ok(body.trim().into())
            }
            _ => anyhow::bail!("the answer is cut short or not 200"),
        }
    };
    timeout(TIMEOUT, exchange).await?
}
