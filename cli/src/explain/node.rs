use jiff::Timestamp;

use crate::{
    Error,
    cluster::{Cluster, Standing},
    flags::DrainFlags,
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
    let snapshot = cluster.drain_snapshot(&nodes).await?;
    let reports = report::present(cluster, &snapshot, &nodes, flags).await?;
    let all_idle = reports.iter().all(|report| report.standing == Standing::NotDraining);
    let forecast = all_idle.then(|| report::forecast(snapshot, &nodes, flags)).transpose()?;
    if let Some(format) = common.output {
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
