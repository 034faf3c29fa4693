//! SIGTERM.

use rustix::process::Signal;
use sluice_tests::{check, eventually, payloads, planner};
use tokio::net::TcpStream;
use tonic::Code;
use tonic_health::pb::{
    HealthCheckRequest, health_check_response::ServingStatus, health_client::HealthClient,
};

use crate::planner::client::{OpenCall, connect, encoded, health, plan, reaches};

#[tokio::test]
async fn a_call_in_flight_is_finished() {
    let planner = planner().flag("request-timeout", "10m").start().await;
    let message = encoded(500);
    let call = OpenCall::declare(&connect(&planner), message.len());
    reaches(&planner, "sluice_planner_requests_in_flight", 1).await;

    planner.signal(Signal::TERM);
    eventually("new connections are refused", async || {
        check!(TcpStream::connect(planner.address()).await.is_err());
        Ok(())
    })
    .await;
    assert_eq!(call.finish(&message).await.code(), Code::Ok);
    assert!(planner.exit().await.success());
}

#[tokio::test]
async fn idle_clients_and_health_watches_do_not_hold_it_up() {
    let planner = planner().flag("request-timeout", "10m").start().await;
    let _silent = TcpStream::connect(planner.address()).await.unwrap();
    let _watch = HealthClient::new(connect(&planner)).watch(HealthCheckRequest::default()).await.unwrap();
    assert!(planner.terminate().await.success());
}

#[tokio::test]
async fn during_the_shutdown_delay_it_is_not_ready_but_still_plans() {
    let planner = planner().flag("shutdown-delay", "10m").start().await;
    let channel = connect(&planner);
    planner.signal(Signal::TERM);
    eventually("it reports that it is leaving", async || {
        check!(health(&channel).await == ServingStatus::NotServing);
        Ok(())
    })
    .await;
    assert_eq!(planner.admin("/readyz").await.unwrap().0, 503);
    assert_eq!(planner.admin("/healthz").await.unwrap().0, 200);
    plan(&connect(&planner), payloads::new_service(1)).await.unwrap();
}
