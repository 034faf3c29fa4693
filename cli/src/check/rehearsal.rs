//! Takes a pod through the gates of a real departure, in a namespace that is made up from the manifests.
//!
//! Every pod there is ready and long settled, and has a node to itself. A drainer has closed the first pod's.

use std::collections::BTreeMap;

use sluice_plan::shared::{self, Prospect};
use sluice_proto::{Timestamp, planner::v1};

use super::{
    census::Census,
    groups::Group,
    space::Space,
    workload::{Kind, Workload},
};

const CREATED: Timestamp = Timestamp { seconds: 1_000_000_000, nanos: 0 };
/// Every wait that counts from a pod's start has ended by now.
const NOW: Timestamp = Timestamp { seconds: 2_000_000_000, nanos: 0 };
/// More pods would only matter for a higher floor.
const MOST_PODS: i64 = 200;
const LEAVING: &str = "pod-0";

/// How a drain would go for one group's pods.
pub(super) struct Drain<'a> {
    pub group: &'a Group,
    /// Before any replacement.
    pub first: Prospect,
    /// The same, or with the replacement ready if Sluice starts one first.
    pub last: Prospect,
    pub is_replaced_first: bool,
}

pub(super) fn drains<'a>(space: &Space, census: &Census, workload: &'a Workload) -> Vec<Drain<'a>> {
    let rehearse = |group: &'a Group| {
        let prospect = |extra| {
            shared::prospect(&snapshot(space, census, workload, group, extra), LEAVING).unwrap_or_default()
        };
        let first = prospect(0);
        let is_replaced_first = first.is_replaced_first && workload.is_admitted();
        Drain {
            group,
            last: if is_replaced_first { prospect(1) } else { first.clone() },
            first,
            is_replaced_first,
        }
    };
    workload.groups.iter().map(rehearse).collect()
}

/// `extra` is the number of replacements that are ready.
fn snapshot(
    space: &Space,
    census: &Census,
    workload: &Workload,
    group: &Group,
    extra: i64,
) -> v1::PlanDeparturesRequest {
    let services = || group.services.iter().map(|&at| &space.services[at]);
    let enough =
        services().map(|it| i64::from(shared::floor(&it.message)) + 2).fold(2, i64::max).min(MOST_PODS);
    let is_same = |a: &Group, b: &Group| std::ptr::eq(a, b);
    let mut labels = Vec::new();
    for own in [group].into_iter().chain(workload.groups.iter().filter(|it| !is_same(it, group))) {
        labels.extend((0..own.count.min(enough)).map(|_| &own.labels));
    }
    labels.extend((0..extra).map(|_| &workload.pod.labels));
    let own_count = labels.len();
    let mut others: Vec<&Group> = Vec::new();
    for &other in group.services.iter().flat_map(|&at| &census.selected[at]) {
        if !workload.groups.iter().chain(others.iter().copied()).any(|it| is_same(it, other)) {
            labels.extend((0..other.count.min(enough)).map(|_| &other.labels));
            others.push(other);
        }
    }

    let (workloads, owners) = owners(space, census, workload, group, own_count as i64 - extra);
    let pod = |(number, labels): (usize, &&BTreeMap<_, _>)| {
        let lifecycle = v1::PodLifecycle {
            owners: if number < own_count { owners.clone() } else { Vec::new() },
            creation_time: Some(CREATED),
            start_time: Some(CREATED),
            ready_time: Some(CREATED),
            stop_delay_seconds: workload.stop_delay(),
            ..workload.pod.lifecycle.as_deref().cloned().unwrap_or_default()
        };
        v1::Pod {
            name: format!("pod-{number}"),
            uid: format!("pod-{number}"),
            node_name: format!("node-{number}"),
            labels: (*labels).clone(),
            phase: v1::PodPhase::Running.into(),
            ready: true,
            ips: vec!["192.0.2.1".into(), "2001:db8::1".into()],
            lifecycle: Some(lifecycle.into()),
            ..workload.pod.clone()
        }
    };
    let service = |it: &v1::Service| {
        let mut service = it.clone();
        if matches!(workload.kind, Kind::Rollout(rollout) if rollout.switches(&service.name)) {
            let hash = workload.kind.hash_label().and_then(|key| group.labels.get_key_value(key));
            service.selector.extend(hash.map(|(key, value)| (key.clone(), value.clone())));
        }
        service
    };
    let policy = v1::TerminationPolicy {
        admission: workload.is_admitted(),
        no_holds: !space.settings.holds,
        withdraw_delay: Some(space.settings.withdraw_delay.into()),
        ..Default::default()
    };
    v1::PlanDeparturesRequest {
        now: Some(NOW),
        policy: Some(policy),
        namespace: Some(v1::Namespace { name: space.name.into(), labels: space.labels.clone() }),
        nodes: (0..=labels.len()).map(|number| node(number, &workload.pod)).collect(),
        pods: labels.iter().enumerate().map(pod).collect(),
        services: services().map(|it| service(&it.message)).collect(),
        budgets: group.budgets.iter().map(|&at| budget(space, census, at, extra)).collect(),
        workloads,
        volume_claims: space
            .claims
            .iter()
            .filter(|it| shared::claim_names(&workload.pod).any(|name| name == it.name))
            .cloned()
            .collect(),
        route_sources: space.route_sources.to_vec(),
        ..Default::default()
    }
}

