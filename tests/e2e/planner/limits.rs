//! Size, memory, concurrency and time.

use sluice_proto::planner::v1::{PlanSlicesRequest, Pod};
use sluice_tests::{payloads, planner};
use tonic::Code;
use tonic_health::pb::health_check_response::ServingStatus;

use crate::planner::client::{OpenCall, connect, encoded, health, plan, reaches};

const IN_FLIGHT: &str = "sluice_planner_requests_in_flight";
const RESERVED: &str = "sluice_planner_memory_reserved_bytes";

#[tokio::test]
async fn the_default_limits_admit_a_service_of_150_000_pods() {
    // Only so that a debug build on a busy machine has time.
    let planner = planner().flag("request-timeout", "10m").start().await;
    let plan = plan(&connect(&planner), payloads::one_change(150_000)).await.unwrap();
    assert_eq!(plan.writes.len(), 1);
}

#[tokio::test]
async fn an_oversized_request_is_refused_before_it_is_sent() {
    let planner = planner().start().await;
    let refusal = OpenCall::declare(&connect(&planner), (128 << 20) + 1).status().await;
    assert_eq!(refusal.code(), Code::ResourceExhausted);
    assert!(refusal.message().contains("--max-request-size"), "{refusal:?}");
}

#[tokio::test]
async fn a_small_request_that_would_decode_to_too_much_is_refused() {
    let planner = planner().flag("memory-budget", "16Mi").start().await;
    let request = PlanSlicesRequest { pods: vec![Pod::default(); 100_000], ..payloads::new_service(0) };
    let refusal = plan(&connect(&planner), request).await.unwrap_err();
    assert_eq!(refusal.code(), Code::ResourceExhausted);
    assert!(refusal.message().contains("--memory-budget"), "{refusal:?}");
}

#[tokio::test]
async fn past_the_concurrency_limit_calls_are_shed_and_health_still_answers() {
    let planner = planner().flag("max-concurrent-requests", "2").start().await;
    let message = encoded(10);
    // The limit is the server's, not each connection's.
    let held = [(); 2].map(|()| OpenCall::declare(&connect(&planner), message.len()));
    reaches(&planner, IN_FLIGHT, 2).await;

    let channel = connect(&planner);
    assert_eq!(plan(&channel, payloads::new_service(1)).await.unwrap_err().code(), Code::Unavailable);
    assert_eq!(health(&channel).await, ServingStatus::Serving);
    assert_eq!(planner.metrics().await.sum("sluice_planner_shed_total", &[]), 1.0);

    for call in held {
        assert_eq!(call.finish(&message).await.code(), Code::Ok);
    }
    plan(&channel, payloads::new_service(1)).await.unwrap();
}

#[tokio::test]
async fn the_memory_budget_is_shared_and_an_abandoned_call_gives_its_part_back() {
    let planner = planner().flag("memory-budget", "16Mi").start().await;
    let channel = connect(&planner);
    let held = OpenCall::declare(&connect(&planner), 4 << 20);
    held.send(&vec![0; (4 << 20) - 1]);
    reaches(&planner, RESERVED, (4 << 20) - 1).await;
    assert_eq!(plan(&channel, payloads::new_service(500)).await.unwrap_err().code(), Code::Unavailable);

    held.abandon();
    reaches(&planner, IN_FLIGHT, 0).await;
    plan(&channel, payloads::new_service(500)).await.unwrap();
    reaches(&planner, RESERVED, 0).await;
}

#[tokio::test]
async fn a_burst_gets_plans_or_a_retryable_status_and_leaks_nothing() {
    let planner = planner().flag("max-concurrent-requests", "4").flag("memory-budget", "4Mi").start().await;
    let (channel, request) = (connect(&planner), payloads::one_change(500));
    let answers = futures::future::join_all((0..40).map(|_| plan(&channel, request.clone()))).await;
    assert!(answers.iter().any(Result::is_ok));
    for refusal in answers.into_iter().filter_map(Result::err) {
        assert_eq!(refusal.code(), Code::Unavailable, "{refusal:?}");
    }
    reaches(&planner, RESERVED, 0).await;
}

#[tokio::test]
async fn a_stalled_call_ends_at_the_planners_deadline_whatever_its_caller_asks() {
    let planner = planner().flag("request-timeout", "200ms").start().await;
    let call = OpenCall::with_headers(&connect(&planner), 100, &[("grpc-timeout", "1H")]);
    assert_eq!(call.status().await.code(), Code::DeadlineExceeded);
    reaches(&planner, RESERVED, 0).await;
}
