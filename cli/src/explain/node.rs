use jiff::Timestamp;

use crate::{
    Error,
    cluster::{Cluster, DrainRequest, Standing},
    flags::DrainFlags,
    forecast,
    kubectl::Common,
    output::{Text, Tone},
    report::{self, Report},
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
    let forecast = match reports.iter().all(|report| report.standing == Standing::NotDraining) {
        true => Some(forecast::make(cluster, &nodes, &DrainRequest::default(), flags).await?.forecast),
        false => None,
    };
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
        text.line(Tone::Plain, "A drain would go like this.");
        view::forecast::render(&mut text, forecast);
    }
    text.print()
}
