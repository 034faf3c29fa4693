//! The cost of slice plans. Only `complete_from_bytes` decodes. Throughput is per pod, so flat means linear.

use criterion::{BenchmarkId, Criterion, Throughput, criterion_group, criterion_main};
use prost::Message;
use sluice_names as names;
use sluice_plan::{plan_endpoints, plan_slices, shared::plan_encoded_slices};
use sluice_proto::planner::v1::{
    AddressType, ContainerPort, EndpointGroup, Node, PlanEndpointsRequest, PlanSlicesRequest, Pod, Scope,
    Service, ServicePort, service_port::Target,
};

const SIZES: [u32; 4] = [10, 100, 5_000, 50_000];

/// A Service with no slices yet. Its pods stand 30 to a Node, in three zones, and name `port_sets` ports.
fn unpublished(pods: u32, port_sets: u32) -> PlanSlicesRequest {
    let nodes = (pods / 30).max(3);
    let node = |number| Node {
        name: format!("ip-10-0-{number}.eu-west-1.compute.internal"),
        labels: [(names::ZONE.into(), format!("eu-west-1-{}", number % 3))].into(),
        ready: true,
        allocatable_cpu_millis: 4_000,
        lifecycle: None,
    };
    let pod = |number: u32| Pod {
        namespace: "shop".into(),
        name: format!("web-7d4b9c8f6d-{number:05x}"),
        uid: format!("5f0c6a52-1f0e-4b8e-9d3a-{number:012x}"),
        labels: [("app".into(), "web".into()), ("pod-template-hash".into(), "7d4b9c8f6d".into())].into(),
        node_name: node(number % nodes).name,
        ports: vec![ContainerPort {
            name: "http".into(),
            protocol: 0,
            port: (1024 + number % port_sets) as i32,
        }],
        ready: true,
        ips: vec![format!("10.1.{}.{}", number / 250, number % 250 + 1)],
        ..Pod::default()
    };
    let target = Some(Target::TargetPortName("http".into()));
    PlanSlicesRequest {
        service: Some(Service {
            namespace: "shop".into(),
            name: "web".into(),
            uid: "0b1f4c1e-7a55-4c39-8f43-6d1d2f7c9e10".into(),
            selector: [("app".into(), "web".into())].into(),
            ports: vec![ServicePort { port: 80, target, ..ServicePort::default() }],
            ..Service::default()
        }),
        pods: (0..pods).map(pod).collect(),
        nodes: (0..nodes).map(node).collect(),
        ..PlanSlicesRequest::default()
    }
}

/// The same once it is published and its first pod has gone unready.
fn one_change(mut request: PlanSlicesRequest) -> PlanSlicesRequest {
    let plan = plan_slices(&request).expect("a valid request");
    request.slices = plan.writes.into_iter().filter_map(|write| write.slice).collect();
    request.pods[0].ready = false;
    request
}

fn partial(pods: u32) -> PlanSlicesRequest {
    let mut request = one_change(unpublished(pods, 1));
    request.set_scope(Scope::Partial);
    request.pods.truncate(1);
    request.nodes.truncate(1);
    for slice in &mut request.slices {
        let omitted = slice.endpoints.extract_if(.., |endpoint| endpoint.addresses != request.pods[0].ips);
        slice.omitted_count = omitted.count() as u32;
    }
    request
}

fn auto_hints(pods: u32) -> PlanSlicesRequest {
    let mut request = unpublished(pods, 1);
    request.service.get_or_insert_default().annotations.insert(names::TOPOLOGY_MODE.into(), "Auto".into());
    one_change(request)
}

fn ready_made(pods: u32) -> PlanEndpointsRequest {
    let slices = one_change(unpublished(pods, 1)).slices;
    let mut endpoints: Vec<_> = slices.iter().flat_map(|slice| slice.endpoints.clone()).collect();
    endpoints[0].ready = Some(false);
    PlanEndpointsRequest {
        namespace: "shop".into(),
        service_name: "web".into(),
        managed_by: names::MANAGED_BY_SLUICE.into(),
        owner: slices[0].owners.first().cloned(),
        groups: vec![EndpointGroup {
            address_type: AddressType::Ipv4.into(),
            ports: slices[0].ports.clone(),
            endpoints,
        }],
        slices,
        ..PlanEndpointsRequest::default()
    }
}

fn measure<R, P>(criterion: &mut Criterion, name: &str, plan: fn(&R) -> P, request: fn(u32) -> R) {
    let mut group = criterion.benchmark_group(name);
    for pods in SIZES {
        let mut built = None;
        group.throughput(Throughput::Elements(pods.into()));
        group.bench_function(BenchmarkId::from_parameter(pods), |bencher| {
            let request = built.get_or_insert_with(|| request(pods));
            bencher.iter(|| plan(request));
        });
    }
    group.finish();
}

fn slices(criterion: &mut Criterion) {
    measure(criterion, "first_plan", plan_slices, |pods| unpublished(pods, 1));
    measure(criterion, "complete", plan_slices, |pods| one_change(unpublished(pods, 1)));
    measure(
        criterion,
        "complete_from_bytes",
        |bytes: &Vec<u8>| plan_encoded_slices(bytes),
        |pods| one_change(unpublished(pods, 1)).encode_to_vec(),
    );
    measure(criterion, "partial", plan_slices, partial);
    measure(criterion, "auto_hints", plan_slices, auto_hints);
    measure(criterion, "a_port_set_per_pod", plan_slices, |pods| one_change(unpublished(pods, pods)));
    measure(criterion, "ready_made", plan_endpoints, ready_made);
}

criterion_group!(benches, slices);
criterion_main!(benches);
