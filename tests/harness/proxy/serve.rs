//! The proxy's server.

use std::sync::Arc;

use anyhow::bail;
use http::{Response, header};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use kube::Client;
use kube::client::Body;
use tokio::net::TcpListener;
use tokio::task::JoinSet;

use super::{Request, Verdict, rules::Rules};
use crate::cluster::access::{Access, SLUICE};

pub(super) async fn run(listener: std::net::TcpListener, access: Arc<Access>, rules: Arc<Rules>) {
    listener.set_nonblocking(true).expect("configure the listener");
    let listener = TcpListener::from_std(listener).expect("register the listener");
    let upstream = access.connect(SLUICE);
    // Dropped with this task, which closes the connections.
    let mut connections = JoinSet::new();
    loop {
        let (stream, _) = listener.accept().await.expect("accept a connection");
        let _ = stream.set_nodelay(true);
        let (upstream, rules) = (upstream.clone(), rules.clone());
        while connections.try_join_next().is_some() {}
        connections.spawn(async move {
            let service = service_fn(|request| {
                // A task of its own lets a held write land after its caller has gone.
                let task = tokio::spawn(handle(request, upstream.clone(), rules.clone()));
                async { task.await? }
            });
            tokio::select! {
                _ = http1::Builder::new().serve_connection(TokioIo::new(stream), service) => {}
                () = rules.disconnect.notified() => {}
            }
        });
    }
}

/// An error breaks the caller's connection.
async fn handle(
    request: http::Request<Incoming>,
    upstream: Client,
    rules: Arc<Rules>,
) -> anyhow::Result<Response<Body>> {
    let (mut head, body) = request.into_parts();
    let body = body.collect().await?.to_bytes();
    let (verdict, report) = rules.judge(&Request::parse(&head, &body)).await;
    match verdict {
        Verdict::Forward | Verdict::LoseAnswer => {
            head.headers.remove(header::HOST);
            let response = upstream.send(http::Request::from_parts(head, body.into())).await?;
            if let Some(report) = report {
                let _ = report.send(response.status().as_u16());
            }
            match verdict {
                Verdict::Forward => Ok(response),
                _ => bail!("the answer is lost"),
            }
        }
        Verdict::Answer(code, body) => Ok(Response::builder()
            .status(code)
            .header(header::CONTENT_TYPE, "application/json")
            .body(body.to_string().into_bytes().into())?),
        Verdict::LoseRequest => bail!("the request is lost"),
        Verdict::Hang => {
            drop(report);
            std::future::pending().await
        }
    }
}
