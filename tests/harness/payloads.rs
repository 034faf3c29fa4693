//! Planner requests of any size, for the planner's tests and for `make load`.

use sluice_proto::planner::v1::{
    AddressType, Budget, EndpointSlice, LabelSelector, Namespace, Node, NodeLifecycle, OwnerRef,
    PlanDeparturesRequest, PlanDrainsRequest, PlanSlicesRequest, PlanTerminationRequest, Pod, PodLifecycle,
    PodPhase, Scope, Service, ServicePort, Workload, service_port::Target, termination_write::Action,
};

const NAMESPACE: &str = "load";
const PODS_PER_NODE: usize = 15;
const NOW: sluice_proto::Timestamp = sluice_proto::Timestamp { seconds: 1_800_000_000, nanos: 0 };

/// A Service of ready pods that has no slices yet. As in the actuator's snapshots, the pods are
/// preselected and so carry no labels.
pub fn new_service(pods: usize) -> PlanSlicesRequest {
    PlanSlicesRequest {
        service: Some(service("web")),
        pods: (0..pods).map(|index| pod("web", index, index / PODS_PER_NODE)).collect(),
        pods_preselected: true,
        nodes: (0..pods.div_ceil(PODS_PER_NODE)).map(node).collect(),
        ..Default::default()
    }
}

/// A complete snapshot of a settled Service whose first pod has just gone unready: one write.
pub fn one_change(pods: usize) -> PlanSlicesRequest {
    let mut request = new_service(pods);
    let creates = sluice_plan::plan_slices(&request).expect("a valid snapshot").writes;
    let stored = |(index, slice)| EndpointSlice { uid: uid(1, index), resource_version: "1".into(), ..slice };
    request.slices = creates.into_iter().filter_map(|write| write.slice).enumerate().map(stored).collect();
    request.pods[0].ready = false;
    request
}

/// The same change as a partial snapshot.
pub fn one_change_partial(pods: usize) -> PlanSlicesRequest {
    let mut request = PlanSlicesRequest { scope: Scope::Partial.into(), ..one_change(pods) };
    request.pods.truncate(1);
    request.nodes.truncate(1);
    let changed = &request.pods[0].name;
    for slice in &mut request.slices {
        let all = slice.endpoints.len();
        slice
            .endpoints
            .retain(|endpoint| endpoint.target_ref.as_ref().is_some_and(|pod| pod.name == *changed));
        slice.omitted_count = (all - slice.endpoints.len()) as u32;
    }
    request
}

/// A deleted node with `pods` pods, just cordoned.
/// Each ten are half of a Deployment with a Service and a budget.
pub fn termination(pods: usize) -> PlanTerminationRequest {
    let lifecycle =
        |index| NodeLifecycle { uid: uid(2, index), resource_version: "1".into(), ..Default::default() };
    let deleted = NodeLifecycle {
        finalizers: vec!["sluice.dev/termination".into()],
        deletion_time: Some(NOW),
        ..lifecycle(0)
    };
    let nodes = [deleted, lifecycle(1)].into_iter().zip(0..);
    let nodes = nodes.map(|(lifecycle, index)| Node { lifecycle: Some(lifecycle.into()), ..node(index) });
    let mut request = PlanTerminationRequest { now: Some(NOW), nodes: nodes.collect(), ..Default::default() };
    (0..pods / 10).for_each(|index| add_deployment(&mut request, index));
    cordon(&mut request);
    request
}

/// The namespace of the same pods, with what their node's drain asks of them.
pub fn departures(pods: usize) -> PlanDeparturesRequest {
    let PlanTerminationRequest {
        now, nodes, pods, services, published_service_uids, budgets, workloads, ..
    } = termination(pods);
    let drain = PlanDrainsRequest { now, nodes, pods, ..Default::default() };
    PlanDeparturesRequest {
        now,
        namespace: Some(Namespace { name: NAMESPACE.into(), ..Default::default() }),
        asks: sluice_plan::plan_drains(&drain).expect("a valid snapshot").asks,
        pods: drain.pods,
        services,
        published_service_uids,
        budgets,
        workloads,
        ..Default::default()
    }
}

