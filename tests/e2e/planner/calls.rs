//! Plans, refusals of bad requests, discovery and start-up.

use sluice_proto::planner::v1::{
    PlanEndpointsRequest, PlanSlicesRequest, PlanTerminationRequest,
    planner_service_client::PlannerServiceClient,
};
use sluice_tests::{Launch, payloads, planner, tool};
use tonic::{Code, Status};
use tonic_types::StatusExt;

use crate::planner::client::{OpenCall, connect, encoded, plan, send_bytes};

fn field_at_fault(status: &Status) -> String {
    assert_eq!(status.code(), Code::InvalidArgument, "{status:?}");
    status.get_details_bad_request().expect("a BadRequest").field_violations[0].field.clone()
}

#[tokio::test]
async fn small_and_large_snapshots_get_the_cores_plan() {
    let planner = planner().start().await;
    let channel = connect(&planner);
    for request in [payloads::one_change(10), payloads::one_change_partial(300), payloads::new_service(1000)]
    {
        let expected = sluice_plan::plan_slices(&request).unwrap();
        assert!(!expected.writes.is_empty());
        assert_eq!(plan(&channel, request).await.unwrap(), expected);
    }
    let ok = [("method", "PlanSlices"), ("code", "Ok")];
    assert_eq!(planner.metrics().await.sum("sluice_planner_requests_total", &ok), 3.0);
}

#[tokio::test]
async fn a_termination_gets_the_cores_plan() {
    let planner = planner().start().await;
    let request = payloads::termination(110);
    let expected = sluice_plan::plan_termination(&request).unwrap();
    assert!(expected.writes.len() >= 11, "every Deployment loses a pod: {:?}", expected.writes);
    let answer = PlannerServiceClient::new(connect(&planner)).plan_termination(request).await.unwrap();
    assert_eq!(answer.into_inner().plan, Some(expected));
}

#[tokio::test]
async fn an_empty_request_is_refused_with_the_missing_fields_name() {
    let planner = planner().start().await;
    let mut client = PlannerServiceClient::new(connect(&planner));
    let refusals = [
        client.plan_slices(PlanSlicesRequest::default()).await.unwrap_err(),
        client.plan_endpoints(PlanEndpointsRequest::default()).await.unwrap_err(),
        client.plan_termination(PlanTerminationRequest::default()).await.unwrap_err(),
    ];
    assert_eq!(refusals.each_ref().map(field_at_fault), ["service", "namespace", "now"]);
}

#[tokio::test]
async fn bytes_that_do_not_decode_are_refused_with_the_way_to_the_fault() {
    let planner = planner().start().await;
    let channel = connect(&planner);
    let cases: [(&[u8], &str); 4] = [
        // An empty pod, then one whose name is not UTF-8.
        (&[0x1a, 0, 0x1a, 3, 0x12, 1, 0xff], "pods[1].name"),
        // A number where the Service should be.
        (&[0x08, 1], "service"),
        // A Service that claims more bytes than follow.
        (&[0x0a, 9, 0], ""),
        // Unknown groups, each inside the one before.
        (&[0x7b; 50_000], ""),
    ];
    for (message, field) in cases {
        assert_eq!(field_at_fault(&send_bytes(&channel, message).await), field);
    }
}

#[tokio::test]
async fn a_message_must_be_as_long_as_it_was_declared() {
    let planner = planner().start().await;
    let (channel, message) = (connect(&planner), encoded(1));
    for declared in [message.len() - 1, message.len() + 1] {
        assert_eq!(
            OpenCall::declare(&channel, declared).finish(&message).await.code(),
            Code::InvalidArgument
        );
    }
}

#[tokio::test]
async fn fields_of_a_newer_schema_are_passed_over() {
    let planner = planner().start().await;
    let field_1000 = [0xc2, 0x3e, 2, b'h', b'i'];
    assert_eq!(
        send_bytes(&connect(&planner), &[&encoded(1), &field_1000[..]].concat()).await.code(),
        Code::Ok
    );
}

#[tokio::test]
async fn grpcurl_finds_the_services_and_reads_the_refusal() {
    let planner = planner().start().await;
    let grpcurl = |last: &str| {
        Launch::new(tool("grpcurl")).arg("-plaintext").arg(planner.address().to_string()).arg(last).run()
    };
    assert!(grpcurl("list").await.stdout.contains("sluice.planner.v1.PlannerService"));
    assert!(grpcurl("grpc.health.v1.Health/Check").await.stdout.contains("\"SERVING\""));
    let refusal = grpcurl("sluice.planner.v1.PlannerService/PlanSlices").await.stderr;
    assert!(refusal.contains("fieldViolations"), "{refusal}");
}

#[tokio::test]
async fn reflection_answers_in_both_versions() {
    use tonic_reflection::pb::{v1, v1alpha};
    let planner = planner().start().await;
    macro_rules! lists_the_planner {
        ($version:ident) => {{
            let list = $version::server_reflection_request::MessageRequest::ListServices(String::new());
            let request =
                $version::ServerReflectionRequest { message_request: Some(list), host: String::new() };
            let mut client =
                $version::server_reflection_client::ServerReflectionClient::new(connect(&planner));
            let mut answers = client.server_reflection_info(futures::stream::iter([request])).await.unwrap();
            format!("{:?}", answers.get_mut().message().await).contains("PlannerService")
        }};
    }
    assert!(lists_the_planner!(v1));
    assert!(lists_the_planner!(v1alpha));
}

#[tokio::test]
async fn settings_come_from_the_environment_and_the_bound_address_is_logged() {
    let planner =
        planner().env("SLUICE_LISTEN", "127.0.0.1:0").env("SLUICE_LOG_FORMAT", "json").start().await;
    let lines = planner.log();
    let lines = lines.lines().map(|line| serde_json::from_str::<serde_json::Value>(line).unwrap());
    let bound = lines.into_iter().find(|line| line["message"] == "serving gRPC").unwrap();
    let url = format!("http://{}", bound["address"].as_str().unwrap());
    let channel = tonic::transport::Channel::from_shared(url).unwrap().connect_lazy();
    plan(&channel, payloads::new_service(1)).await.unwrap();
}

#[tokio::test]
async fn an_address_in_use_is_named() {
    let first = planner().start().await;
    let second = planner().flag("listen", first.address().to_string()).spawn();
    assert!(!second.exit().await.success());
    assert!(second.log().contains(&format!("cannot listen on {} (--listen)", first.address())));
}
