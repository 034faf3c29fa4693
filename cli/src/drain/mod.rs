//! `kubectl sluice drain`: asks for drains and follows them. The actuator does the work, so a drain goes
//! on if this program ends.

mod display;
mod follow;

use std::time::Duration;

use sluice_objects::Node;
use sluice_runtime::duration;

use crate::{
    Error,
    cluster::Cluster,
    flags::DrainFlags,
    kubectl::{Common, need_nodes},
    output::{Text, Tone},
    report::{self, NodeReport, Report},
    view,
};

#[derive(clap::Args)]
#[command(mut_group("drain_flags", |flags| flags.requires("dry_run")))]
pub(crate) struct Args {
    /// The nodes. Or choose them with -l
    #[arg(value_name = "NODE")]
    nodes: Vec<String>,
    /// Show what the drain would do, and write nothing. Needs no Sluice in the cluster
    #[arg(long)]
    dry_run: bool,
    /// Stop waiting after this long, such as 90s or 5m. The drain goes on. Zero waits for ever
    #[arg(long, value_name = "DURATION", default_value = "0", value_parser = duration::parse)]
    timeout: Duration,
    /// Ask for the drain and return at once
    #[arg(long, conflicts_with_all = ["timeout", "dry_run"])]
    no_wait: bool,
    #[command(flatten)]
    flags: DrainFlags,
}

pub(crate) async fn run(args: &Args, common: &Common) -> Result<(), Error> {
    need_nodes(&args.nodes, common)?;
    let cluster = Cluster::connect(common).await?;
    let mut nodes = cluster.choose_nodes(&args.nodes, common).await?;
    if args.dry_run {
        return dry_run(&cluster, &nodes, args, common).await;
    }
    for node in &mut nodes {
        *node = cluster.request_drain(node, true).await?;
        if common.output.is_none() {
            Text::of(Tone::Plain, format!("node/{}: drain requested", node.metadata.name)).print()?;
        }
    }
    let (nodes, outcome) = if args.no_wait {
        (nodes.iter().map(NodeReport::brief).collect(), Ok(()))
    } else {
        follow::run(&cluster, nodes, &args.flags, args.timeout, display::Display::new(common)).await
    };
    if let Some(format) = common.output {
        format.print(&Report { nodes, forecast: None })?;
    }
    outcome
}

async fn dry_run(cluster: &Cluster, nodes: &[Node], args: &Args, common: &Common) -> Result<(), Error> {
    let forecast = report::forecast(cluster.drain_snapshot(nodes).await?, nodes, &args.flags)?;
    if let Some(format) = common.output {
        let nodes = nodes.iter().map(NodeReport::brief).collect();
        return format.print(&Report { nodes, forecast: Some(forecast) });
    }
    let names: Vec<_> = nodes.iter().map(|node| format!("node/{}", node.metadata.name)).collect();
    let mut text = Text::of(Tone::Plain, format!("Dry run for {}. Nothing is changed.", names.join(", ")));
    view::forecast::render(&mut text, &forecast);
    text.print()
}
