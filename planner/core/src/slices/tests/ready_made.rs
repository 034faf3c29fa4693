//! PlanEndpoints.

use sluice_proto::planner::v1::{AddressType, EndpointGroup, OwnerRef, PlanEndpointsRequest};

use super::*;
use crate::plan_endpoints;

pub(super) fn request(address_type: AddressType, endpoints: Vec<Endpoint>) -> PlanEndpointsRequest {
    PlanEndpointsRequest {
        namespace: "shop".into(),
        service_name: "db".into(),
        managed_by: "vms.example.com".into(),
        groups: vec![EndpointGroup { address_type: address_type.into(), ports: Vec::new(), endpoints }],
        ..PlanEndpointsRequest::default()
    }
}

fn at(address: &str) -> Endpoint {
    Endpoint { addresses: vec![address.into()], ..Endpoint::default() }
}

#[test]
fn slices_take_the_callers_owner_prefix_and_labels() {
    let owner = OwnerRef {
        api_version: "x/v1".into(),
        kind: "Pool".into(),
        name: "p".into(),
        uid: "u".into(),
        ..OwnerRef::default()
    };
    let plan = plan_endpoints(&PlanEndpointsRequest {
        owner: Some(owner.clone()),
        name_prefix: "pool-".into(),
        labels: [("team".into(), "shop".into()), (names::MANAGED_BY.into(), "forged".into())].into(),
        ..request(AddressType::Ipv6, vec![at("FD00::0001")])
    })
    .unwrap();
    let slice = written(&plan, 0);
    assert!(slice.name.starts_with("pool-"));
    assert_eq!((&slice.owners, &slice.endpoints), (&vec![owner], &vec![at("fd00::1")]));
    assert_eq!(Vec::from_iter(slice.labels.values()), ["vms.example.com", "db", "shop"]);
}

#[test]
fn an_endpoint_that_the_api_server_would_refuse_is_left_out_with_a_note() {
    for (odd, why) in [
        (Endpoint::default(), "has no address"),
        (at("127.0.0.1"), "is a loopback address"),
        (at("fd00::1"), "is not of its group's address type"),
        (Endpoint { addresses: vec!["10.0.0.2".into(); 101], ..Endpoint::default() }, "more than 100"),
        (Endpoint { hostname: Some("a.b".into()), ..at("10.0.0.2") }, "hostname"),
        (Endpoint { node_name: Some(String::new()), ..at("10.0.0.2") }, "node name"),
        (Endpoint { zone_hints: vec!["a".into(); 2], ..at("10.0.0.2") }, "hints"),
    ] {
        let plan = plan_endpoints(&request(AddressType::Ipv4, vec![odd, at("10.0.0.1")])).unwrap();
        assert_eq!(written(&plan, 0).endpoints, [at("10.0.0.1")]);
        assert!(note(&plan, "InvalidEndpoint").message.contains(why), "{:?}", plan.notes);
    }
}

#[test]
fn a_domain_name_must_be_fully_qualified() {
    let plan = plan_endpoints(&request(AddressType::Fqdn, vec![at("db"), at("db.example.com.")])).unwrap();
    assert_eq!(written(&plan, 0).endpoints, [at("db.example.com.")]);
}

#[test]
fn of_two_versions_of_an_endpoint_the_ready_one_is_published() {
    let unready = Endpoint { ready: Some(false), ..at("10.0.0.1") };
    let plan = plan_endpoints(&request(AddressType::Ipv4, vec![unready, at("10.0.0.1")])).unwrap();
    assert_eq!(written(&plan, 0).endpoints, [at("10.0.0.1")]);
    assert!(note(&plan, "DuplicateEndpoint").message.contains("10.0.0.1"));
}

#[test]
fn an_empty_group_gets_a_placeholder_and_no_group_deletes_it() {
    let mut request = request(AddressType::Ipv4, Vec::new());
    let plan = plan_endpoints(&request).unwrap();
    assert_eq!(writes(&plan), ["create 0 with 0"]);
    (request.groups, request.slices) = (Vec::new(), vec![written(&plan, 0).clone()]);
    assert_eq!(writes(&plan_endpoints(&request).unwrap()), ["delete 0"]);
}