/// The workloads that the actuator would see, and the owners of their pods.
fn owners(
    space: &Space,
    census: &Census,
    workload: &Workload,
    group: &Group,
    replicas: i64,
) -> (Vec<v1::Workload>, Vec<v1::OwnerRef>) {
    let reference = |kind: &str| v1::OwnerRef {
        api_version: if kind == "Rollout" { "argoproj.io/v1alpha1" } else { "apps/v1" }.into(),
        kind: kind.into(),
        name: workload.name.clone(),
        uid: kind.into(),
        controller: Some(true),
        ..Default::default()
    };
    let Some(declared) = workload.kind.message(replicas) else {
        return (Vec::new(), workload.pod.lifecycle.iter().flat_map(|it| it.owners.clone()).collect());
    };
    let top = v1::Workload {
        namespace: space.name.into(),
        name: workload.name.clone(),
        uid: declared.kind.clone(),
        replica_failure: census.full_quota(workload).map(String::from),
        ..declared
    };
    let Some(key) = workload.kind.hash_label() else { return (vec![top], vec![reference("StatefulSet")]) };
    let mut template_labels = workload.pod.labels.clone();
    template_labels.extend(group.labels.get(key).map(|hash| (key.into(), hash.clone())));
    let set = v1::Workload {
        kind: "ReplicaSet".into(),
        uid: "ReplicaSet".into(),
        controller: Some(reference(workload.kind.name())),
        selector: Some(v1::LabelSelector { match_labels: template_labels.clone(), ..Default::default() }),
        template_labels,
        ..top.clone()
    };
    let above = (top.kind == "Deployment").then_some(top);
    (above.into_iter().chain([set]).collect(), vec![reference("ReplicaSet")])
}

fn budget(space: &Space, census: &Census, at: usize, extra: i64) -> v1::Budget {
    let number = |count: i64| count.try_into().unwrap_or(i32::MAX);
    let ((expected, desired), message) = (census.budgets[at], &space.budgets[at].message);
    v1::Budget {
        observed_generation: message.generation,
        expected_pods: number(expected),
        desired_healthy: number(desired),
        current_healthy: number(expected + extra),
        disruptions_allowed: number((expected + extra - desired).max(0)),
        disrupted_pods: Vec::new(),
        ..message.clone()
    }
}

/// Each node is a domain of its own in every spread of the pod's.
fn node(number: usize, pod: &v1::Pod) -> v1::Node {
    let name = format!("node-{number}");
    let spread = pod.lifecycle.as_ref().and_then(|it| it.spread.clone()).unwrap_or_default();
    let domains = spread.constraints.into_iter().map(|it| (it.topology_key, name.clone()));
    let lifecycle = v1::NodeLifecycle { unschedulable: number == 0, ..Default::default() };
    let labels = domains.chain(spread.node_selector).collect();
    v1::Node { name, labels, ready: true, lifecycle: Some(lifecycle.into()), ..Default::default() }
}
