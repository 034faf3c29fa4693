//! What draining some nodes would do: the planner's forecast, and then whether each replacement has a `place`.

mod place;
mod placed;

use std::collections::BTreeSet;

use futures::{StreamExt, stream};
use jiff::Timestamp;
use sluice_names::{self as names, Selector};
use sluice_objects::Node;
use sluice_plan::shared::{is_asked_to_drain, is_closed};
use sluice_proto::planner::v1::{self, PodStep, Severity};

use crate::{
    Error,
    cluster::{Cluster, DrainRequest, Standing},
    flags::DrainFlags,
    output,
};

pub(crate) use place::NO_ROOM;
const EVICTIONS_AT_ONCE: usize = 8;

pub(crate) struct Outlook {
    pub(crate) forecast: v1::Forecast,
    /// Whether some ready node would still take new pods.
    pub(crate) leaves_an_open_node: bool,
}

/// The request for the drains is made only in this process's copy of the nodes.
pub(crate) async fn make(
    cluster: &Cluster,
    nodes: &[Node],
    asked: &DrainRequest,
    flags: &DrainFlags,
) -> Result<Outlook, Error> {
    let mut inputs = cluster.drain_inputs(nodes).await?;
    for node in nodes {
        let mut copy = node.clone();
        let annotations = &mut copy.metadata.annotations.kept;
        if Standing::of(node) == Standing::Cancelling {
            annotations.remove(names::DRAIN_STATE);
        }
        for (key, value) in asked.annotations(node) {
            annotations.remove(key);
            annotations.extend(value.map(|value| (key.into(), value)));
        }
        inputs.objects.insert(copy);
    }
    let request = flags.request(&inputs, Timestamp::now(), true);
    let mut forecast = sluice_plan::plan_termination(&request)?.forecast.unwrap_or_default();

    let is_open = |node: &&v1::Node| {
        node.ready && !is_closed(node) && !node.lifecycle.as_deref().is_some_and(is_asked_to_drain)
    };
    let open: BTreeSet<_> = request.nodes.iter().filter(is_open).map(|node| node.name.as_str()).collect();
    match place::check(cluster, &open, &mut forecast).await {
        Err(error @ Error::Api { code: Some(403), .. }) => {
            output::complain("warning", &format!("room for the replacements is not checked: {error}"));
        }
        outcome => outcome?,
    }
    keep_only(nodes, &request, &mut forecast);
    Ok(Outlook { forecast, leaves_an_open_node: !open.is_empty() })
}

/// Other drains spend from the same floors, budgets and room, but their pods are not what was asked about.
fn keep_only(nodes: &[Node], request: &v1::PlanTerminationRequest, forecast: &mut v1::Forecast) {
    let chosen: BTreeSet<_> = nodes.iter().map(|node| &node.metadata.name).collect();
    forecast.steps.retain(|step| chosen.contains(&step.node_name));
    let uids: BTreeSet<_> = forecast.steps.iter().filter_map(|step| Some(&step.pod.as_ref()?.uid)).collect();
    forecast.pods_without_controller.retain(|pod| uids.contains(&pod.uid));
    forecast.pods_with_empty_dir.retain(|pod| uids.contains(&pod.uid));
    let pods: Vec<_> = request.pods.iter().filter(|pod| uids.contains(&pod.uid)).collect();
    forecast.services_losing_all_endpoints.retain(|lost| {
        let service = request.services.iter().find(|service| service.uid == lost.uid);
        let selector = service.and_then(|service| Selector::of_service(service)?.ok());
        selector.is_some_and(|it| {
            pods.iter().any(|pod| pod.namespace == lost.namespace && it.matches(&pod.labels))
        })
    });
}

/// Adds the refusals that only the API server knows of, such as a webhook's, from a dry run of each eviction.
pub(crate) async fn ask_the_server(cluster: &Cluster, forecast: &mut v1::Forecast) {
    let may_go =
        |step: &&mut v1::ForecastStep| matches!(step.step(), PodStep::Withdrawing | PodStep::Evicting);
    let ask = async |step: &mut v1::ForecastStep| {
        let Some(pod) = &step.pod else { return };
        if let Err(Error::Api { code, cause, .. }) = cluster.try_eviction(pod).await {
            step.blockers.push(v1::Blocker {
                reason: "EvictionFailed".into(),
                severity: Severity::Warning.into(),
                pod: step.pod.clone(),
                waiting_helps: code.is_none_or(|code| code == 429 || code >= 500),
                message: format!("The API server refuses a dry run of the eviction: {cause}"),
                ..Default::default()
            });
            step.set_step(PodStep::Blocked);
        }
    };
    stream::iter(forecast.steps.iter_mut().filter(may_go)).for_each_concurrent(EVICTIONS_AT_ONCE, ask).await;
}
