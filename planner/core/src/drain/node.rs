//! A node, and the small questions that the rules ask of it.

use jiff::Timestamp;
use sluice_names as names;
use sluice_proto::planner::v1::{self, termination_write::Action};

use super::{goal, options::DrainOptions, record::Record};
use crate::view::{clock, wording::reference};

pub(super) struct Node<'a> {
    pub message: &'a v1::Node,
    pub lifecycle: &'a v1::NodeLifecycle,
    pub record: Record,
    pub options: Result<DrainOptions, String>,
}

impl<'a> Node<'a> {
    /// `None` if a write to the node could not carry its preconditions.
    pub(super) fn read(message: &'a v1::Node, now: Timestamp) -> Option<Self> {
        let lifecycle = message.lifecycle.as_deref()?;
        if [&message.name, &lifecycle.uid, &lifecycle.resource_version].iter().any(|text| text.is_empty()) {
            return None;
        }
        let (record, options) = (Record::of(lifecycle).no_later_than(now), DrainOptions::of(lifecycle));
        Some(Self { message, lifecycle, record, options })
    }

    pub(super) fn name(&self) -> &'a str {
        &self.message.name
    }

    pub(super) fn reference(&self) -> v1::ObjectRef {
        reference("v1", "Node", "", self.name(), &self.lifecycle.uid)
    }

    pub(super) fn annotation(&self, key: &str) -> Option<&'a str> {
        self.lifecycle.annotations.get(key).map(String::as_str)
    }

    pub(super) fn provider_id(&self) -> Option<&'a str> {
        Some(self.lifecycle.provider_id.as_str()).filter(|id| !id.is_empty())
    }

    pub(super) fn deletion_time(&self) -> Option<Timestamp> {
        clock::read(self.lifecycle.deletion_time)
    }

    pub(super) fn has_finalizer(&self) -> bool {
        goal::has_finalizer(self.lifecycle)
    }

    pub(super) fn condition(&self, r#type: &str) -> Option<&'a v1::Condition> {
        self.lifecycle.conditions.iter().find(|condition| condition.r#type == r#type)
    }

    /// Whether nothing will confirm that a pod has stopped. The taint says that a person has seen to that.
    pub(super) fn is_unreachable(&self) -> bool {
        self.lifecycle.unreachable
            && self.lifecycle.taints.iter().all(|it| it.key != names::OUT_OF_SERVICE_TAINT)
    }

    pub(super) fn place(&self) -> Place {
        let is_drained = self.condition(names::DRAINED).is_some_and(|condition| condition.status == "True");
        match self.record.started {
            _ if !goal::is_asked_to_drain(self.lifecycle) => Place::Idle,
            None => Place::Unstarted,
            Some(_) if is_drained => Place::Idle,
            Some(_) => Place::Busy,
        }
    }

    pub(super) fn write(&self, reason: &str, action: Action) -> v1::TerminationWrite {
        v1::TerminationWrite {
            target: Some(self.reference()),
            resource_version: self.lifecycle.resource_version.clone(),
            node_name: self.name().into(),
            reason: reason.into(),
            action: Some(action),
            ..Default::default()
        }
    }
}

/// How a node counts under `max_draining_nodes`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Place {
    /// It is asked to drain, and has not begun.
    Unstarted,
    /// It is losing its pods.
    Busy,
    /// It is drained, or nobody asks for that.
    Idle,
}

impl Place {
    /// The node's place, as its record and conditions show it.
    pub fn of(node: &v1::Node) -> Self {
        Node::read(node, Timestamp::MAX).map_or(Self::Idle, |node| node.place())
    }
}
