use jiff::Timestamp;

use crate::{
    Error,
    cluster::{Cluster, DrainRequest, Standing},
    flags::DrainFlags,
    forecast,
    kubectl::Common,
    output::{self, Text, Tone},
    report::{self, NodeReport, Report},
    view::{self, progress::Detail},
};

pub(super) async fn run(
    cluster: &Cluster,
    names: &[String],
    flags: &DrainFlags,
    common: &Common,
) -> Result<(), Error> {
    let nodes = cluster.choose_nodes(names, common).await?;
    let mut reports = report::present(cluster, &nodes, flags).await?;
    let is_left_to_others =
        |it: &NodeReport| matches!(it.standing, Standing::NotDraining | Standing::DrainingByOthers);
    let leaving: Vec<_> = reports.iter().flat_map(|it| &it.departures).map(|it| it.pod.clone()).collect();
    let mut forecast = None;
    if reports.iter().all(is_left_to_others) {
        let mut rest = forecast::make(cluster, &nodes, &DrainRequest::default(), flags).await?.forecast;
        rest.steps.retain(|it| !leaving.contains(&it.pod));
        forecast = Some(rest);
    } else if flags.any_given() && reports.iter().all(|it| it.is_published) {
        output::complain(
            "warning",
            "the drain is shown as the actuator runs it, so the settings given here are not used",
        );
    }
    if let Some(format) = common.output {
        report::complete(cluster, &nodes, &mut reports).await?;
        return format.print(&Report { nodes: reports, forecast });
    }

    let mut text = Text::default();
    for report in &reports {
        text.gap();
        view::progress::render(&mut text, report, Timestamp::now(), Detail::Everything);
    }
    if let Some(forecast) = &forecast {
        text.gap();
        text.line(
            Tone::Plain,
            if leaving.is_empty() {
                "A drain would go like this."
            } else {
                "A drain of the other pods would go like this."
            },
        );
        view::forecast::render(&mut text, forecast);
    }
    text.print()
}
