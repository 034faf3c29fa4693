//! Where each drain stands and what blocks it: as the actuator has published it, or else by a plan made here.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::Serialize;
use sluice_objects::{Node, status, time};
use sluice_plan::shared::is_closed;
use sluice_proto::planner::v1;

use crate::{
    Error,
    cluster::{Cluster, Event, EventType, Standing},
    flags::DrainFlags,
};

/// What `-o json` prints.
#[derive(Serialize)]
pub(crate) struct Report {
    pub(crate) nodes: Vec<NodeReport>,
    /// For the nodes that are not draining yet.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) forecast: Option<v1::Forecast>,
}

#[derive(Serialize)]
pub(crate) struct NodeReport {
    pub(crate) name: String,
    pub(crate) standing: Standing,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) progress: Option<v1::NodeProgress>,
    /// How many more pods the drain waits for than `progress` lists.
    #[serde(rename = "unlistedPods", skip_serializing_if = "is_zero")]
    pub(crate) unlisted_pods: usize,
    /// Those on the node that no drain of Sluice's asks for.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) departures: Vec<v1::Departure>,
    /// Whether a cordon or a drainer's taint keeps new pods off it.
    #[serde(skip)]
    pub(crate) is_closed: bool,
    /// Whether `progress` is the actuator's own word.
    #[serde(skip)]
    pub(crate) is_published: bool,
    /// The actuator's Events since this drain began.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) events: Vec<Event>,
}

impl NodeReport {
    /// What the Node alone tells.
    pub(crate) fn brief(node: &Node) -> Self {
        Self {
            name: node.metadata.name.clone(),
            standing: Standing::of(node),
            progress: None,
            unlisted_pods: 0,
            departures: Vec::new(),
            is_closed: is_closed(&node.clone().into()),
            is_published: false,
            events: vec![],
        }
    }

    /// Who has asked to evict its pods, each once.
    pub(crate) fn requesters(&self) -> impl Iterator<Item = &str> {
        BTreeSet::from_iter(self.departures.iter().flat_map(|it| &it.requesters).map(String::as_str))
            .into_iter()
    }

    /// A plan made here knows nothing of what the API server has answered, so the actuator's Events fill in.
    pub(crate) fn further_warnings(&self) -> Vec<&Event> {
        let mut warnings: Vec<&Event> = Vec::new();
        for event in
            self.events.iter().filter(|event| event.r#type == EventType::Warning && !self.is_published)
        {
            let is_known =
                self.progress.iter().flat_map(|it| &it.blockers).any(|it| it.reason == event.reason);
            warnings.retain(|earlier| earlier.message != event.message);
            warnings.extend((!is_known).then_some(event));
        }
        warnings
    }

    pub(crate) async fn add_events(&mut self, cluster: &Cluster, node: &Node) -> Result<(), Error> {
        let start =
            self.progress.as_ref().and_then(|progress| time::from_message(progress.start_time.as_ref()?));
        if let Some(start) = start {
            self.events = cluster.events(node).await?;
            // An Event's time has no fraction of a second, so only whole seconds can be compared.
            self.events
                .retain(|event| event.last_timestamp.is_some_and(|at| at.as_second() >= start.as_second()));
        }
        Ok(())
    }
}

fn is_zero(count: &usize) -> bool {
    *count == 0
}

/// The drains of `nodes` as they are.
pub(crate) async fn present(
    cluster: &Cluster,
    nodes: &[Node],
    flags: &DrainFlags,
) -> Result<Vec<NodeReport>, Error> {
    match cluster.status().await?.and_then(|status| published(&status, nodes)) {
        Some(reports) => Ok(reports),
        None => planned(cluster, nodes, flags).await,
    }
}

/// `None` if the status is too old for what the Nodes show.
pub(crate) fn published(status: &status::Status, nodes: &[Node]) -> Option<Vec<NodeReport>> {
    let is_fresh = status.is_fresh(Timestamp::now());
    let report = |node: &Node| {
        let mut brief = NodeReport { is_published: true, ..NodeReport::brief(node) };
        let on_node = status.departures.iter().filter(|it| is_fresh && it.node_name == brief.name);
        brief.departures = on_node.cloned().collect();
        if brief.standing == Standing::NotDraining && brief.is_closed && brief.requesters().next().is_some() {
            brief.standing = Standing::DrainingByOthers;
        }
        let drain = status.drains.iter().find(|drain| is_of(&drain.progress, node));
        let is_over =
            matches!(brief.standing, Standing::NotDraining | Standing::Requested | Standing::Drained);
        (is_fresh || is_over).then(|| NodeReport {
            progress: drain.map(|drain| drain.progress.clone()),
            unlisted_pods: drain.map_or(0, |drain| drain.unlisted_pods),
            ..brief
        })
    };
    nodes.iter().map(report).collect()
}

async fn planned(cluster: &Cluster, nodes: &[Node], flags: &DrainFlags) -> Result<Vec<NodeReport>, Error> {
    let inputs = cluster.drain_inputs(nodes).await?;
    let mut plan = sluice_plan::plan_termination(&flags.request(&inputs, Timestamp::now(), false))?;
    let mut reports = Vec::new();
    for node in nodes {
        let mut report = NodeReport::brief(node);
        report.progress =
            plan.nodes.iter().position(|it| is_of(it, node)).map(|index| plan.nodes.swap_remove(index));
        report.standing = Standing::checked_against(node, report.progress.as_ref());
        report.add_events(cluster, node).await?;
        reports.push(report);
    }
    Ok(reports)
}

/// Adds the Events that the published reports were made without. They are part of `-o json`.
pub(crate) async fn complete(
    cluster: &Cluster,
    nodes: &[Node],
    reports: &mut [NodeReport],
) -> Result<(), Error> {
    for (node, report) in nodes.iter().zip(reports).filter(|(_, report)| report.is_published) {
        report.add_events(cluster, node).await?;
    }
    Ok(())
}

fn is_of(progress: &v1::NodeProgress, node: &Node) -> bool {
    progress.node.as_ref().is_some_and(|it| it.uid == node.metadata.uid)
}
