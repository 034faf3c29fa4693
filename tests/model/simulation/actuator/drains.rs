//! The calls and the watches that only drains use.

use sluice_actuator::{
    cluster::PlannerError,
    index::{Event, RelatedEvent as To, Sink},
    state::State,
    termination::Settings,
};
use sluice_objects as objects;
use sluice_proto::planner::v1::{self, termination_write::Action};

use super::{link::Link, planner::deliver, watch::watch};
use crate::simulation::{
    bug::Bug,
    cluster::{Actor, Kind},
    decision::{Decision, Waiver, Watched},
    journal,
};

pub(super) fn enable(state: State, policy: v1::TerminationPolicy) -> State {
    state.with_drains(Settings { policy, ..Default::default() })
}

pub(super) async fn watch_related(link: &Link, sink: Sink<'_>) {
    let sink = |event| sink(Event::Related(event));
    tokio::join!(
        biased;
        watch::<objects::Namespace, _>(link, Kind::Namespace, |it| sink(To::Namespace(it))),
        watch::<objects::PodDisruptionBudget, _>(link, Kind::Budget, |it| sink(To::Budget(it))),
        watch::<objects::Deployment, _>(link, Kind::Deployment, |it| sink(To::Deployment(it))),
        watch::<objects::ReplicaSet, _>(link, Kind::ReplicaSet, |it| sink(To::ReplicaSet(it))),
        watch::<objects::StatefulSet, _>(link, Kind::StatefulSet, |it| sink(To::StatefulSet(it))),
        watch::<objects::NetworkPolicy, _>(link, Kind::NetworkPolicy, |it| sink(To::NetworkPolicy(it))),
        watch::<objects::PersistentVolumeClaim, _>(link, Kind::Claim, |it| sink(To::VolumeClaim(it))),
        watch::<objects::VolumeAttachment, _>(link, Kind::Attachment, |it| sink(To::VolumeAttachment(it))),
    );
}

pub(super) async fn plan_drains(
    link: &Link,
    mut request: v1::PlanDrainsRequest,
) -> Result<v1::DrainPlan, PlannerError> {
    if link.world.has(Bug::DaemonsForgotten) {
        request.pods.retain(|pod| !pod.name.starts_with("agent-"));
    }
    if link.world.has(Bug::LocalPolicyIgnored) {
        request.services.clear();
    }
    let watched = link.notes().watched;
    let mut plan = deliver(link, sluice_plan::plan_drains(&request)).await?;
    receive(link, &mut plan.writes, watched, |_| Vec::new());
    Ok(plan)
}

pub(super) async fn plan_departures(
    link: &Link,
    mut request: v1::PlanDeparturesRequest,
) -> Result<v1::DeparturePlan, PlannerError> {
    mislead_about_services(link, &mut request.services);
    if link.world.has(Bug::BudgetsIgnored) {
        request.budgets.clear();
    }
    if link.world.has(Bug::LateWritesIgnored) {
        request.histories.iter_mut().for_each(|history| history.unanswered_time = None);
    }
    let watched = link.notes().watched;
    let mut plan = deliver(link, sluice_plan::plan_departures(&request)).await?;
    let waivers = |target: &v1::ObjectRef| {
        let departures =
            plan.departures.iter().filter(|it| it.pod.as_ref().is_some_and(|pod| pod.uid == target.uid));
        let planted = link.world.has(Bug::PlanWaivesFreely).then_some(Waiver::LastEndpoint);
        departures.flat_map(v1::Departure::waivers).chain(planted).collect()
    };
    receive(link, &mut plan.writes, watched, waivers);
    if link.world.has(Bug::ReservationsSkipped) {
        plan.follow_ups.retain(|write| !matches!(write.action, Some(Action::Reserve(_))));
    }
    receive(link, &mut plan.follow_ups, watched, waivers);
    Ok(plan)
}

fn mislead_about_services(link: &Link, services: &mut [v1::Service]) {
    let lies = [
        (Bug::FloorsIgnored, "sluice.dev/min-ready-endpoints", "0"),
        (Bug::DelayIgnored, "sluice.dev/withdraw-delay", "0s"),
        (Bug::QuietUnbounded, "sluice.dev/quiet-timeout", "24h"),
        (Bug::PlanWaivesFreely, "sluice.dev/withdraw-delay", "0s"),
    ];
    for (_, key, value) in lies.into_iter().filter(|(bug, ..)| link.world.has(*bug)) {
        services.iter_mut().for_each(|service| drop(service.annotations.insert(key.into(), value.into())));
    }
}

/// Notes the decision behind each write. `watched` is as of the snapshot.
fn receive(
    link: &Link,
    writes: &mut Vec<v1::TerminationWrite>,
    watched: Watched,
    waivers: impl Fn(&v1::ObjectRef) -> Vec<Waiver>,
) {
    if link.world.has(Bug::ReturnsForgotten) {
        writes.retain(|write| !is_return(write));
    }
    for (write, target) in writes.iter().filter_map(|write| Some((write, write.target.as_ref()?))) {
        let waivers = waivers(target);
        journal::say(|| {
            format!("actuator {} plans {} for {} {waivers:?}", link.number, write.reason, target.name)
        });
        let decision = Decision { watched, waivers, ..link.decide(Actor::Leader(link.number)) };
        link.notes().decisions.insert((target.namespace.clone(), target.name.clone()), decision);
    }
}

fn is_return(write: &v1::TerminationWrite) -> bool {
    write.target.as_ref().is_some_and(|target| target.kind == "Pod")
        && matches!(&write.action, Some(Action::Patch(patch)) if !patch.remove_annotations.is_empty())
}
