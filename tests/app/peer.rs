//! The application as a client of another, or as a proxy in front of it.

use std::{io, net::SocketAddr, time::Duration};

use http_body_util::{BodyExt, Empty};
use hyper::body::Bytes;
use hyper_util::{client::legacy::Client, rt::TokioExecutor};
use tokio::net::TcpStream;

/// Each call follows the last answer at once, on the same connection for as long as the server keeps that.
pub(crate) async fn keep_calling(address: SocketAddr) {
    let client = Client::builder(TokioExecutor::new()).build_http();
    let call = async || {
        let request = http::Request::get(format!("http://{address}/"))
            .header("user-agent", "sluice-test-app")
            .header("accept", "text/plain");
        anyhow::Ok(client.request(request.body(Empty::<Bytes>::new())?).await?.into_body().collect().await?)
    };
    loop {
        if !matches!(tokio::time::timeout(Duration::from_secs(2), call()).await, Ok(Ok(_))) {
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
    }
}

pub(crate) async fn pass_on(mut stream: TcpStream, address: SocketAddr) -> io::Result<(u64, u64)> {
    tokio::io::copy_bidirectional(&mut stream, &mut TcpStream::connect(address).await?).await
}
