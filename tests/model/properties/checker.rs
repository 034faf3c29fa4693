//! The checker itself must catch the faults that it is there for.

use sluice_plan::plan_slices;
use sluice_proto::planner::v1::{
    AddressType, EndpointSlice, PlanSlicesRequest, Pod, Service, SlicePlan, SlicePolicy,
};
use sluice_tests::checker::{Store, expected_of_service};

/// Three pods, two to a slice, whose Service has been recreated: the plan is two creates and two deletes.
fn case() -> (PlanSlicesRequest, Store, SlicePlan) {
    let pod = |n| Pod {
        namespace: "shop".into(),
        name: format!("pod-{n}"),
        ip: format!("10.1.0.{n}"),
        ..Pod::default()
    };
    let service = |uid: &str| Service {
        namespace: "shop".into(),
        name: "web".into(),
        uid: uid.into(),
        selector: [("app".into(), "web".into())].into(),
        ip_families: vec![AddressType::Ipv4.into()],
        ..Service::default()
    };
    let mut request = PlanSlicesRequest {
        service: Some(service("old")),
        pods: (1..=3).map(pod).collect(),
        pods_preselected: true,
        policy: Some(SlicePolicy { max_endpoints_per_slice: 2, ..SlicePolicy::default() }),
        ..PlanSlicesRequest::default()
    };
    let mut store = Store::default();
    let plan = |request: &PlanSlicesRequest| plan_slices(request).expect("a valid request");
    plan(&request).writes.iter().for_each(|write| store.apply(write, &[]).expect("a valid write"));
    (request.service, request.slices) = (Some(service("new")), store.slices().cloned().collect());
    let plan = plan(&request);
    (request, store, plan)
}

fn verdict(plant: impl FnOnce(&mut SlicePlan)) -> String {
    let (request, mut store, mut plan) = case();
    plant(&mut plan);
    let expected = expected_of_service(&request);
    let result = expected.check_plan(&plan, &mut store).and_then(|()| expected.check_settled(store.slices()));
    result.map_or_else(|error| format!("{error:#}"), |()| "sound".into())
}

fn slice(plan: &mut SlicePlan, write: usize) -> &mut EndpointSlice {
    plan.writes[write].slice.as_mut().expect("a slice")
}

#[test]
fn it_refuses_to_leave_an_endpoint_to_an_older_slice() {
    let (mut request, mut store, plan) = case();
    plan.writes.iter().for_each(|write| store.apply(write, &[]).expect("a valid write"));
    let first = store.slices().next().expect("a slice").clone();
    store.put(EndpointSlice { name: "web-z".into(), uid: String::new(), ..first });
    request.slices = store.slices().cloned().collect();

    let (expected, mut plan) =
        (expected_of_service(&request), plan_slices(&request).expect("a valid request"));
    expected.check_plan(&plan, &mut store.clone()).expect("the renewal makes it sound");
    slice(&mut plan, 0).annotations.clear();
    let verdict = expected.check_plan(&plan, &mut store).expect_err("a renewal that changes nothing");
    assert!(verdict.to_string().contains("to an older slice"), "{verdict}");
}

#[test]
fn it_names_each_planted_fault() {
    let move_last = |plan: &mut SlicePlan| {
        let last = slice(plan, 1).endpoints.remove(0);
        slice(plan, 0).endpoints.push(last);
    };
    let copy_first = |plan: &mut SlicePlan| {
        let first = slice(plan, 0).endpoints[0].clone();
        slice(plan, 1).endpoints.push(first);
    };
    for (verdict, expected) in [
        (verdict(|_| {}), "sound"),
        (verdict(|plan| plan.writes.reverse()), "creates must come first"),
        (verdict(|plan| drop(plan.writes.remove(1))), "no slice holds"),
        (verdict(|plan| slice(plan, 2).resource_version.clear()), "a precondition fails"),
        (verdict(|plan| slice(plan, 0).endpoints[0].ready = Some(true)), "missing"),
        (verdict(|plan| slice(plan, 0).owners.clear()), "has the owners"),
        (verdict(move_last), "over the limit"),
        (verdict(copy_first), "published twice"),
    ] {
        assert!(verdict.contains(expected), "expected {expected:?}, got {verdict:?}");
    }
}
