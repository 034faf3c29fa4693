//! `kubectl sluice drain`: asks for drains and follows them. The actuator does the work, so a drain goes
//! on if this program ends.

mod args;
mod display;
mod follow;
mod refuse;
mod warn;

pub(crate) use args::Args;
use sluice_objects::Node;

use self::args::DryRun;
use crate::{
    Error,
    cluster::Cluster,
    forecast,
    kubectl::{Common, need_nodes},
    output::{self, Text, Tone},
    report::{NodeReport, Report},
    view,
};

pub(crate) async fn run(args: &Args, common: &Common) -> Result<(), Error> {
    need_nodes(&args.nodes, common)?;
    let strategy = args.dry_run.unwrap_or(DryRun::None);
    if (args.no_wait && strategy != DryRun::None) || (args.flags.any_given() && strategy == DryRun::None) {
        return Err(Error::Usage(
            "--no-wait is for a real drain, and the actuator's settings for a dry run".into(),
        ));
    }
    if args.kubectl.grace_period == 0 {
        let why = "a grace of 0 frees a pod's name while it may still run, and two copies of a database can corrupt it";
        output::complain("warning", &format!("--grace-period=0 is taken as 1: {why}"));
    }
    let cluster = Cluster::connect(common).await?;
    let nodes = cluster.choose_nodes(&args.nodes, common).await?;
    if strategy != DryRun::None {
        dry_run(&cluster, &nodes, args, common).await?;
        return refuse::check(&cluster, &nodes, args).await;
    }
    if cluster.status().await?.is_some_and(|it| it.settings.drains.observe) {
        return Err(Error::Observing);
    }
    refuse::check(&cluster, &nodes, args).await?;
    warn::before_the_start(&cluster, &nodes, args).await?;
    let (nodes, outcome) = follow::run(&cluster, nodes, args, display::Display::new(common)).await;
    if let Some(format) = common.output {
        format.print(&Report { nodes, forecast: None })?;
    }
    outcome
}

async fn dry_run(cluster: &Cluster, nodes: &[Node], args: &Args, common: &Common) -> Result<(), Error> {
    let request = args.request();
    let mut forecast = forecast::make(cluster, nodes, &request, &args.flags).await?.forecast;
    if args.dry_run == Some(DryRun::Server) {
        for node in nodes {
            cluster.request_drain(node, &request, true).await?;
        }
        if !request.options.disable_eviction {
            forecast::ask_the_server(cluster, &mut forecast).await;
        }
    }
    if let Some(format) = common.output {
        let nodes = nodes.iter().map(NodeReport::brief).collect();
        return format.print(&Report { nodes, forecast: Some(forecast) });
    }
    let names: Vec<_> = nodes.iter().map(|node| format!("node/{}", node.metadata.name)).collect();
    let mut text = Text::of(Tone::Plain, format!("Dry run for {}. Nothing is changed.", names.join(", ")));
    view::forecast::render(&mut text, &forecast);
    text.print()
}
