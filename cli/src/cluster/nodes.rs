//! Finds the nodes that a command names, reads where their drains stand, and starts and cancels drains.

use std::collections::BTreeMap;

use jiff::Timestamp;
use kube::api::ListParams;
use serde::Serialize;
use serde_json::{Value, json};
use sluice_names as names;
use sluice_objects::Node;
use sluice_plan::shared::{self, DrainOptions};
use sluice_proto::planner::v1;

use super::Cluster;
use crate::{Error, kubectl::Common};

/// Where a drain stands, by what the actuator has written on the Node.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
pub(crate) enum Standing {
    /// Nobody has asked for a drain.
    NotDraining,
    /// Someone has, and no actuator has begun.
    Requested,
    /// The actuator keeps it waiting until other drains finish.
    Queued,
    Draining,
    Drained,
    /// The request was taken back, and the actuator has yet to undo the drain.
    Cancelling,
    /// Other software has closed the Node, and pods wait on its evictions. Only the published status shows this.
    DrainingByOthers,
    /// The Node has left the API.
    Gone,
}

impl Standing {
    pub(crate) fn of(node: &Node) -> Self {
        Self::checked_against(node, None)
    }

    /// As [`Self::of`], where a plan made here may show that the conditions do not tell all.
    pub(crate) fn checked_against(node: &Node, plan: Option<&v1::NodeProgress>) -> Self {
        let lifecycle = lifecycle(node);
        match (shared::is_asked_to_drain(&lifecycle), lifecycle.annotations.get(names::DRAIN_STATE)) {
            (false, None) => Self::NotDraining,
            (false, Some(_)) => Self::Cancelling,
            (true, None) => Self::Requested,
            (true, Some(_)) if shared::is_kept(&lifecycle) => Self::Drained,
            (true, Some(state)) if records(state, "drained") => Self::Requested,
            (true, Some(state)) if records(state, "queued") => Self::Queued,
            (true, Some(_)) if shared::is_terminating(&lifecycle) && is_drained(&lifecycle, plan) => {
                Self::Drained
            }
            (true, Some(_)) => Self::Draining,
        }
    }
}

/// What a drain is asked to do, besides emptying its node.
#[derive(Default)]
pub(crate) struct DrainRequest {
    pub(crate) options: DrainOptions,
    pub(crate) deadline: Option<Timestamp>,
}

impl DrainRequest {
    /// The annotations that ask for it. `None` removes one.
    pub(crate) fn annotations(&self, node: &Node) -> Vec<(&'static str, Option<String>)> {
        // On a node that is drained already, options ask for another drain, even if there are none.
        let has_options = self.options != DrainOptions::default() || has_recorded(node, "drained");
        let mut all = vec![(names::DRAIN, Some("true".into()))];
        all.push((names::DRAIN_OPTIONS, has_options.then(|| json!(self.options).to_string())));
        all.extend(self.deadline.map(|time| (names::DEADLINE, Some(time.to_string()))));
        all
    }
}

fn records(state: &str, field: &str) -> bool {
    serde_json::from_str::<Value>(state).is_ok_and(|state| state.get(field).is_some())
}

fn has_recorded(node: &Node, field: &str) -> bool {
    node.metadata.annotations.kept.get(names::DRAIN_STATE).is_some_and(|state| records(state, field))
}

fn lifecycle(node: &Node) -> Box<v1::NodeLifecycle> {
    v1::Node::from(node.clone()).lifecycle.unwrap_or_default()
}

/// Only a node that is kept has the end of its drain on record. One that is being deleted has its conditions.
fn is_drained(lifecycle: &v1::NodeLifecycle, plan: Option<&v1::NodeProgress>) -> bool {
    let condition = |name| lifecycle.conditions.iter().find(|condition| condition.r#type == name);
    // The condition may be old: a node that was opened again can have gained pods since.
    let empty = condition(names::DRAINED).is_some_and(|it| it.status == "True")
        && plan.is_none_or(|plan| plan.pods.is_empty() && plan.stage() != v1::Stage::Cordoning);
    // The actuator does not wait for volumes past the deadline, nor for those of a stuck pod.
    let detached = condition(names::VOLUMES_DETACHED).is_some_and(|it| {
        it.status == "True"
            || it.reason == "TerminationGracePeriodElapsed"
            || plan.is_some_and(|plan| plan.stage() == v1::Stage::Drained)
    });
    empty && detached
}

/// Whether the Node is being deleted and waits for Sluice.
pub(crate) fn is_terminating(node: &Node) -> bool {
    shared::is_terminating(&lifecycle(node))
}

impl Cluster {
    pub(crate) async fn nodes(&self) -> Result<Vec<Node>, Error> {
        self.list("", ListParams::default()).await
    }

    /// The nodes that are named, or that `-l` selects. All must exist before any is touched.
    pub(crate) async fn choose_nodes(
        &self,
        arguments: &[String],
        common: &Common,
    ) -> Result<Vec<Node>, Error> {
        let mut nodes: Vec<Node> = Vec::new();
        if let Some(selector) = &common.selector {
            nodes = self.nodes().await?;
            nodes.retain(|node| selector.matches(&node.metadata.labels));
            if nodes.is_empty() {
                return Err(Error::NotFound("no node matches the selector".into()));
            }
        }
        for name in arguments.iter().map(|argument| crate::kubectl::node_name(argument)) {
            let node = self.get("", name).await?;
            nodes.push(node.ok_or_else(|| Error::NotFound(format!("node {name:?} not found")))?);
        }
        nodes.sort_by(|a, b| a.metadata.name.cmp(&b.metadata.name));
        nodes.dedup_by(|a, b| a.metadata.name == b.metadata.name);
        Ok(nodes)
    }

    /// The node as it is now, or `None` if it is gone. A new node of the same name is another node.
    pub(crate) async fn refresh(&self, node: &Node) -> Result<Option<Node>, Error> {
        let found = self.get::<Node>("", &node.metadata.name).await?;
        Ok(found.filter(|found| found.metadata.uid == node.metadata.uid))
    }

    /// The UID keeps the request off a node that has replaced this one.
    pub(crate) async fn request_drain(
        &self,
        node: &Node,
        request: &DrainRequest,
        dry_run: bool,
    ) -> Result<Node, Error> {
        let annotations: BTreeMap<_, _> = request.annotations(node).into_iter().collect();
        let mut patch = json!({"metadata": {"uid": node.metadata.uid, "annotations": annotations}});
        // An uncordon that the actuator has not acted on yet would cancel this request too.
        if has_recorded(node, "started") && !lifecycle(node).unschedulable {
            patch["metadata"]["resourceVersion"] = node.metadata.resource_version.as_str().into();
            patch["spec"] = json!({"unschedulable": true});
        }
        match self.patch("", &node.metadata.name, patch, dry_run).await {
            Err(conflict @ Error::Api { code: Some(409), .. }) => match self.refresh(node).await? {
                Some(fresh) if fresh.metadata.resource_version != node.metadata.resource_version => {
                    Box::pin(self.request_drain(&fresh, request, dry_run)).await
                }
                _ => Err(conflict),
            },
            answer => answer,
        }
    }

    /// Takes back the request, and what came with it.
    pub(crate) async fn cancel_drain(&self, node: &Node) -> Result<Node, Error> {
        let annotations = json!({names::DRAIN: null, names::DRAIN_OPTIONS: null, names::DEADLINE: null});
        let patch = json!({"metadata": {"uid": node.metadata.uid, "annotations": annotations}});
        self.patch("", &node.metadata.name, patch, false).await
    }
}
