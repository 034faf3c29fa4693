//! Callers of the planner that hold on to what they were given.

use http_body_util::Full;
use hyper::body::Bytes;
use prost::Message;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tonic::body::Body;
use tonic::transport::Channel;
use tower::ServiceExt;

use crate::{Server, payloads};

/// A connection that has sent the first byte of HTTP/2's preface, and sends no more.
pub async fn idle(planner: &Server) -> TcpStream {
    let mut stream = TcpStream::connect(planner.address()).await.expect("connect to the planner");
    stream.write_all(b"P").await.expect("send a byte");
    stream
}

/// A connection on which answers are asked for and never read.
pub struct Deaf {
    channel: Channel,
    unread: Vec<http::Response<Body>>,
}

impl Deaf {
    pub async fn connect(planner: &Server) -> Self {
        // With so small a window, the answers stay in the planner and not in this process's buffers.
        let endpoint = Channel::from_shared(planner.url()).expect("a URL").initial_stream_window_size(1024);
        Self { channel: endpoint.connect().await.expect("connect to the planner"), unread: Vec::new() }
    }

    /// Asks for the slices of a new Service of so many pods. Returns false if the planner refused.
    pub async fn ask(&mut self, pods: usize) -> bool {
        let message = payloads::new_service(pods).encode_to_vec();
        let framed = [&[0][..], &(message.len() as u32).to_be_bytes(), &message].concat();
        let request = http::Request::post("/sluice.planner.v1.PlannerService/PlanSlices")
            .header("content-type", "application/grpc")
            .body(Body::new(Full::new(Bytes::from(framed))));
        let answer = self.channel.clone().oneshot(request.expect("a request")).await.expect("an answer");
        let is_planned = !answer.headers().contains_key("grpc-status");
        self.unread.push(answer);
        is_planned
    }
}
