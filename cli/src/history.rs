//! `kubectl sluice history`: how the pods of Services have stopped lately.

use std::collections::BTreeSet;

use jiff::Timestamp;
use sluice_objects::history::{History, Outcome, Record};
use sluice_plan::shared::explain_waiver;
use sluice_proto::planner::v1::Waiver;

use crate::{
    Error,
    cluster::Cluster,
    kubectl::Common,
    output::{Text, Tone},
    view::words,
};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// List the pods of every namespace
    #[arg(short = 'A', long)]
    all_namespaces: bool,
}

pub(crate) async fn run(args: &Args, common: &Common) -> Result<(), Error> {
    if common.selector.is_some() {
        return Err(Error::Usage("the history keeps no labels, so it takes no -l".into()));
    }
    let cluster = Cluster::connect(common).await?;
    let mut history = cluster.history().await?;
    let only = (!args.all_namespaces).then(|| cluster.namespace(common));
    history.records.retain(|it| only.is_none_or(|only| it.namespace == only));
    match common.output {
        Some(format) => format.print(&history),
        None => render(&history, only, Timestamp::now()).print(),
    }
}

fn render(history: &History, namespace: Option<&str>, now: Timestamp) -> Text {
    let mut text = Text::default();
    let heading = ["AGE", "NAMESPACE", "POD", "CAUSE", "OUTCOME", "REASON", "DETAIL"].map(String::from);
    let row = |it: &Record| {
        let tone =
            if matches!(it.outcome, Outcome::Unprotected | Outcome::Cut) { Tone::Bad } else { Tone::Plain };
        let (age, outcome) = (words::span(it.time, now), it.outcome.to_string());
        let detail = it.evidence.map_or(it.detail.clone(), |seen| format!("{}; {seen}", it.detail));
        (tone, [&age, &it.namespace, &it.pod, &it.cause, &outcome, &it.reason, &detail].map(String::clone))
    };
    match (history.records.is_empty(), namespace) {
        (false, _) => text.table(heading, history.records.iter().map(row).collect()),
        (true, None) => text.line(Tone::Plain, "No pod of a Service has stopped lately."),
        (true, Some(name)) => text.line(
            Tone::Plain,
            format!("No pod of a Service has stopped lately in {name}. -A lists every namespace."),
        ),
    }
    let reasons: BTreeSet<_> = history.records.iter().map(|it| &it.reason).collect();
    let waivers = (1..).map_while(|it| Waiver::try_from(it).ok());
    for (number, waiver) in waivers.filter(|it| reasons.contains(&format!("{it:?}"))).enumerate() {
        if number == 0 {
            text.gap();
        }
        text.line(Tone::Caution, format!("{waiver:?}: {}.", explain_waiver(waiver)));
    }
    let cutting: BTreeSet<_> = history
        .records
        .iter()
        .filter(|it| it.outcome == Outcome::Cut)
        .map(|it| (&it.namespace, Some(&it.workload).filter(|it| !it.is_empty()).unwrap_or(&it.pod)))
        .collect();
    for (namespace, workload) in cutting {
        text.line(
            Tone::Caution,
            format!(
                "{workload} in {namespace} exits with requests under way. Have it finish them on SIGTERM."
            ),
        );
    }
    if !history.totals.is_empty() {
        let total = |outcome| format!("{} {outcome}", history.totals.get(&outcome).unwrap_or(&0));
        let cut = history.totals.contains_key(&Outcome::Cut).then_some(Outcome::Cut);
        let outcomes = [Outcome::Protected, Outcome::Unprotected, Outcome::Returned].into_iter().chain(cut);
        let totals = Vec::from_iter(outcomes.map(total)).join(", ");
        text.gap();
        text.line(
            Tone::Plain,
            format!("In the whole cluster, in the last {}: {totals}.", words::span(history.since, now)),
        );
    }
    text
}
