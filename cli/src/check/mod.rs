//! `kubectl sluice check`: which workloads would lose requests, on what, and the remedy. It only reads.
//!
//! 1. `space` sorts the objects by namespace, and works out whether admission looks after each.
//! 2. `workload` finds the workloads there, with the Services and budgets that select them.
//! 3. `rules` and `stop` judge each workload, and `budgets` each budget, in the words of `finding`.
//! 4. `text` shows the result.

mod budgets;
mod finding;
mod rules;
mod space;
mod stop;
mod text;
mod workload;

use std::{path::PathBuf, time::Duration};

use clap::ArgAction;
use serde::Serialize;
use sluice_files::Manifests;
use sluice_objects::status;
use sluice_plan::shared::Sources;
use sluice_runtime::duration;

use self::{
    space::{Admission, Settings, Space},
    workload::Workload,
};
use crate::{Error, cluster::Cluster, files, kubectl::Common, output};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  kubectl sluice check -A
  helm template shop ./chart | kubectl sluice check -f -")]
pub(crate) struct Args {
    /// Check every namespace
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    /// Check a JSON or YAML file, a folder of them, or - for standard input, in place of the cluster
    #[arg(short = 'f', long = "filename", value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Read the folders inside a folder too
    #[arg(short = 'R', long)]
    recursive: bool,
    /// Judge as if Sluice's admission were on, or off [default: as the cluster or the files have it]
    #[arg(long, value_name = "BOOL", action = ArgAction::Set, num_args = 0..=1)]
    #[arg(require_equals = true, default_missing_value = "true")]
    admission: Option<bool>,
    /// How long proxies take to follow, for a Service that does not say [default: the actuator's, or 5s]
    #[arg(long, value_name = "DURATION", value_parser = duration::parse)]
    withdraw_delay: Option<Duration>,
    /// Which new pods admission gives a preStop sleep [default: the actuator's, or all]
    #[arg(long, value_name = "MODE", value_parser = ["all", "labelled"])]
    stop_delay: Option<String>,
    /// Whether admission may hold a pod unready [default: the actuator's, or true]
    #[arg(long, value_name = "BOOL", action = ArgAction::Set, num_args = 0..=1)]
    #[arg(require_equals = true, default_missing_value = "true")]
    hold_unready: Option<bool>,
}

const USUAL_WITHDRAW_DELAY: Duration = Duration::from_secs(5);

/// What `-o json` prints.
#[derive(Serialize)]
struct Report {
    admission: bool,
    workloads: Vec<finding::Verdict>,
    budgets: Vec<finding::TightBudget>,
}

pub(crate) async fn run(args: &Args, common: &Common) -> Result<(), Error> {
    let only = common.namespace.as_deref().filter(|_| !args.all_namespaces);
    let (manifests, settings) = match args.files.is_empty() {
        true => from_cluster(args, common).await?,
        false => from_files(args, common)?,
    };
    let sources = manifests.route_sources();
    // A bag holds no object twice.
    let sources = Sources::read(&sources).unwrap_or_default();
    let mut report =
        Report { admission: settings.admission.is_some(), workloads: Vec::new(), budgets: Vec::new() };
    for space in Space::all(&manifests, &settings).filter(|it| only.is_none_or(|only| only == it.name)) {
        let workloads = workload::find(&space, &sources);
        let is_chosen =
            |it: &Workload| common.selector.as_ref().is_none_or(|selector| selector.matches(&it.pod.labels));
        let chosen = workloads.iter().filter(|it| !it.services.is_empty() && is_chosen(it));
        let excesses = budgets::excesses(&space, &workloads);
        report.workloads.extend(chosen.map(|workload| rules::judge(&space, workload, &excesses)));
        report.budgets.extend(budgets::tight(&space, workloads.iter().filter(|it| is_chosen(it)), &excesses));
    }
    match common.output {
        Some(format) => format.print(&report),
        None => text::render(report.admission, &report.workloads, &report.budgets).print(),
    }
}

async fn from_cluster(args: &Args, common: &Common) -> Result<(Manifests, Settings), Error> {
    let cluster = Cluster::connect(common).await?;
    let namespace = if args.all_namespaces { "" } else { cluster.namespace(common) };
    let manifests = cluster.manifests(namespace).await?;
    let found = match cluster.admission_configuration().await {
        Err(Error::Api { code: Some(403), .. }) => {
            if args.admission.is_none() {
                let message = "you may not read webhook configurations, so admission is taken to be off; \
                               pass --admission if it is on";
                output::complain("warning", message);
            }
            None
        }
        configuration => configuration?.and_then(|it| it.namespace_selectors()).map(Admission::Registered),
    };
    let published = cluster.status().await?.map(|status| status.settings);
    Ok((manifests, args.settings(found, published)))
}

fn from_files(args: &Args, common: &Common) -> Result<(Manifests, Settings), Error> {
    let manifests: Manifests =
        files::read(&args.files, args.recursive, common.namespace.as_deref().unwrap_or("default"))?;
    // Sluice's manifests ship the configuration empty, for the actuator to fill in.
    let found = (manifests.webhook_configurations.get(&(String::new(), sluice_names::WEBHOOKS.into())))
        .map(|it| it.namespace_selectors().map_or(Admission::Assumed, Admission::Registered));
    Ok((manifests, args.settings(found, None)))
}

impl Args {
    /// The flags win over what was found.
    fn settings(&self, found: Option<Admission>, published: Option<status::Settings>) -> Settings {
        let (policy, stop_delay) = published.map(|it| (it.drains, it.stop_delay)).unzip();
        let delay = policy.as_ref().and_then(|it| it.withdraw_delay?.try_into().ok());
        Settings {
            admission: match self.admission {
                Some(true) => found.or(Some(Admission::Assumed)),
                Some(false) => None,
                None => found,
            },
            withdraw_delay: self.withdraw_delay.or(delay).unwrap_or(USUAL_WITHDRAW_DELAY),
            stop_delay_for_all: self.stop_delay.clone().or(stop_delay).is_none_or(|mode| mode == "all"),
            holds: self.hold_unready.unwrap_or(policy.is_none_or(|it| !it.no_holds)),
        }
    }
}
