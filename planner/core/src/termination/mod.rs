//! `PlanTermination`: every node's drain and then every namespace's departures, in one plan.

mod forecast;
mod merge;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use sluice_proto::planner::v1::{PlanTerminationRequest, TerminationPlan};

use self::merge::Merged;
use crate::{
    InvalidRequest, departure, drain,
    view::{
        lists::{group, grouped},
        wording::{reference, warning},
    },
};

/// Plans the next step of every drain and termination.
pub fn plan_termination(request: &PlanTerminationRequest) -> Result<TerminationPlan, InvalidRequest> {
    let nodes = drain::Snapshot::read(drain_lists(request))?;
    let cluster = departure::Cluster::read(departure_lists(request))?;
    let drains = drain::find(&nodes);
    let mut drain_plan = drain::advance(&nodes, &drains);
    let asks = std::mem::take(&mut drain_plan.asks);
    let asks = grouped(asks.iter().filter_map(|ask| Some((ask.pod.as_ref()?.namespace.as_str(), ask))));

    let mut names = cluster.namespaces_with_departures();
    names.extend(asks.keys());
    names.extend(drains.iter().flat_map(|drain| drain.pods()).map(|(_, pod)| pod.namespace()));
    let mut namespaces = BTreeMap::new();
    for name in names {
        match departure::Snapshot::of(&cluster, name) {
            Ok(snapshot) => drop(namespaces.insert(name, snapshot)),
            Err(error) => {
                cluster.check_cost()?;
                let message = format!("The pods of namespace {name} are left as they are: its {error}");
                drain_plan.notes.push(warning(
                    "NamespaceTooLarge",
                    reference("v1", "Namespace", "", name, ""),
                    message,
                ));
            }
        }
    }

    let (mut plan, mut free_holds) = (Merged::new(drain_plan), request.free_holds.unwrap_or(u32::MAX));
    for (name, snapshot) in &namespaces {
        plan.add(name, departure::plan(snapshot, group(&asks, name), &mut free_holds));
    }
    let wants_forecast = request.policy.as_ref().is_some_and(|policy| policy.forecast);
    Ok(TerminationPlan {
        forecast: wants_forecast.then(|| forecast::make(&drains, &namespaces)),
        ..plan.finish()
    })
}

fn drain_lists(request: &PlanTerminationRequest) -> drain::Lists<'_> {
    drain::Lists {
        now: request.now,
        policy: request.policy.as_ref(),
        nodes: &request.nodes,
        pods: &request.pods,
        volume_claims: &request.volume_claims,
        volume_attachments: &request.volume_attachments,
        node_claims: &request.node_claims,
        instances: &request.instances,
        other_draining_nodes: request.other_draining_nodes,
        services: &request.services,
        scheduled_pod_uids: &request.scheduled_pod_uids,
        deadline_set_times: &request.deadline_set_times,
        no_open_node: request.no_open_node,
    }
}

fn departure_lists(request: &PlanTerminationRequest) -> departure::Lists<'_> {
    departure::Lists {
        now: request.now,
        policy: request.policy.as_ref(),
        namespaces: &request.namespaces,
        pods: &request.pods,
        services: &request.services,
        published_service_uids: &request.published_service_uids,
        budgets: &request.budgets,
        workloads: &request.workloads,
        network_policies: &request.network_policies,
        volume_claims: &request.volume_claims,
        histories: &request.histories,
        nodes: &request.nodes,
        departed_nodes: &request.departed_nodes,
        route_sources: &request.route_sources,
        gauged: request.gauged.as_ref(),
    }
}
