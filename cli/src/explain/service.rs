use sluice_files::add_service_plan;
use sluice_names as names;
use sluice_objects::{Object, Pod};
use sluice_proto::planner::v1;

use crate::{
    Error,
    cluster::Cluster,
    flags::SliceFlags,
    kubectl::Common,
    output::{self, Text, Tone, count},
    view::diff,
};

/// How many pods that the selector passes over are listed. A namespace may have thousands.
const UNSELECTED: usize = 10;

pub(super) async fn run(
    cluster: &Cluster,
    name: &str,
    flags: &SliceFlags,
    common: &Common,
) -> Result<(), Error> {
    let objects = cluster.service_objects(cluster.namespace(common), name).await?;
    if objects.nodes.is_empty() && !objects.pods.is_empty() {
        output::complain("warning", "no Node could be listed, so zones and hints are unknown");
    }
    let mut response = v1::JsonServicePlanSlicesResponse::default();
    let mut text = Text::default();
    let settings = cluster.status().await?.map(|status| status.settings);
    let has_gauge = settings.as_ref().is_some_and(|it| it.gauge);
    let own = settings.map(|it| it.slices);
    for request in flags.requests(&objects, own, true) {
        let plan = sluice_plan::plan_slices(&request)?;
        render(&mut text, &request, &plan);
        add_service_plan(&mut response, &request, Ok(plan));
    }
    if let Some(service) = objects.services.values().next().filter(|_| has_gauge)
        && let Ok(delays) = cluster.delays().await
    {
        match delays.delay(&service.metadata.uid, jiff::Timestamp::now()) {
            Some(delay) => text.line(Tone::Plain, format!("Its measured delay is {}s.", delay.as_secs())),
            None => text.line(
                Tone::Plain,
                format!("Its delay is not known. kubectl sluice measure service/{name} measures it."),
            ),
        }
    }
    match common.output {
        Some(format) => format.print(&response),
        None => text.print(),
    }
}

fn render(text: &mut Text, request: &v1::PlanSlicesRequest, plan: &v1::SlicePlan) {
    let Some(service) = &request.service else { return };
    let labels: Vec<_> = service.selector.iter().map(|(key, value)| format!("{key}={value}")).collect();
    let selects = match service.annotations.get(names::SELECTOR) {
        _ if !labels.is_empty() => format!("selects {}", labels.join(",")),
        Some(selector) => format!("selects {selector}"),
        None => "has no selector".into(),
    };
    text.line(Tone::Heading, format!("Service {}/{} {selects}", service.namespace, service.name));

    let is_about_pod = |note: &&v1::Note| note.object.as_ref().is_some_and(|object| object.kind == Pod::KIND);
    let (pods, others): (Vec<_>, Vec<_>) = plan.notes.iter().partition(is_about_pod);
    let (unselected, selected): (Vec<_>, Vec<_>) =
        pods.into_iter().partition(|note| note.reason == "NotSelected");
    let shown = selected.iter().chain(unselected.iter().take(UNSELECTED));
    let name = |note: &v1::Note| note.object.as_ref().map(|pod| pod.name.clone()).unwrap_or_default();
    let width = shown.clone().map(|note| name(note).len()).max().unwrap_or(0);
    for note in shown {
        let tone = match note.reason.as_str() {
            "Ready" => Tone::Good,
            "NotSelected" => Tone::Quiet,
            _ => Tone::Caution,
        };
        text.line(tone, format!("  {:<width$}  {}", name(note), note.message));
    }
    if let Some(rest) = unselected.len().checked_sub(UNSELECTED).filter(|rest| *rest > 0) {
        text.line(Tone::Quiet, format!("  and {} that the selector does not match", count(rest, "more pod")));
    }
    if selected.is_empty() && others.is_empty() {
        text.line(Tone::Caution, "  No pod in the namespace matches the selector.");
    }
    text.notes(others);

    text.gap();
    if plan.writes.is_empty() {
        text.line(Tone::Plain, "Its slices need no change.");
    } else {
        text.line(Tone::Plain, "Its slices do not show this yet. Sluice would write:");
        plan.writes.iter().for_each(|write| diff::render_write(text, write, &request.slices));
    }
}
