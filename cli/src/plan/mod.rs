//! `kubectl sluice plan`: reads files, builds a snapshot of each Service, and of any drains, plans
//! them, and shows the changes.

mod payload;
mod planner;

use std::path::PathBuf;

use jiff::Timestamp;
use serde::Serialize;
use sluice_files::{Objects, add_service_plan, termination_response};
use sluice_objects::Service;
use sluice_proto::planner::v1;

use crate::{
    Error,
    cluster::{DrainInputs, Standing},
    files,
    flags::{DrainFlags, SliceFlags},
    kubectl::Common,
    output::{self, count},
    view,
};

#[derive(clap::Args)]
#[command(after_help = "Example:
  kubectl get services,pods,endpointslices,nodes -A -o yaml > dump.yaml
  kubectl sluice plan -f dump.yaml")]
pub(crate) struct Args {
    /// Plan only these Services
    #[arg(value_name = "SERVICE")]
    names: Vec<String>,
    /// A JSON or YAML file, a folder of them, or - for standard input. A later object replaces an earlier one
    #[arg(short = 'f', long = "filename", value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    /// Read the folders inside a folder too
    #[arg(short = 'R', long)]
    recursive: bool,
    /// Say why each pod is or is not an endpoint
    #[arg(long)]
    explain: bool,
    /// Also write the PlanSlices requests for ghz: JSON for --data-file, or for --binary-file if FILE ends in .bin
    #[arg(long, value_name = "FILE")]
    ghz_payload: Option<PathBuf>,
    /// The present, in RFC 3339, for the drains in the input [default: the clock]
    #[arg(long, value_name = "TIME")]
    now: Option<Timestamp>,
    #[command(flatten)]
    slices: SliceFlags,
    #[command(flatten)]
    drains: DrainFlags,
    #[command(flatten)]
    planner: planner::Flags,
}

/// What `-o json` prints: the JSON service's responses.
#[derive(Default, Serialize)]
struct Plans {
    #[serde(flatten)]
    slices: v1::JsonServicePlanSlicesResponse,
    #[serde(skip_serializing_if = "Option::is_none")]
    termination: Option<v1::JsonServicePlanTerminationResponse>,
}

pub(crate) async fn run(args: &Args, common: &Common) -> Result<(), Error> {
    let namespace = common.namespace.as_deref().unwrap_or("default");
    let input =
        DrainInputs { objects: files::read(&args.files, args.recursive, namespace)?, ..Default::default() };
    let has_drain = input.objects.nodes.values().any(|node| Standing::of(node) != Standing::NotDraining);
    // This comes before the choice of Services, since a drain must respect all of them.
    let drains =
        has_drain.then(|| args.drains.request(&input, args.now.unwrap_or_else(Timestamp::now), false));
    let mut objects = input.objects;
    if !(has_drain && objects.services.is_empty()) {
        choose_services(&mut objects, &args.names, common)?;
    }
    let requests = args.slices.requests(&objects, None, args.explain);
    if let Some(path) = &args.ghz_payload {
        payload::write(path, &requests)?;
    }

    let mut planner = args.planner.connect().await?;
    let mut response = Plans::default();
    for request in &requests {
        add_service_plan(&mut response.slices, request, planner.plan_slices(request).await?);
    }
    if let Some(request) = drains {
        response.termination = Some(termination_response(&objects, planner.plan_termination(request).await?));
    }

    if let Some(format) = common.output {
        response.slices.warnings.extend(objects.slice_warnings());
        format.print(&response)?;
    } else {
        objects.slice_warnings().iter().for_each(|warning| output::complain("warning", warning));
        let mut text = view::diff::render(&requests, &response.slices.services);
        if let Some(plan) = response.termination.as_ref().and_then(|it| it.plan.as_ref()) {
            view::writes::render(&mut text, plan);
        }
        text.print()?;
    }
    check_all_planned(&objects, &response.slices.services)
}

fn check_all_planned(objects: &Objects, services: &[v1::ServicePlan]) -> Result<(), Error> {
    let failed = services.iter().filter(|service| !service.error.is_empty());
    for v1::ServicePlan { namespace, name, error, .. } in failed.clone() {
        let file = objects.file_of::<Service>(namespace, name).unwrap_or_default();
        output::complain("error", &format!("{file}: Service {namespace}/{name}: {error}"));
    }
    match failed.count() {
        0 => Ok(()),
        failed => Err(Error::Unplanned(count(failed, "Service"))),
    }
}

/// Keeps the Services that the names, `-n` and `-l` ask for.
fn choose_services(objects: &mut Objects, names: &[String], common: &Common) -> Result<(), Error> {
    if objects.services.is_empty() {
        let ignored: Vec<_> =
            objects.ignored.iter().map(|(kind, number)| format!("{number} {kind}")).collect();
        let passed_over = if ignored.is_empty() {
            String::new()
        } else {
            format!(" (passed over: {})", ignored.join(", "))
        };
        return Err(Error::NotFound(format!("the input has no Service{passed_over}")));
    }
    let names: Vec<_> = names.iter().map(|name| crate::kubectl::service_name(name).unwrap_or(name)).collect();
    objects.services.retain(|(namespace, name), service| {
        (names.is_empty() || names.contains(&name.as_str()))
            && common.namespace.as_ref().is_none_or(|wanted| wanted == namespace)
            && common.selector.as_ref().is_none_or(|selector| selector.matches(&service.metadata.labels))
    });
    let is_missing = |name: &&&str| !objects.services.keys().any(|(_, found)| found == *name);
    match names.iter().find(is_missing) {
        Some(name) => Err(Error::NotFound(format!("no Service named {name:?} in the input matches"))),
        None if objects.services.is_empty() => Err(Error::NotFound("no Service in the input matches".into())),
        None => Ok(()),
    }
}
