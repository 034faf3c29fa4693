//! Says what a drain will cost before it starts, and gives a person the time to stop it.

use std::time::Duration;

use console::Term;
use jiff::Timestamp;
use sluice_objects::Node;
use sluice_proto::planner::v1;

use super::args::Args;
use crate::{
    Error,
    cluster::Cluster,
    forecast::{self, NO_ROOM, Outlook},
    output::{self, count},
    view::words,
};

const COUNTDOWN_SECONDS: u32 = 10;

pub(super) async fn before_the_start(cluster: &Cluster, nodes: &[Node], args: &Args) -> Result<(), Error> {
    let request = args.request();
    let mut warnings = match forecast::make(cluster, nodes, &request, &args.flags).await {
        Ok(outlook) => risks(&outlook),
        // The forecast takes more rights than the drain does.
        Err(error) => vec![(format!("what the drain will cost is not known: {error}"), true)],
    };
    let annotated =
        |node: &Node| node.metadata.annotations.kept.get(sluice_names::DEADLINE)?.trim().parse().ok();
    for node in
        nodes.iter().filter(|it| request.deadline.or(annotated(it)).is_some_and(|it| it <= Timestamp::now()))
    {
        let effect = "so its pods will be deleted with a grace of 1 s, whatever their budgets say";
        warnings.push((format!("the deadline of node/{} has passed, {effect}", node.metadata.name), false));
    }
    warnings.iter().for_each(|(warning, _)| output::complain("warning", warning));
    match warnings.iter().all(|(_, is_accepted)| *is_accepted) || args.yes || !Term::stderr().is_term() {
        true => Ok(()),
        false => count_down().await,
    }
}

/// Each with whether a flag has accepted it. Without their flags, the first two have been refused by now.
fn risks(Outlook { forecast, leaves_an_open_node }: &Outlook) -> Vec<(String, bool)> {
    let has_no_room =
        |step: &&v1::ForecastStep| step.blockers.iter().any(|blocker| blocker.reason == NO_ROOM);
    let without_room: Vec<_> =
        forecast.steps.iter().filter(has_no_room).filter_map(|step| step.pod.clone()).collect();
    let lists = [
        ("nothing will recreate", "pod", &forecast.pods_without_controller, true),
        ("emptyDir data will be lost in", "pod", &forecast.pods_with_empty_dir, true),
        (
            "no ready endpoint will be left for a time in",
            "Service",
            &forecast.services_losing_all_endpoints,
            false,
        ),
        ("no node has room for the replacements of", "pod", &without_room, false),
    ];
    let line = |(what, kind, objects, is_accepted): (_, _, &Vec<v1::ObjectRef>, _)| {
        let names = words::some_of(objects.iter().map(|it| words::name(Some(it))).collect());
        (format!("{what} {}: {names}", count(objects.len(), kind)), is_accepted)
    };
    let mut risks: Vec<_> =
        lists.into_iter().filter(|(.., objects, _)| !objects.is_empty()).map(line).collect();
    if !leaves_an_open_node {
        risks.push((
            "every node will be drained or cordoned, so no pod will have anywhere to go".into(),
            false,
        ));
    }
    risks
}

async fn count_down() -> Result<(), Error> {
    let terminal = Term::stderr();
    let count = async {
        for left in (1..=COUNTDOWN_SECONDS).rev() {
            let _ = terminal.write_str(&format!(
                "\rStarting in {left:>2} s. Ctrl-C stops it, and --yes skips this wait."
            ));
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    };
    let outcome = tokio::select! {
        biased;
        Ok(()) = tokio::signal::ctrl_c() => Err(Error::Aborted),
        () = count => Ok(()),
    };
    let _ = terminal.write_line("");
    outcome
}
