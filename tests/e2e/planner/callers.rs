//! One caller's oddness costs other callers nothing.

use prost::Message;
use sluice_proto::planner::v1::planner_service_client::PlannerServiceClient;
use sluice_tests::isolation::callers::{self, Deaf};
use sluice_tests::{payloads, planner};
use tokio::io::AsyncReadExt;

use crate::planner::client::{connect, plan, reaches};

const CONNECTIONS: &str = "sluice_planner_connections";
const RESERVED: &str = "sluice_planner_memory_reserved_bytes";

#[tokio::test]
async fn a_caller_that_sends_one_byte_and_idles_is_disconnected() {
    let planner = planner().flag("request-timeout", "2s").start().await;
    let mut idle = callers::idle(&planner).await;
    reaches(&planner, CONNECTIONS, 1).await;
    reaches(&planner, CONNECTIONS, 0).await;
    assert_eq!(idle.read(&mut [0]).await.unwrap_or(0), 0);
}

#[tokio::test]
async fn a_caller_that_never_reads_is_shed_before_others_are() {
    let planner = planner().flag("memory-budget", "16Mi").flag("request-timeout", "10m").start().await;
    let mut deaf = Deaf::connect(&planner).await;
    let mut unread = 0;
    while deaf.ask(1000).await {
        unread += 1;
        assert!(unread < 100, "its answers have no limit");
    }
    assert!(unread > 0 && planner.metrics().await.sum(RESERVED, &[]) > 0.0);
    plan(&connect(&planner), payloads::new_service(1000)).await.unwrap();
}

#[tokio::test]
async fn an_answer_that_is_never_read_is_freed_after_the_timeout() {
    let planner = planner().flag("request-timeout", "3s").start().await;
    let mut deaf = Deaf::connect(&planner).await;
    assert!(deaf.ask(100).await);
    planner.logged("left an answer unread").await;
    reaches(&planner, RESERVED, 0).await;
    reaches(&planner, CONNECTIONS, 0).await;
}

#[tokio::test]
async fn forty_unreadable_annotations_over_30_pods_make_one_short_note_each() {
    let mut request = payloads::termination(30);
    let mut odd = request.services[0].clone();
    odd.selector = [("tier".into(), "odd".into())].into();
    odd.annotations.insert(sluice_names::WITHDRAW_DELAY.into(), "?".repeat(250_000));
    request.pods.iter_mut().for_each(|pod| pod.labels.extend(odd.selector.clone()));
    for number in 0..40 {
        (odd.name, odd.uid) = (format!("odd-{number}"), format!("odd-{number}"));
        request.services.push(odd.clone());
    }

    let planner = planner().start().await;
    let answer = PlannerServiceClient::new(connect(&planner)).plan_termination(request).await.unwrap();
    let plan = answer.into_inner().plan.unwrap();
    let of_nodes = plan.nodes.iter().flat_map(|node| &node.notes);
    let notes: Vec<_> =
        plan.notes.iter().chain(of_nodes).filter(|it| it.reason == "InvalidAnnotation").collect();
    assert_eq!(notes.len(), 40);
    assert!(notes.iter().all(|note| note.message.len() < 300), "{}", notes[0].message.len());
    assert!(plan.encoded_len() < 250_000, "the plan has {} bytes", plan.encoded_len());
}
