//! Requests that are refused.

use sluice_proto::{
    Timestamp,
    planner::v1::{AddressType, EndpointPort, Network, OwnerRef, PlanEndpointsRequest, service_port::Target},
};

use super::*;
use crate::plan_endpoints;

type Fault<R> = (&'static str, fn(&mut R));

#[test]
fn a_malformed_snapshot_names_its_field() {
    let faults: [Fault<Case>; 19] = [
        ("service", |case| case.0.service = None),
        ("service.namespace", |case| case.service().namespace.clear()),
        ("service.name", |case| case.service().name = "Web/1".into()),
        ("service.uid", |case| case.service().uid.clear()),
        (r#"service.labels["a b"]"#, |case| case.service().labels = [("a b".into(), String::new())].into()),
        ("service.ip_families[0]", |case| case.service().ip_families = vec![AddressType::Fqdn.into()]),
        ("service.ports[0].port", |case| case.service().ports[0].port = 0),
        ("service.ports[0].protocol", |case| case.service().ports[0].protocol = 9),
        ("service.ports[0].target_port", |case| {
            case.service().ports[0].target = Some(Target::TargetPort(65_536))
        }),
        ("service.ports[1].name", |case| case.service().ports.extend_from_within(..)),
        ("scope", |case| case.0.scope = 9),
        ("pods[0].name", |case| case.pod(1).name.clear()),
        ("pods[1].name", |case| case.0.pods.push(Pod { ready: false, ..pod(1) })),
        ("nodes", |case| case.0.nodes = vec![Node::default(); 100_001]),
        ("slices[0].omitted_count", |case| case.0.slices[0].omitted_count = 1),
        ("trigger_time", |case| case.0.trigger_time = Some(Timestamp { seconds: i64::MAX, nanos: 0 })),
        ("policy.managed_by", |case| case.policy().managed_by = "a/b".into()),
        ("policy.max_endpoints_per_slice", |case| case.policy().max_endpoints_per_slice = 1001),
        ("policy.networks[0].cidr", |case| {
            case.policy().networks = vec![Network { name: "lan".into(), cidr: "10".into() }]
        }),
    ];
    for (field, fault) in faults {
        let mut case = case(1).settled();
        fault(&mut case);
        assert_eq!(plan_slices(&case.0).unwrap_err().field(), field);
    }
}

#[test]
fn malformed_endpoints_name_their_field() {
    let faults: [Fault<PlanEndpointsRequest>; 7] = [
        ("namespace", |request| *request = PlanEndpointsRequest::default()),
        ("service_name", |request| request.service_name.clear()),
        ("managed_by", |request| request.managed_by.clear()),
        ("owner.api_version", |request| request.owner = Some(OwnerRef::default())),
        ("name_prefix", |request| request.name_prefix = "-db".into()),
        ("groups[0].address_type", |request| request.groups[0].address_type = 0),
        ("groups[0].ports[0].port", |request| {
            request.groups[0].ports = vec![EndpointPort { port: Some(-1), ..EndpointPort::default() }]
        }),
    ];
    for (field, fault) in faults {
        let mut request = ready_made::request(AddressType::Ipv4, Vec::new());
        fault(&mut request);
        assert_eq!(plan_endpoints(&request).unwrap_err().field(), field);
    }
}

#[test]
fn an_object_that_is_given_twice_counts_once() {
    let mut twice = case(2);
    twice.0.pods.extend_from_within(..);
    twice.0.nodes.extend_from_within(..);
    assert_eq!(twice.plan(), case(2).plan());
}

#[test]
fn a_small_request_cannot_ask_for_a_billion_comparisons() {
    let mut case = case(5_000);
    case.select_by_annotation(&"app,".repeat(250_000));
    assert_eq!(plan_slices(&case.0).unwrap_err().field(), "pods");
}
