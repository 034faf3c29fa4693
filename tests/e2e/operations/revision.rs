//! An actuator whose planner is of another release, as during a rolling upgrade.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use hyper::{body::Incoming, server::conn::http2, service::service_fn};
use hyper_util::rt::{TokioExecutor, TokioIo};
use sluice_plan::shared::REVISION_KEY;
use sluice_tests::{Cluster, Server, check, deployment, eventually, field::Field, planner};
use tokio::net::TcpListener;
use tonic::{body::Body, transport::Channel};
use tower::ServiceExt;

/// The URL of a relay to the planner, which takes the revision out of each response until `is_upgraded`.
async fn relay(planner: &Server, is_upgraded: Arc<AtomicBool>) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.expect("listen");
    let url = format!("http://{}", listener.local_addr().expect("an address"));
    let channel = Channel::from_shared(planner.url()).expect("a URL").connect_lazy();
    let service = service_fn(move |request: http::Request<Incoming>| {
        let is_upgraded = is_upgraded.load(Ordering::Relaxed);
        let edit = move |mut response: http::Response<Body>| {
            if !is_upgraded {
                response.headers_mut().remove(REVISION_KEY);
            }
            response
        };
        channel.clone().map_response(edit).oneshot(request.map(Body::new))
    });
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            let protocol = http2::Builder::new(TokioExecutor::new());
            tokio::spawn(protocol.serve_connection(TokioIo::new(stream), service.clone()));
        }
    });
    url
}

#[tokio::test]
async fn a_planner_of_another_revision_publishes_slices_while_drains_pause_and_reviews_fail_open() {
    let (cluster, planner) = (Cluster::start().await, planner().start().await);
    let (_controllers, is_upgraded) = (cluster.workload_controllers(), Arc::new(AtomicBool::new(false)));
    let launch = cluster.actuator().flag("planner", relay(&planner, is_upgraded.clone()).await);
    let actuator = launch.admission().flag("services", "all").flag("withdraw-delay", "1s").start().await;
    let field = Field::on(&cluster, "revision").await;
    field.run(deployment(field.pod("web"), 2), 2).await;
    field.has_ready(2).await;

    field.drain().await;
    actuator.logged("the planner is of another release").await;
    eventually("the webhook says that it has no planner", async || {
        let warnings = cluster.probe_webhooks().await?;
        check!(warnings.iter().any(|it| it.contains("no planner")), "{warnings:?}");
        Ok(())
    })
    .await;
    assert_eq!(actuator.metrics().await.sum("sluice_drain_writes_total", &[]), 0.0);

    is_upgraded.store(true, Ordering::Relaxed);
    cluster.webhooks_answer().await;
    field.drained().await;
}
