//! Gathers what bears on some nodes' drains.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use sluice_objects::time::to_message;
use sluice_proto::planner::v1;
use tokio::time::Instant;

use super::instances::Instances;
use crate::{
    index::{Index, Name, Pod},
    schedule::Now,
};

/// What is planned in one call.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum DrainKey {
    Node(Name),
    /// Every node that has yet to start under `--max-draining-nodes`, since they compete for their turn.
    Queue,
}

#[derive(Debug)]
pub struct Snapshot {
    pub request: v1::PlanDrainsRequest,
    pub taken: Instant,
    /// The nodes that had a write on its way, which the snapshot may not show.
    pub(super) unsettled: BTreeSet<Name>,
}

impl Snapshot {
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
        for node in nodes {
            for pod in index.pods.on_node(&node.name).map(|pod| for_drains(pod)) {
                claims.extend(related.claims_of(&pod).map(|claim| ((&claim.namespace, &claim.name), claim)));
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
    }
}

/// A node's pods belong to many tenants, so what one of them can make large is left out.
fn for_drains(pod: &Pod) -> v1::Pod {
    let v1::Pod { namespace, name, uid, node_name, deletion_time, phase, .. } = pod.endpoint_facts();
    let label =
        pod.labels.get(sluice_names::APP_NAME).map(|name| (sluice_names::APP_NAME.into(), name.into()));
    let (labels, lifecycle) = (label.into_iter().collect(), Some(pod.lifecycle()));
    v1::Pod { namespace, name, uid, node_name, deletion_time, phase, labels, lifecycle, ..Default::default() }
}

impl fmt::Display for DrainKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Node(name) => f.write_str(name),
            Self::Queue => f.write_str("(queued nodes)"),
        }
    }
}
