//! The request, checked, sorted and indexed.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;
use jiff::Timestamp;
use sluice_proto::planner::v1::{self, PlanTerminationRequest};

use super::{
    blocker, clock,
    floor::Service,
    node::Node,
    pod::Pod,
    policy::Policy,
    selection::{self, Selectors},
};
use crate::InvalidRequest;

/// The most objects in any one list of a request: over three times the pods of the largest cluster.
const MAX_OBJECTS: usize = 500_000;

pub(super) struct Snapshot<'a> {
    pub now: Timestamp,
    pub policy: Policy,
    pub nodes: Vec<Node<'a>>,
    pub pods: Vec<Pod<'a>>,
    pub services: Vec<Service<'a>>,
    pub budgets: Vec<&'a v1::Budget>,
    pub selectors: Selectors<'a>,
    /// By UID.
    pub workloads: HashMap<&'a str, &'a v1::Workload>,
    /// By namespace and name.
    pub volume_claims: HashMap<(&'a str, &'a str), &'a v1::VolumeClaim>,
    /// About objects that could not be read.
    pub notes: Vec<v1::Note>,
    pods_by_node: HashMap<&'a str, Vec<usize>>,
    attachments_by_node: HashMap<&'a str, Vec<&'a v1::VolumeAttachment>>,
    claims_by_provider_id: HashMap<&'a str, Vec<&'a v1::NodeClaim>>,
    instances: BTreeMap<&'a str, &'a v1::Instance>,
}

impl<'a> Snapshot<'a> {
    pub(super) fn read(request: &'a PlanTerminationRequest) -> Result<Self, InvalidRequest> {
        let now = request.now.ok_or_else(|| InvalidRequest::new("now", "is required"))?;
        let now = (clock::read(Some(now)).filter(|read| clock::message(*read) == now))
            .ok_or_else(|| InvalidRequest::new("now", "is out of range"))?;
        let policy = Policy::read(&request.policy.clone().unwrap_or_default())?;
        let mut notes = Vec::new();

        let mut nodes = Vec::new();
        for message in by_key("nodes", &request.nodes, |node| &node.name)?.into_values() {
            match Node::read(message) {
                Some(node) => nodes.push(node),
                None => notes.push(blocker::incomplete_node(&message.name)),
            }
        }

        let histories = by_key("histories", &request.histories, |history| history.uid.as_str())?;
        let mut pods: Vec<_> = by_key("pods", &request.pods, |pod| (&pod.namespace, &pod.name))?
            .into_values()
            .map(|pod| Pod::read(pod, histories.get(pod.uid.as_str()).copied(), now))
            .collect();

        within_limit("published_service_uids", request.published_service_uids.len())?;
        let published: BTreeSet<_> = request.published_service_uids.iter().collect();
        let services: Vec<_> = by_key("services", &request.services, |it| (&it.namespace, &it.name))?
            .into_values()
            .filter_map(|service| Service::read(service, published.contains(&service.uid), &policy))
            .collect();
        let budgets: Vec<_> =
            by_key("budgets", &request.budgets, |it| (&it.namespace, &it.name))?.into_values().collect();
        let policies = by_key("network_policies", &request.network_policies, |it| (&it.namespace, &it.name))?;
        let selectors = selection::select(&mut pods, &services, &budgets, policies.into_values())?;

        let attachments = by_key("volume_attachments", &request.volume_attachments, |it| &it.name)?;
        let node_claims = by_key("node_claims", &request.node_claims, |claim| &claim.name)?;
        let mut claims_by_provider_id =
            grouped(node_claims.into_values().map(|it| (it.provider_id.as_str(), it)));
        // A claim cannot follow two Nodes.
        let nodes_by_provider_id = grouped(nodes.iter().filter_map(|node| Some((node.provider_id()?, ()))));
        claims_by_provider_id
            .retain(|id, _| nodes_by_provider_id.get(id).is_some_and(|nodes| nodes.len() == 1));
        let volume_claims =
            by_key("volume_claims", &request.volume_claims, |it| (it.namespace.as_str(), it.name.as_str()))?;
        Ok(Self {
            pods_by_node: grouped(
                pods.iter().enumerate().map(|(n, pod)| (pod.message.node_name.as_str(), n)),
            ),
            attachments_by_node: grouped(attachments.into_values().map(|it| (it.node_name.as_str(), it))),
            claims_by_provider_id,
            instances: by_key("instances", &request.instances, |instance| instance.provider_id.as_str())?,
            workloads: by_key("workloads", &request.workloads, |it| it.uid.as_str())?.into_iter().collect(),
            volume_claims: volume_claims.into_iter().collect(),
            now,
            policy,
            nodes,
            pods,
            services,
            budgets,
            selectors,
            notes,
        })
    }

    pub(super) fn pods_on(&self, node: &Node<'a>) -> impl Iterator<Item = &Pod<'a>> {
        self.pods_by_node.get(node.name()).into_iter().flatten().map(|&index| &self.pods[index])
    }

    pub(super) fn attachments_on(&self, node: &Node<'a>) -> &[&'a v1::VolumeAttachment] {
        self.attachments_by_node.get(node.name()).map_or(&[], Vec::as_slice)
    }

    /// The Node's one NodeClaim. With several, there is no telling which is right.
    pub(super) fn claim_of(&self, node: &Node<'a>) -> Option<&'a v1::NodeClaim> {
        match self.claims_by_provider_id.get(node.provider_id()?)?.as_slice() {
            [claim] if !claim.uid.is_empty() && !claim.resource_version.is_empty() => Some(claim),
            _ => None,
        }
    }

    pub(super) fn instance_of(&self, node: &Node<'a>) -> Option<&'a v1::Instance> {
        self.instances.get(node.provider_id()?).copied().filter(|_| self.policy.instance_provider)
    }

    /// The pod's controller or, for a ReplicaSet of a Deployment, that Deployment.
    pub(super) fn workload_of(&self, pod: &Pod<'a>) -> Option<&'a v1::Workload> {
        let owner = *self.workloads.get(pod.controller()?.uid.as_str())?;
        let above = owner.controller.as_ref().and_then(|above| self.workloads.get(above.uid.as_str()));
        Some(above.copied().filter(|above| above.kind == "Deployment").unwrap_or(owner))
    }
}

/// Sorts a list. Of two objects with one key, the order of the request would pick one, so that is refused.
fn by_key<'a, T, K: Ord>(
    field: &str,
    items: &'a [T],
    key: impl Fn(&'a T) -> K,
) -> Result<BTreeMap<K, &'a T>, InvalidRequest> {
    within_limit(field, items.len())?;
    let mut sorted = BTreeMap::new();
    for (index, item) in items.iter().enumerate() {
        if sorted.insert(key(item), item).is_some() {
            return Err(InvalidRequest::new(format!("{field}[{index}]"), "repeats an earlier entry"));
        }
    }
    Ok(sorted)
}

fn within_limit(field: &str, count: usize) -> Result<(), InvalidRequest> {
    match count {
        ..=MAX_OBJECTS => Ok(()),
        _ => Err(InvalidRequest::new(field, format!("has {count} entries, over the limit of {MAX_OBJECTS}"))),
    }
}

fn grouped<'a, T>(items: impl Iterator<Item = (&'a str, T)>) -> HashMap<&'a str, Vec<T>> {
    let mut groups = HashMap::<_, Vec<_>>::default();
    items.for_each(|(key, item)| groups.entry(key).or_default().push(item));
    groups
}
