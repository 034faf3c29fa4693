//! `kubectl sluice status`: every drain, and every departure that someone's eviction has begun.

use jiff::Timestamp;
use serde::Serialize;
use sluice_objects::status::Settings;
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
    nodes: Vec<NodeReport>,
    departures: Vec<v1::Departure>,
}

pub(crate) async fn run(common: &Common) -> Result<(), Error> {
    let cluster = Cluster::connect(common).await?;
    let mut nodes = cluster.nodes().await?;
    nodes.retain(|node| {
        Standing::of(node) != Standing::NotDraining
            && common.selector.as_ref().is_none_or(|it| it.matches(&node.metadata.labels))
    });
    let (settings, departures) =
        cluster.status().await?.map(|status| (status.settings, status.departures)).unzip();
    if settings.is_none() {
        let causes = "Sluice is not running, you may not read it, or --sluice-namespace must say where it is";
        output::complain(
            "warning",
            &format!("no published status is found, so only drains are listed: {causes}"),
        );
    }
    let mut departures = departures.unwrap_or_default();
    departures.retain(|it| {
        common.namespace.as_ref().is_none_or(|wanted| it.pod.iter().any(|pod| pod.namespace == *wanted))
    });
    let nodes = report::present(&cluster, &nodes, &DrainFlags::default()).await?;
    let report = Report { settings, nodes, departures };
    match common.output {
        Some(format) => format.print(&report),
        None => render(&report, Timestamp::now()).print(),
    }
}

fn render(report: &Report, now: Timestamp) -> Text {
    if report.nodes.is_empty() && report.departures.is_empty() {
        return Text::of(Tone::Plain, "No node is draining, and no pod is leaving.");
    }
    let mut text = Text::default();
    report.nodes.iter().for_each(|node| progress::render(&mut text, node, now, Detail::Brief));
    if !report.departures.is_empty() {
        text.line(Tone::Heading, "Pods that are leaving outside a drain of Sluice's:");
        report.departures.iter().for_each(|departure| progress::departure(&mut text, departure, now));
    }
    text
}
