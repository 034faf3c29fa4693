//! What the application answers. Every answer names the pod.
//!
//! | Request | Answered after | The name is in |
//! | --- | --- | --- |
//! | `/after/MILLISECONDS` | that time | the body |
//! | `/stream/MILLISECONDS` | a space every 200 ms, for that time | the end of the body |
//! | `/echo`, a WebSocket | no time | each message's answer |
//! | gRPC's standard health check | 50 to 300 ms | the metadata `pod` |
//! | any other | 50 to 300 ms | the body |

use std::convert::Infallible;
use std::time::Duration;

use futures::{SinkExt, StreamExt, stream};
use http::header::{CONNECTION, CONTENT_TYPE};
use http::{HeaderValue, Request, Response};
use http_body_util::{Full, StreamBody};
use hyper::body::{Bytes, Frame, Incoming};
use hyper_util::rt::TokioIo;
use tokio::sync::watch;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::{handshake::server::create_response_with_body, protocol::Role};
use tonic::body::Body;
use tonic::service::Routes;
use tower::ServiceExt;

#[derive(Clone)]
pub(crate) struct Answers {
    pod: HeaderValue,
    grpc: Routes,
    stopping: watch::Receiver<bool>,
}

impl Answers {
    pub(crate) fn new(pod: &str, stopping: watch::Receiver<bool>) -> anyhow::Result<Self> {
        let (_, health) = tonic_health::server::health_reporter();
        Ok(Self { pod: pod.parse()?, grpc: Routes::new(health), stopping })
    }

    pub(crate) async fn to(self, request: Request<Incoming>) -> Result<Response<Body>, Infallible> {
        if let Some(time) =
            request.uri().path().strip_prefix("/stream/").and_then(|time| time.parse::<u64>().ok())
        {
            let spaces = stream::iter(0..time / 200).then(async |_| {
                tokio::time::sleep(Duration::from_millis(200)).await;
                Bytes::from_static(b" ")
            });
            let all = spaces.chain(stream::iter([Bytes::copy_from_slice(self.pod.as_bytes())]));
            return Ok(Response::new(Body::new(StreamBody::new(
                all.map(|it| Ok::<_, Infallible>(Frame::data(it))),
            ))));
        }
        if let Ok(response) = create_response_with_body(&request, Body::empty) {
            tokio::spawn(self.echo(request));
            return Ok(response);
        }
        let asked = request.uri().path().strip_prefix("/after/").and_then(|time| time.parse().ok());
        tokio::time::sleep(Duration::from_millis(asked.unwrap_or_else(|| fastrand::u64(50..=300)))).await;

        if request.headers().get(CONTENT_TYPE).is_some_and(|it| it == "application/grpc") {
            let mut response = self.grpc.oneshot(request).await?;
            response.headers_mut().insert("pod", self.pod);
            return Ok(response);
        }
        let mut response = Response::new(Body::new(Full::new(Bytes::copy_from_slice(self.pod.as_bytes()))));
        if *self.stopping.borrow() {
            response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
        }
        Ok(response)
    }

    async fn echo(self, request: Request<Incoming>) -> anyhow::Result<()> {
        let stream = TokioIo::new(hyper::upgrade::on(request).await?);
        let mut socket = WebSocketStream::from_raw_socket(stream, Role::Server, None).await;
        while let Some(message) = socket.next().await {
            if message?.is_text() {
                socket.send(self.pod.to_str()?.into()).await?;
            }
        }
        Ok(())
    }
}
