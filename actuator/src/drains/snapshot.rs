//! Gathers what bears on some nodes' drains.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use sluice_names as names;
use sluice_objects::time::to_message;
use sluice_plan::shared::{DrainOptions, is_asked_to_drain, is_closed, is_node_local, is_terminating};
use sluice_proto::planner::v1;
use tokio::time::Instant;

use super::instances::Instances;
use crate::{
    departures::essentials,
    index::{Index, Name, Pod, Service},
    work::Now,
};

/// No mark that a departure writes is longer.
const LONGEST_MARK: usize = 4096;
/// No selector that a person writes reads more of a pod's labels.
const MOST_LABELS: usize = 64;

/// What is planned in one call.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum DrainKey {
    Node(Name),
    /// Every node that has yet to start under `--max-draining-nodes`, since they compete for their turn.
    Queue,
}

#[derive(Debug)]
pub struct NodeSnapshot {
    pub request: v1::PlanDrainsRequest,
    pub taken: Instant,
    /// The nodes that had a write on its way, which the snapshot may not show.
    pub(super) unsettled: BTreeSet<Name>,
}

impl NodeSnapshot {
    pub(super) fn new(policy: &v1::TerminationPolicy, now: Now) -> Self {
        let request = v1::PlanDrainsRequest {
            now: Some(to_message(now.wall)),
            policy: Some(policy.clone()),
            ..Default::default()
        };
        Self { request, taken: now.instant, unsettled: BTreeSet::new() }
    }

    /// Adds draining nodes. `is_sole_owner` says whether no other draining node has this provider ID.
    pub(super) fn add(
        &mut self,
        index: &Index,
        instances: &Instances,
        nodes: &[&v1::Node],
        is_sole_owner: impl Fn(&str) -> bool,
    ) {
        let (request, related) = (&mut self.request, &index.related);
        let (mut claims, mut known) = (BTreeMap::new(), BTreeMap::new());
        let mut services = BTreeMap::new();
        for node in nodes {
            let is_ending = node.lifecycle.as_deref().is_some_and(is_terminating);
            let chosen = node.lifecycle.as_deref().and_then(|it| DrainOptions::of(it).ok()?.selector());
            for pod in index.pods.on_node(&node.name) {
                let mut selecting = index.services.selecting(pod);
                selecting.retain(|service| is_node_local(&service.message) || (is_ending && may_stay(pod)));
                let selectors = || selecting.iter().flat_map(|service| &service.selector).chain(&chosen);
                let pod = for_drains(pod, |key| selectors().any(|selector| selector.reads(key)));
                claims.extend(related.claims_of(&pod).map(|claim| ((&claim.namespace, &claim.name), claim)));
                services.extend(selecting.into_iter().map(|service| (&service.key, service)));
                request.pods.push(pod);
            }
            request.volume_attachments.extend(related.volume_attachments.in_group(&node.name).cloned());
            if let Some(lifecycle) = &node.lifecycle {
                let node_claims = related.node_claims.in_group(&lifecycle.provider_id);
                request
                    .node_claims
                    .extend(node_claims.filter(|claim| is_sole_owner(&claim.provider_id)).cloned());
                known.extend(instances.message(lifecycle).map(|instance| (&lifecycle.provider_id, instance)));
            }
            request.nodes.push((*node).clone());
        }
        request.volume_claims = claims.into_values().cloned().collect();
        request.instances = known.into_values().collect();
        let reliefs = services
            .values()
            .filter(|it| is_node_local(&it.message))
            .filter_map(|it| relief(index, it, nodes));
        let reliefs: BTreeMap<_, _> = reliefs.map(|pod| (&pod.key, pod)).collect();
        request.pods.extend(reliefs.into_values().map(|pod| for_drains(pod, |_| true)));
        request.services = services.into_values().map(|service| essentials(&service.message)).collect();
        request.no_open_node = !nodes.is_empty() && !index.nodes.iter().any(|node| is_open(node));
    }
}

/// A node's pods belong to many tenants, so what one of them can make large is left out.
fn for_drains(pod: &Pod, is_read: impl Fn(&str) -> bool) -> v1::Pod {
    let v1::Pod { namespace, name, uid, node_name, deletion_time, phase, ready, mut annotations, .. } =
        pod.endpoint_facts();
    annotations.retain(|key, text| names::POD_MARKS.contains(&&**key) && text.len() <= LONGEST_MARK);
    let labels =
        pod.labels.iter().filter(|(key, _)| *key == names::APP_NAME || is_read(key)).take(MOST_LABELS);
    let lifecycle = v1::PodLifecycle { spread: None, holdup: None, ..*pod.lifecycle() };
    v1::Pod {
        labels: labels.map(|(key, value)| (key.into(), value.into())).collect(),
        lifecycle: Some(lifecycle.into()),
        namespace,
        name,
        uid,
        node_name,
        deletion_time,
        phase,
        ready,
        annotations,
        ..Default::default()
    }
}

/// A pod that stays until its machine ends takes traffic, or has been withdrawn.
fn may_stay(pod: &Pod) -> bool {
    pod.in_service || pod.marked
}

/// The Service's longest-ready pod on a node that is not draining.
///
/// A `planned` node may be cancelling, and so no longer asked to drain. Its pods are in the request already.
fn relief<'a>(index: &'a Index, service: &Service, planned: &[&v1::Node]) -> Option<&'a Pod> {
    let is_draining = |pod: &Pod| {
        index.nodes.get(&pod.node).and_then(|node| node.lifecycle.as_deref()).is_some_and(is_asked_to_drain)
    };
    let pods = index.pods.selected(&service.key.namespace, service.selector.as_ref()?).into_iter();
    pods.map(|pod| &**pod)
        .filter(|pod| {
            pod.in_service && !is_draining(pod) && planned.iter().all(|node| node.name != *pod.node)
        })
        .min_by_key(|pod| pod.ready_transition)
}

fn is_open(node: &v1::Node) -> bool {
    node.ready && !is_closed(node) && !node.lifecycle.as_deref().is_some_and(is_asked_to_drain)
}

impl fmt::Display for DrainKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Node(name) => f.write_str(name),
            Self::Queue => f.write_str("(queued nodes)"),
        }
    }
}