/// Applies the first plan, which deals with the Node only and would be too easy a case.
fn cordon(request: &mut PlanTerminationRequest) {
    let first = sluice_plan::plan_termination(request).expect("a valid snapshot").writes.remove(0);
    let Some(Action::Patch(patch)) = first.action else { panic!("expected a patch, not {first:?}") };
    let node = &mut request.nodes[0];
    node.labels.extend(patch.set_labels);
    let lifecycle = node.lifecycle.get_or_insert_default();
    lifecycle.annotations.extend(patch.set_annotations);
    lifecycle.taints = patch.taints.unwrap_or_default().items;
    lifecycle.unschedulable = true;
}

fn add_deployment(request: &mut PlanTerminationRequest, index: usize) {
    let app = format!("app{index}");
    let service = Service { uid: uid(3, index), ..service(&app) };
    let selector = LabelSelector { match_labels: service.selector.clone(), ..Default::default() };
    let workload = |kind: &str, uid, controller| Workload {
        kind: kind.into(),
        namespace: NAMESPACE.into(),
        name: app.clone(),
        uid,
        controller,
        replicas: Some(20),
        selector: Some(selector.clone()),
        ..Default::default()
    };
    let deployment = workload("Deployment", uid(4, index), None);
    let replica_set = workload("ReplicaSet", uid(5, index), Some(owner(&deployment)));
    for replica in 0..20 {
        let lifecycle = PodLifecycle {
            resource_version: "1".into(),
            owners: vec![owner(&replica_set)],
            ..Default::default()
        };
        let (labels, lifecycle) = (service.selector.clone(), Some(lifecycle.into()));
        request.pods.push(Pod { labels, lifecycle, ..pod(&app, index * 20 + replica, replica % 2) });
    }
    request.budgets.push(Budget {
        namespace: NAMESPACE.into(),
        name: app.clone(),
        selector: Some(selector.clone()),
        disruptions_allowed: 2,
        current_healthy: 20,
        desired_healthy: 18,
        expected_pods: 20,
        ..Default::default()
    });
    request.workloads.extend([deployment, replica_set]);
    request.published_service_uids.push(service.uid.clone());
    request.services.push(service);
}

fn owner(workload: &Workload) -> OwnerRef {
    let Workload { kind, name, uid, .. } = workload.clone();
    OwnerRef {
        api_version: "apps/v1".into(),
        kind,
        name,
        uid,
        controller: Some(true),
        block_owner_deletion: None,
    }
}

fn service(name: &str) -> Service {
    let target = Some(Target::TargetPort(8080));
    Service {
        namespace: NAMESPACE.into(),
        name: name.into(),
        uid: uid(3, 0),
        selector: [("app".into(), name.into())].into(),
        ports: vec![ServicePort { name: "http".into(), port: 80, target, ..Default::default() }],
        cluster_ip: "10.96.0.10".into(),
        ip_families: vec![AddressType::Ipv4.into()],
        ..Default::default()
    }
}

fn pod(app: &str, index: usize, node: usize) -> Pod {
    Pod {
        namespace: NAMESPACE.into(),
        name: format!("{app}-7d4b9c6f5d-{index:05}"),
        uid: uid(0, index),
        node_name: format!("node-{node:04}"),
        phase: PodPhase::Running.into(),
        ready: true,
        ips: vec![format!("10.{}.{}.{}", 1 + (index >> 16), (index >> 8) & 255, index & 255)],
        ..Default::default()
    }
}

fn node(index: usize) -> Node {
    let labels = [("topology.kubernetes.io/zone".into(), format!("zone-{}", index % 3))].into();
    Node { name: format!("node-{index:04}"), labels, ready: true, ..Default::default() }
}

fn uid(kind: u8, index: usize) -> String {
    format!("{kind:08x}-0000-4000-8000-{index:012x}")
}
