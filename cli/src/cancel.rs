//! `kubectl sluice cancel`: takes back the request for a drain, and waits for the actuator to undo it.

use std::time::Duration;

use jiff::Timestamp;
use sluice_names as names;
use sluice_objects::Node;
use sluice_runtime::duration;

use crate::{
    Error,
    cluster::{Cluster, Standing, is_terminating},
    kubectl::{Common, need_nodes},
    output::{Text, Tone},
    report::{self, NodeReport, Report},
    view::progress::{self, Detail},
};

const POLL: Duration = Duration::from_millis(500);

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The nodes. Or choose them with -l
    #[arg(value_name = "NODE")]
    nodes: Vec<String>,
    /// How long to wait for the actuator to undo the drain. Zero waits for ever
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = duration::parse)]
    timeout: Duration,
    /// Take back the request and return at once
    #[arg(long, conflicts_with = "timeout")]
    no_wait: bool,
}

pub(crate) async fn run(args: &Args, common: &Common) -> Result<(), Error> {
    need_nodes(&args.nodes, common)?;
    let cluster = Cluster::connect(common).await?;
    let chosen = cluster.choose_nodes(&args.nodes, common).await?;
    let (terminating, mut nodes): (Vec<_>, Vec<_>) = chosen.into_iter().partition(is_terminating);

    let before: Vec<_> = nodes.iter().map(Standing::of).collect();
    let published = cluster.status().await?.and_then(|status| report::published(&status, &nodes));
    for node in nodes.iter_mut().filter(|node| node.metadata.annotations.kept.contains_key(names::DRAIN)) {
        *node = cluster.cancel_drain(node).await?;
    }
    let mut reports: Vec<_> = nodes.iter().map(NodeReport::brief).collect();
    if !args.no_wait {
        tokio::select! {
            undone = wait_until_undone(&cluster, &nodes, &mut reports) => undone?,
            () = tokio::time::sleep(args.timeout), if !args.timeout.is_zero() => {}
        }
    }

    for (report, known) in reports.iter_mut().zip(published.into_iter().flatten()) {
        if known.standing == Standing::DrainingByOthers {
            *report = known;
        }
    }
    let of_others =
        reports.iter().find(|it| it.standing == Standing::DrainingByOthers).map(|it| it.name.clone());
    let pending = reports.iter().filter(|report| report.standing == Standing::Cancelling && !args.no_wait);
    let pending: Vec<_> = pending.map(|report| report.name.clone()).collect();
    match common.output {
        Some(format) => format.print(&Report { nodes: reports, forecast: None })?,
        None => render(&before, &reports).print()?,
    }
    match (terminating.first(), pending.is_empty()) {
        (Some(node), _) => Err(Error::Terminating(node.metadata.name.clone())),
        (None, false) => Err(Error::NotUndone(pending.join(" "))),
        (None, true) => of_others.map_or(Ok(()), |node| Err(Error::OthersDrain(node))),
    }
}

async fn wait_until_undone(
    cluster: &Cluster,
    nodes: &[Node],
    reports: &mut [NodeReport],
) -> Result<(), Error> {
    for (node, report) in nodes.iter().zip(reports) {
        while report.standing == Standing::Cancelling {
            tokio::time::sleep(POLL).await;
            report.standing = cluster.refresh(node).await?.as_ref().map_or(Standing::Gone, Standing::of);
        }
    }
    Ok(())
}

fn render(before: &[Standing], reports: &[NodeReport]) -> Text {
    let mut text = Text::default();
    for (before, report) in before.iter().zip(reports) {
        let outcome = match (before, report.standing) {
            (_, Standing::DrainingByOthers) => {
                progress::render(&mut text, report, Timestamp::now(), Detail::Brief);
                continue;
            }
            (Standing::NotDraining, _) if report.is_closed => {
                "had no drain of Sluice's. Somebody else has closed it; kubectl uncordon lifts a cordon"
            }
            (Standing::NotDraining, _) => "was not draining",
            (_, Standing::NotDraining) => "drain cancelled",
            (_, Standing::Cancelling) => "cancel requested",
            (_, Standing::Gone) => "deleted",
            (_, Standing::Requested | Standing::Queued | Standing::Draining | Standing::Drained) => {
                "someone asked for a drain again"
            }
        };
        text.line(Tone::Plain, format!("node/{}: {outcome}", report.name));
    }
    text
}
