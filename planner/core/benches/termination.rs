//! Plans many nodes of 100 pods draining at once. Time per pod should not grow with the size.

use criterion::{BenchmarkId, Criterion, Throughput, criterion_group, criterion_main};
use sluice_names as names;
use sluice_plan::plan_termination;
use sluice_proto::{Timestamp, planner::v1};

const PODS_PER_NODE: usize = 100;
const PODS_PER_APP: usize = 10;

/// One namespace, in which each app has a Service, a budget and a Deployment, spread over the nodes.
fn snapshot(nodes: usize) -> v1::PlanTerminationRequest {
    let mut request = v1::PlanTerminationRequest {
        now: Some(Timestamp { seconds: 1_767_225_600, nanos: 0 }),
        nodes: (0..nodes).map(node).collect(),
        ..Default::default()
    };
    for app in 0..nodes * PODS_PER_NODE / PODS_PER_APP {
        let (namespace, name) = (String::from("shop"), format!("app-{app}"));
        let labels =
            v1::LabelSelector { match_labels: [("app".into(), name.clone())].into(), ..Default::default() };
        let owner = |kind: &str| v1::OwnerRef {
            kind: kind.into(),
            uid: format!("{kind}-{app}"),
            controller: Some(true),
            ..Default::default()
        };
        for (kind, controller) in [("Deployment", None), ("ReplicaSet", Some(owner("Deployment")))] {
            let (uid, replicas) = (owner(kind).uid, Some(PODS_PER_APP as i32));
            request.workloads.push(v1::Workload {
                kind: kind.into(),
                uid,
                controller,
                replicas,
                ..Default::default()
            });
        }
        request.pods.extend((app * PODS_PER_APP..(app + 1) * PODS_PER_APP).map(|number| v1::Pod {
            namespace: namespace.clone(),
            name: format!("pod-{number}"),
            uid: format!("pod-{number}"),
            labels: [("app".into(), name.clone()), ("pod-template-hash".into(), "abc".into())].into(),
            node_name: format!("node-{}", number % nodes),
            ready: true,
            ip: "10.0.0.1".into(),
            lifecycle: Some(Box::new(v1::PodLifecycle {
                resource_version: "1".into(),
                owners: vec![owner("ReplicaSet")],
                ..Default::default()
            })),
            ..Default::default()
        }));
        request.published_service_uids.push(name.clone());
        request.services.push(v1::Service {
            namespace: namespace.clone(),
            name: name.clone(),
            uid: name.clone(),
            selector: labels.match_labels.clone(),
            ..Default::default()
        });
        let selector = Some(labels);
        request.budgets.push(v1::Budget {
            namespace,
            name,
            selector,
            disruptions_allowed: 2,
            expected_pods: PODS_PER_APP as i32,
            current_healthy: PODS_PER_APP as i32,
            desired_healthy: PODS_PER_APP as i32 - 2,
            ..Default::default()
        });
    }
    // A pod is withdrawn only after a dry run of its eviction has been accepted.
    let dry_run = v1::Answer { time: request.now, code: 201, dry_run: true, ..Default::default() };
    request.histories.extend(request.pods.iter().map(|pod| v1::PodHistory {
        uid: pod.uid.clone(),
        eviction: Some(dry_run.clone()),
        ..Default::default()
    }));
    request
}

fn node(number: usize) -> v1::Node {
    let annotations = [(names::DRAIN, "true"), (names::DRAIN_STATE, r#"{"started":"2026-01-01T00:00:00Z"}"#)];
    let lifecycle = v1::NodeLifecycle {
        uid: format!("node-{number}"),
        resource_version: "1".into(),
        unschedulable: true,
        annotations: annotations.map(|(key, value)| (key.into(), value.into())).into(),
        ..Default::default()
    };
    v1::Node { name: format!("node-{number}"), lifecycle: Some(Box::new(lifecycle)), ..Default::default() }
}

fn termination(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("termination");
    group.sample_size(10);
    for nodes in [50, 500] {
        let request = snapshot(nodes);
        let plan = || plan_termination(&request).expect("a valid snapshot");
        assert_eq!(plan().withdrawals.len(), 2 * request.budgets.len(), "each budget lets two pods go");
        group.throughput(Throughput::Elements(request.pods.len() as u64));
        group.bench_function(BenchmarkId::new("nodes", nodes), |bencher| bencher.iter(plan));
    }
    group.finish();
}

criterion_group!(benches, termination);
criterion_main!(benches);
