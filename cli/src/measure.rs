//! `kubectl sluice measure`: has the actuator withdraw one pod of a Service, watch it go quiet, and put it back.

use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;
use sluice_names as names;
use sluice_objects::delays::Measurement;
use sluice_plan::shared::{floor, is_marked, is_ready_endpoint};
use sluice_proto::planner::v1::{self, Activity};
use tokio::time::{Instant, sleep};

use crate::{
    Error,
    cluster::Cluster,
    kubectl::{Common, service_name},
    output::{self, Text, Tone},
};

const POLL: Duration = Duration::from_millis(500);
/// The request lapses by itself before this.
const PATIENCE: Duration = Duration::from_secs(11 * 60);
const PICKUP: Duration = Duration::from_secs(30);
/// For the result to be stored, and for the other actuators to read it.
const SPREAD: Duration = Duration::from_secs(7);

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The Service. It must have its usual traffic
    #[arg(value_name = "service/NAME")]
    service: String,
}

/// What `-o json` prints.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Report {
    pod: String,
    quiet_after_seconds: u64,
    /// The longest of the recent measurements.
    delay_seconds: u64,
}

pub(crate) async fn run(args: &Args, common: &Common) -> Result<(), Error> {
    let name = service_name(&args.service)
        .ok_or_else(|| Error::Usage("name a Service, as in service/web".into()))?;
    let cluster = Cluster::connect(common).await?;
    let refuse = |why: &str| Err(Error::NotMeasured(why.into()));
    match cluster.status().await?.map(|it| it.settings) {
        Some(it) if !it.gauge => {
            return refuse("the actuator has no gauge. Set gauge.enabled in its Helm values");
        }
        Some(it) if it.drains.observe => {
            return refuse("Sluice only observes, so it takes no pod out of service");
        }
        _ => {}
    }
    let objects = cluster.service_objects(cluster.namespace(common), name).await?;
    let service = objects.services.into_values().map(v1::Service::from).next().unwrap_or_default();
    let pods = objects.pods.into_values().map(v1::Pod::from);
    let serving: Vec<_> = pods.filter(|it| is_ready_endpoint(&service, it) && !is_marked(it)).collect();
    let Some(pod) = serving.first().filter(|_| serving.len() > floor(&service).max(1) as usize) else {
        return refuse("the Service cannot spare a pod. Add a replica for a while");
    };

    let before = cluster.delays().await?.services.remove(&service.uid).map(|it| it.last);
    cluster.request_measurement(pod, Some(Timestamp::now())).await?;
    output::complain(
        "note",
        &format!("taking pod {} out of service until its traffic has stopped", pod.name),
    );
    let followed = tokio::select! {
        followed = follow(&cluster, pod) => followed,
        _ = tokio::signal::ctrl_c() => Err(Error::NotMeasured("interrupted. The pod is being put back".into())),
    };
    if followed.is_err() {
        let _ = cluster.request_measurement(pod, None).await;
    }
    followed?;

    let delays = cluster.delays().await?;
    let last = delays.services.get(&service.uid).map(|it| &it.last);
    let quiet_after_seconds = match last.filter(|it| Some(*it) != before.as_ref() && it.pod == pod.name) {
        Some(Measurement { activity: Activity::Quiet, busy_seconds, .. }) => *busy_seconds,
        Some(Measurement { activity: Activity::Busy, busy_seconds, .. }) => {
            return refuse(&format!(
                "the pod still got traffic after {busy_seconds}s. Raise the Service's {}",
                names::QUIET_TIMEOUT
            ));
        }
        Some(_) => return refuse("the gauge cannot read the pod. The actuator's log says why"),
        None => {
            return refuse(
                "the pod could not be withdrawn. Its node needs a gauge, its budget needs room, and its routes must heed \
                 a hold by admission",
            );
        }
    };
    let delay_seconds = delays.delay(&service.uid, Timestamp::now()).unwrap_or_default().as_secs();
    match common.output {
        Some(format) => format.print(&Report { pod: pod.name.clone(), quiet_after_seconds, delay_seconds }),
        None => {
            let mut text = Text::of(
                Tone::Good,
                format!(
                    "pod/{} went quiet {quiet_after_seconds}s after its withdrawal, and serves again.",
                    pod.name
                ),
            );
            text.line(
                Tone::Plain,
                match delay_seconds {
                    0 => "It had no traffic to wait for. Measure again under load.".into(),
                    seconds => format!("service/{name}: the measured delay is {seconds}s. Pods that start from now on sleep at least that long."),
                },
            );
            text.print()
        }
    }
}

/// Returns once the actuator has taken the request off the pod, and has put that back.
async fn follow(cluster: &Cluster, pod: &v1::Pod) -> Result<(), Error> {
    let (start, mut ended) = (Instant::now(), None);
    loop {
        sleep(POLL).await;
        let pod = cluster.refresh_pod(pod).await?.filter(|it| it.deletion_time.is_none());
        let pod = pod.ok_or_else(|| Error::NotMeasured("the pod has left".into()))?;
        let is_asked = pod.annotations.contains_key(names::MEASURE);
        if !is_asked && SPREAD <= ended.get_or_insert_with(Instant::now).elapsed() && !is_marked(&pod) {
            return Ok(());
        }
        let is_waiting = is_asked && !pod.annotations.contains_key(names::WITHDRAWN);
        if start.elapsed() > if is_waiting { PICKUP } else { PATIENCE } {
            return Err(Error::NotMeasured(
                "no actuator has answered in time. Is sluice-actuator running?".into(),
            ));
        }
    }
}
