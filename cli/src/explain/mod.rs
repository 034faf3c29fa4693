//! `kubectl sluice explain`: what blocks a node's drain, or why a Service has the endpoints that it has.

mod node;
mod service;

use crate::{
    Error,
    cluster::Cluster,
    flags::{DrainFlags, SliceFlags},
    kubectl::{Common, need_nodes, service_name},
};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Nodes, or one Service. Nodes can also be chosen with -l
    #[arg(value_name = "NODE | service/NAME")]
    objects: Vec<String>,
    #[command(flatten)]
    drains: DrainFlags,
    #[command(flatten)]
    slices: SliceFlags,
}

pub(crate) async fn run(args: &Args, common: &Common) -> Result<(), Error> {
    need_nodes(&args.objects, common)?;
    let service = args.objects.iter().find_map(|argument| service_name(argument));
    if service.is_some() && args.objects.len() > 1 {
        return Err(Error::Usage("explain takes nodes, or one Service".into()));
    }
    let cluster = Cluster::connect(common).await?;
    match service {
        Some(name) => service::run(&cluster, name, &args.slices, common).await,
        None => node::run(&cluster, &args.objects, &args.drains, common).await,
    }
}
