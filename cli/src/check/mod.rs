//! `kubectl sluice check`: which workloads would lose requests, on what, and the remedy. It only reads.
//!
//! 1. `settings` works out what the actuator does, and `space` sorts the objects by namespace.
//! 2. `workload` finds the workloads there. `groups` sorts each one's pods by what selects them, and `census` adds
//!    those up for each Service, budget and quota.
//! 3. `rehearsal` takes one pod of each group through the gates of a real departure.
//! 4. `rules` judges each workload by that, with `endpoints`, `stop` and `probe`, and `budgets` each budget. They
//!    speak in the words of `finding` and `remedy`.
//! 5. `text` shows the result.

mod budgets;
mod census;
mod endpoints;
mod finding;
mod groups;
mod probe;
mod rehearsal;
mod remedy;
mod rules;
mod settings;
mod space;
mod stop;
mod text;
mod workload;

use std::path::PathBuf;

use jiff::Timestamp;
use sluice_files::Manifests;
use sluice_names as names;
use sluice_objects::ValidatingWebhookConfiguration;
use sluice_plan::shared::Sources;

use self::{
    census::Census,
    finding::{Outcome, Report, Skipped},
    settings::{Admission, Settings},
    space::{Cover, Space},
    workload::Workload,
};
use crate::{Error, cluster::Cluster, files, kubectl::Common, output};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  kubectl sluice check -A
  helm template shop ./chart | kubectl sluice check -f - --admission --fail-on=loses")]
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
    /// Exit with 5 if a finding that is not accepted has this verdict or a worse one
    #[arg(long, value_name = "VERDICT")]
    fail_on: Option<FailOn>,
    #[command(flatten)]
    settings: settings::Args,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum FailOn {
    MayLose,
    Loses,
}

pub(crate) async fn run(args: &Args, common: &Common) -> Result<(), Error> {
    let (manifests, settings) = match args.files.is_empty() {
        true => from_cluster(args, common).await?,
        false => from_files(args, common)?,
    };
    let report = judge(&manifests, &settings, args, common);
    match common.output {
        Some(format) => format.print(&report)?,
        None => text::render(&report).print()?,
    }
    let least = match args.fail_on {
        None => return Ok(()),
        Some(FailOn::MayLose) => Outcome::MayLose,
        Some(FailOn::Loses) => Outcome::Loses,
    };
    match report.workloads.iter().filter(|it| it.worst_unaccepted() >= least).count() {
        0 => Ok(()),
        failed => Err(Error::AtRisk(output::count(failed, "workload"))),
    }
}

fn judge(manifests: &Manifests, settings: &Settings, args: &Args, common: &Common) -> Report {
    let is_wanted =
        |name: &str| args.all_namespaces || common.namespace.as_deref().is_none_or(|it| it == name);
    let sources = manifests.route_sources();
    // A bag holds no object twice.
    let sources = Sources::read(&sources).unwrap_or_default();
    let mut report = Report {
        admission: settings.admission.is_some(),
        observing: settings.observes,
        fault: settings.fault.clone(),
        ..Report::default()
    };
    for space in Space::all(manifests, settings).filter(|it| is_wanted(it.name)) {
        let skip = |name, why| Skipped { namespace: space.name.into(), name, why };
        // On a managed cluster its workloads are the provider's, and no user can mend them.
        if args.all_namespaces
            && args.files.is_empty()
            && space.name == names::KUBE_SYSTEM
            && space.cover != Cover::On
        {
            report.skipped.push(skip(format!("namespace/{}", space.name), "-n kube-system checks it"));
            continue;
        }
        let workloads = workload::find(&space, &sources);
        let census = Census::of(&space, &workloads);
        let is_chosen = |it: &&Workload| {
            !it.is_sluices_own()
                && common.selector.as_ref().is_none_or(|selector| selector.matches(&it.pod.labels))
        };
        for workload in workloads.iter().filter(is_chosen).filter(|it| !it.services.is_empty()) {
            match workload.services.iter().all(|it| it.is_for_metrics()) {
                true => report.skipped.push(skip(workload.title(), "only metrics are read from it")),
                false => report.workloads.push(rules::judge(&space, &census, workload)),
            }
        }
        let why = "another webhook reviews them, so Sluice cannot put one off to protect its pod. Cordon the node first";
        let evictions = format!("evictions from open nodes in {}", space.name);
        report.skipped.extend(space.has_other_eviction_webhook().then(|| skip(evictions, why)));
        report.budgets.extend(budgets::tight(&space, &census, workloads.iter().filter(is_chosen)));
        // In a cluster, such a Service has no pod that could lose a request.
        let unserved = space.services.iter().filter(|it| census.serving(it) == 0 && !args.files.is_empty());
        let why = "no workload here gives its pods the labels that it selects";
        report.skipped.extend(unserved.map(|it| skip(format!("service/{}", it.message.name), why)));
    }
    for (namespace, name) in manifests.other_workloads.iter().filter(|it| is_wanted(&it.0)).cloned() {
        report.skipped.push(Skipped {
            namespace,
            name,
            why: "its kind is judged only by its running pods, in a cluster",
        });
    }
    report
}

async fn from_cluster(args: &Args, common: &Common) -> Result<(Manifests, Settings), Error> {
    let cluster = Cluster::connect(common).await?;
    let namespace = if args.all_namespaces { "" } else { cluster.namespace(common) };
    let mut manifests = cluster.manifests(namespace).await?;
    match cluster.add_webhooks(&mut manifests).await {
        Err(Error::Api { code: Some(403), .. }) => {
            if !args.settings.says_whether_admission_is_on() {
                let message = "you may not read webhook configurations, so admission is taken to be off; \
                               pass --admission if it is on";
                output::complain("warning", message);
            }
        }
        other => other?,
    }
    let found = own_webhooks(&manifests).and_then(|it| it.namespace_selectors()).map(Admission::Registered);
    let (status, now) = (cluster.status().await?, Timestamp::now());
    let has_gauge = status.as_ref().is_some_and(|it| it.settings.gauge);
    let mut settings = args.settings.applied_to(found, status, now);
    if has_gauge {
        match tokio::try_join!(cluster.delays(), cluster.history()) {
            Ok((delays, history)) => settings.add_evidence(&delays, history, now),
            Err(error) => {
                output::complain("warning", &format!("what the gauges have seen is left out: {error}"))
            }
        }
    }
    Ok((manifests, settings))
}

fn from_files(args: &Args, common: &Common) -> Result<(Manifests, Settings), Error> {
    let manifests: Manifests =
        files::read(&args.files, args.recursive, common.namespace.as_deref().unwrap_or("default"))?;
    if manifests.is_empty() {
        return Err(Error::NotFound(
            "the input holds no Kubernetes object. Did the command that made it fail?".into(),
        ));
    }
    // Sluice's manifests ship the configuration empty, for the actuator to fill in.
    let found = own_webhooks(&manifests)
        .map(|it| it.namespace_selectors().map_or(Admission::Assumed, Admission::Registered));
    Ok((manifests, args.settings.applied_to(found, None, Timestamp::now())))
}

fn own_webhooks(manifests: &Manifests) -> Option<&ValidatingWebhookConfiguration> {
    manifests.webhook_configurations.get(&(String::new(), names::WEBHOOKS.into()))
}
