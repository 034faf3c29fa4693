//! Where each drain stands and what holds it, from the Node, a plan made here, and the actuator's Events.

use jiff::Timestamp;
use serde::Serialize;
use sluice_names as names;
use sluice_objects::Node;
use sluice_objects::time;
use sluice_proto::planner::v1;

use crate::{
    Error,
    cluster::{Cluster, DrainSnapshot, Event, EventType, Standing},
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
            events: vec![],
        }
    }

    /// The actuator's warnings that still apply and that the plan made here does not repeat. Of those with the
    /// same message, only the latest is kept.
    pub(crate) fn further_warnings(&self) -> Vec<&Event> {
        let Some(progress) = &self.progress else { return Vec::new() };
        let mut warnings: Vec<&Event> = Vec::new();
        for event in self.events.iter().filter(|event| event.r#type == EventType::Warning) {
            let repeats = progress.blockers.iter().any(|blocker| event.message.contains(&blocker.message));
            if !repeats && !is_cleared(event, progress) {
                warnings.retain(|earlier| earlier.message != event.message);
                warnings.push(event);
            }
        }
        warnings
    }
}

/// Whether the Event told of a blocker of a pod that has since been evicted.
fn is_cleared(event: &Event, progress: &v1::NodeProgress) -> bool {
    let mut words = event.message.split(' ').skip_while(|word| *word != "Pod");
    let Some(named) = words.nth(1).filter(|_| event.message.contains("(blocking since ")) else {
        return false;
    };
    let named = named.trim_end_matches([':', ',', '.']).split_once('/');
    let mut held = progress.pods.iter().filter(|pod| pod.step() != v1::PodStep::Terminating);
    !held.any(|pod| pod.pod.as_ref().is_some_and(|pod| named == Some((&pod.namespace, &pod.name))))
}

/// The drains of `nodes` as they are.
pub(crate) async fn present(
    cluster: &Cluster,
    snapshot: &DrainSnapshot,
    nodes: &[Node],
    flags: &DrainFlags,
) -> Result<Vec<NodeReport>, Error> {
    let mut plan = sluice_plan::plan_termination(&flags.request(snapshot, Timestamp::now(), false))?;
    let mut reports = Vec::new();
    for node in nodes {
        let mut report = NodeReport::brief(node);
        let is_this = |progress: &v1::NodeProgress| {
            progress.node.as_ref().is_some_and(|it| it.uid == node.metadata.uid)
        };
        report.progress = plan.nodes.iter().position(is_this).map(|index| plan.nodes.swap_remove(index));
        report.standing = Standing::checked_against(node, report.progress.as_ref());
        let start =
            report.progress.as_ref().and_then(|progress| time::from_message(progress.start_time.as_ref()?));
        if let Some(start) = start {
            report.events = cluster.events(node).await?;
            // An Event's time has no fraction of a second, so only whole seconds can be compared.
            report
                .events
                .retain(|event| event.last_timestamp.is_some_and(|at| at.as_second() >= start.as_second()));
        }
        reports.push(report);
    }
    Ok(reports)
}

/// What draining `nodes` would do. The request is made only in this process's copy of them.
pub(crate) fn forecast(
    mut snapshot: DrainSnapshot,
    nodes: &[Node],
    flags: &DrainFlags,
) -> Result<v1::Forecast, Error> {
    for mut node in nodes.iter().cloned() {
        node.metadata.annotations.kept.insert(names::DRAIN.into(), "true".into());
        snapshot.objects.insert(node);
    }
    let plan = sluice_plan::plan_termination(&flags.request(&snapshot, Timestamp::now(), true))?;
    Ok(plan.forecast.unwrap_or_default())
}
