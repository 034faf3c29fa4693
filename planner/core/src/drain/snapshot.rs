//! The request, checked, sorted and indexed.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};
use jiff::Timestamp;
use sluice_proto::planner::v1;

use super::{blocker, goal, node::Node, traffic::Traffic};
use crate::{
    InvalidRequest,
    departure::Pod,
    view::{
        claims::Claims,
        clock,
        lists::{by_key, group, grouped},
        policy::Policy,
    },
};

/// The fields that drains read, from either kind of request.
pub(crate) struct Lists<'a> {
    pub now: Option<sluice_proto::Timestamp>,
    pub policy: Option<&'a v1::TerminationPolicy>,
    pub nodes: &'a [v1::Node],
    pub pods: &'a [v1::Pod],
    pub volume_claims: &'a [v1::VolumeClaim],
    pub volume_attachments: &'a [v1::VolumeAttachment],
    pub node_claims: &'a [v1::NodeClaim],
    pub instances: &'a [v1::Instance],
    pub other_draining_nodes: u32,
    pub services: &'a [v1::Service],
    pub deadline_set_times: &'a BTreeMap<String, sluice_proto::Timestamp>,
    pub no_open_node: bool,
    pub scheduled_pod_uids: &'a [String],
}

pub(crate) struct Snapshot<'a> {
    pub(super) now: Timestamp,
    pub(super) policy: Policy,
    pub(super) nodes: Vec<Node<'a>>,
    pub(super) volume_claims: Claims<'a>,
    pub(super) other_draining_nodes: usize,
    pub(super) traffic: Traffic<'a>,
    pub(super) no_open_node: bool,
    pub(super) scheduled_pod_uids: HashSet<&'a str>,
    deadline_set_times: &'a BTreeMap<String, sluice_proto::Timestamp>,
    /// About Nodes that could not be read.
    pub(super) notes: Vec<v1::Note>,
    pods_by_node: HashMap<&'a str, Vec<Pod<'a>>>,
    attachments_by_node: HashMap<&'a str, Vec<&'a v1::VolumeAttachment>>,
    claims_by_provider_id: HashMap<&'a str, Vec<&'a v1::NodeClaim>>,
    instances: BTreeMap<&'a str, &'a v1::Instance>,
}

impl<'a> Snapshot<'a> {
    pub(crate) fn read(lists: Lists<'a>) -> Result<Self, InvalidRequest> {
        let now = clock::read_now(lists.now)?;
        let policy = Policy::read(lists.policy)?;

        let (mut nodes, mut notes) = (Vec::new(), Vec::new());
        let messages = by_key("nodes", lists.nodes, |node| &node.name)?;
        for message in messages.values() {
            match Node::read(message, now) {
                Some(node) => {
                    notes.extend(
                        goal::request(node.lifecycle).is_none().then(|| blocker::invalid_request(&node)),
                    );
                    let is_ignored = policy.observe && goal::request(node.lifecycle) == Some(true);
                    notes.extend(is_ignored.then(|| blocker::only_observing(&node)));
                    nodes.push(node);
                }
                None => notes.push(blocker::incomplete_node(&message.name)),
            }
        }
        let draining: HashSet<_> =
            nodes.iter().filter(|node| goal::is_asked_to_drain(node.lifecycle)).map(Node::name).collect();
        let traffic = Traffic::read(lists.services, lists.pods, &policy, |node| draining.contains(node))?;
        let pods = (by_key("pods", lists.pods, |pod| (&pod.namespace, &pod.name))?.into_values())
            .filter(|pod| draining.contains(pod.node_name.as_str()))
            .map(|pod| (pod.node_name.as_str(), Pod::read(pod, None, &Default::default(), now)));
        let attachments = by_key("volume_attachments", lists.volume_attachments, |it| &it.name)?;

        let node_claims = by_key("node_claims", lists.node_claims, |claim| &claim.name)?;
        let mut claims_by_provider_id =
            grouped(node_claims.into_values().map(|it| (it.provider_id.as_str(), it)));
        // A NodeClaim cannot follow two Nodes, so one that two Nodes name is left alone.
        let nodes_by_provider_id = grouped(nodes.iter().filter_map(|node| Some((node.provider_id()?, ()))));
        claims_by_provider_id.retain(|id, _| group(&nodes_by_provider_id, id).len() == 1);
        Ok(Self {
            pods_by_node: grouped(pods),
            attachments_by_node: grouped(attachments.into_values().map(|it| (it.node_name.as_str(), it))),
            claims_by_provider_id,
            instances: by_key("instances", lists.instances, |instance| instance.provider_id.as_str())?,
            volume_claims: Claims::read(lists.volume_claims)?,
            other_draining_nodes: lists.other_draining_nodes as usize,
            no_open_node: lists.no_open_node,
            scheduled_pod_uids: lists.scheduled_pod_uids.iter().map(String::as_str).collect(),
            deadline_set_times: lists.deadline_set_times,
            traffic,
            now,
            policy,
            nodes,
            notes,
        })
    }

    pub(super) fn pods_on(&self, node: &Node<'a>) -> &[Pod<'a>] {
        group(&self.pods_by_node, node.name())
    }

    pub(super) fn deadline_set_time(&self, node: &Node<'a>) -> Option<Timestamp> {
        clock::read(self.deadline_set_times.get(node.name()).copied()).map(|time| time.min(self.now))
    }

    pub(super) fn attachments_on(&self, node: &Node<'a>) -> &[&'a v1::VolumeAttachment] {
        group(&self.attachments_by_node, node.name())
    }

    pub(super) fn volumes_of(&self, pod: &Pod) -> Vec<&'a str> {
        self.volume_claims.volumes_of(pod.message)
    }

    /// The Node's one NodeClaim. With several, there is no telling which is right.
    pub(super) fn claim_of(&self, node: &Node<'a>) -> Option<&'a v1::NodeClaim> {
        match group(&self.claims_by_provider_id, node.provider_id()?) {
            [claim] if !claim.uid.is_empty() && !claim.resource_version.is_empty() => Some(claim),
            _ => None,
        }
    }

    pub(super) fn instance_of(&self, node: &Node<'a>) -> Option<&'a v1::Instance> {
        self.instances.get(node.provider_id()?).copied().filter(|_| self.policy.instance_provider)
    }

    /// Only the provider can say that it is gone.
    pub(super) fn instance_is_gone(&self, node: &Node<'a>) -> bool {
        self.instance_of(node).is_some_and(|instance| instance.state() == v1::InstanceState::Gone)
    }
}
