//! `kubectl sluice status`: every drain, and every departure that someone's eviction has begun.

use jiff::Timestamp;
use serde::Serialize;
use sluice_objects::{Node, status::Settings};
use sluice_proto::planner::v1;

use crate::{
    Error,
    cluster::{Cluster, Standing},
    flags::DrainFlags,
    kubectl::Common,
    output::{self, Text, Tone},
    report::{self, NodeReport},
    view::progress::{self, Detail},
};

/// What `-o json` prints.
#[derive(Serialize)]
struct Report {
    #[serde(skip_serializing_if = "Option::is_none")]
    settings: Option<Settings>,
    /// Why admission protects no pod.
    #[serde(skip_serializing_if = "Option::is_none")]
    fault: Option<String>,
    nodes: Vec<NodeReport>,
    departures: Vec<v1::Departure>,
}

pub(crate) async fn run(common: &Common) -> Result<(), Error> {
    let cluster = Cluster::connect(common).await?;
    let mut nodes = cluster.nodes().await?;
    let status = cluster.status().await?;
    let has_departure = |node: &Node| {
        status.iter().flat_map(|it| &it.departures).any(|it| it.node_name == node.metadata.name)
    };
    nodes.retain(|node| {
        (Standing::of(node) != Standing::NotDraining || has_departure(node))
            && common.selector.as_ref().is_none_or(|it| it.matches(&node.metadata.labels))
    });
    let fault = status.as_ref().and_then(|it| it.fault(Timestamp::now()));
    let (settings, departures) = status.map(|status| (status.settings, status.departures)).unzip();
    if settings.is_none() {
        let causes = "Sluice is not running, you may not read it, or --sluice-namespace must say where it is";
        output::complain(
            "warning",
            &format!("no published status is found, so only drains are listed: {causes}"),
        );
    }
    let is_wanted = |it: &v1::Departure| {
        common.namespace.as_ref().is_none_or(|wanted| it.pod.iter().any(|pod| pod.namespace == *wanted))
    };
    let departures = departures.into_iter().flatten().filter(is_wanted).collect();
    let mut nodes = report::present(&cluster, &nodes, &DrainFlags::default()).await?;
    nodes.retain(|it| it.standing != Standing::NotDraining);
    nodes.iter_mut().for_each(|it| it.departures.retain(is_wanted));
    let report = Report { settings, fault, nodes, departures };
    match common.output {
        Some(format) => format.print(&report),
        None => render(&report, Timestamp::now()).print(),
    }
}

fn render(report: &Report, now: Timestamp) -> Text {
    let mut text = Text::default();
    match (&report.fault, report.settings.as_ref().map(|it| &it.drains)) {
        (Some(fault), _) => text.line(Tone::Bad, format!("No pod is protected: {fault}.")),
        (None, Some(policy)) if policy.observe => {
            text.line(Tone::Plain, "Sluice only observes. kubectl sluice history -A lists what it has seen.")
        }
        (None, Some(v1::TerminationPolicy { admission_namespaces: Some(scope), .. })) => {
            text.line(Tone::Plain, format!("Sluice protects only the namespaces that match {scope}."))
        }
        _ => {}
    }
    if report.nodes.is_empty() && report.departures.is_empty() {
        text.line(Tone::Plain, "No node is draining, and no pod is leaving.");
    }
    report.nodes.iter().for_each(|node| progress::render(&mut text, node, now, Detail::Brief));
    let is_shown = |it: &&v1::Departure| report.nodes.iter().any(|node| node.departures.contains(it));
    for (number, departure) in report.departures.iter().filter(|it| !is_shown(it)).enumerate() {
        if number == 0 {
            text.line(Tone::Heading, "Pods that are leaving outside a drain:");
        }
        progress::departure(&mut text, departure, now, Detail::Brief);
    }
    text
}
