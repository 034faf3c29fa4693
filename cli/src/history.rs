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
    let mut history = cluster.history().await?.unwrap_or_default();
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
        let tone = if it.outcome == Outcome::Unprotected { Tone::Bad } else { Tone::Plain };
        let (age, outcome) = (words::span(it.time, now), it.outcome.to_string());
        (tone, [&age, &it.namespace, &it.pod, &it.cause, &outcome, &it.reason, &it.detail].map(String::clone))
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
    if !history.totals.is_empty() {
        let total = |outcome| format!("{} {outcome}", history.totals.get(&outcome).unwrap_or(&0));
        let totals = [Outcome::Protected, Outcome::Unprotected, Outcome::Returned].map(total).join(", ");
        text.gap();
        text.line(
            Tone::Plain,
            format!("In the whole cluster, in the last {}: {totals}.", words::span(history.since, now)),
        );
    }
    text
}
