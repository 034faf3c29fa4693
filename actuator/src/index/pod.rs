//! One pod.

use jiff::Timestamp;
use prost::Message;
use sluice_objects as objects;
use sluice_plan::shared::{is_finished, is_marked, takes_traffic};
use sluice_proto::planner::v1;

use super::{Diff, Key, Labels, Name};

/// A pod, mostly kept encoded: a fifth of the decoded size, and decoding costs no more than a clone.
#[derive(Debug, PartialEq)]
pub struct Pod {
    pub key: Key,
    pub labels: Labels,
    /// Empty until the pod is scheduled.
    pub node: Name,
    /// Whether it is fit for new connections in the Services that publish it.
    pub in_service: bool,
    /// Whether anything on it may be left from a departure.
    pub marked: bool,
    /// When the Ready condition last changed.
    pub ready_transition: Option<Timestamp>,
    facts: Box<[u8]>,
    lifecycle: Box<[u8]>,
}

impl Pod {
    pub fn new(mut pod: v1::Pod, ready_transition: Option<Timestamp>) -> Self {
        use std::mem::take;
        let marked = is_marked(&pod);
        Self {
            key: Key { namespace: take(&mut pod.namespace).into(), name: take(&mut pod.name).into() },
            labels: Labels::from(&take(&mut pod.labels)),
            node: take(&mut pod.node_name).into(),
            in_service: takes_traffic(&pod) && !is_finished(&pod),
            marked,
            ready_transition,
            lifecycle: pod.lifecycle.take().unwrap_or_default().encode_to_vec().into(),
            facts: pod.encode_to_vec().into(),
        }
    }

    /// What an endpoint is made from: the message without labels and lifecycle.
    pub fn endpoint_facts(&self) -> v1::Pod {
        v1::Pod {
            namespace: self.key.namespace.to_string(),
            name: self.key.name.to_string(),
            node_name: self.node.to_string(),
            ..v1::Pod::decode(&*self.facts).expect("encoded by Pod::new")
        }
    }

    pub fn lifecycle(&self) -> Box<v1::PodLifecycle> {
        Message::decode(&*self.lifecycle).expect("encoded by Pod::new")
    }

    /// The whole message.
    pub fn message(&self) -> v1::Pod {
        v1::Pod { labels: self.labels.to_map(), lifecycle: Some(self.lifecycle()), ..self.endpoint_facts() }
    }

    /// Whether a user has asked for a measurement on it.
    pub(crate) fn is_measured(&self) -> bool {
        self.endpoint_facts().annotations.contains_key(sluice_names::MEASURE)
    }
}

impl From<objects::Pod> for Pod {
    fn from(pod: objects::Pod) -> Self {
        let ready_transition = pod.ready_transition().map(|time| time.0);
        Self::new(pod.into(), ready_transition)
    }
}

impl Diff<Pod> {
    /// Whether [`Pod::endpoint_facts`] changed. Most pod events, such as a restart count, do not.
    pub fn changes_endpoint(&self) -> bool {
        self.differs(|pod| (&pod.facts, &pod.node))
    }
}
