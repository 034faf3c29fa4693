//! No budget is overdrawn, by an eviction or by making a pod unready.

use super::{
    case::{Case, moves_traffic},
    view::{View, is_released},
    waivers::{Causes, Rule},
};
use crate::simulation::{
    cluster::{Actor, Entry, Json, Kind, Object},
    decision::Waiver,
    scenario::Violation,
};

pub(super) fn judge(case: &Case, causes: &Causes) -> Result<(), Violation> {
    let takes_it = case.pod.is_healthy() && !case.entry.object.is_healthy();
    let Some(budget) = case.store.of_app(Kind::Budget, case.pod).next().filter(|_| takes_it) else {
        return Ok(());
    };
    if case.keeps("budget", &counted(case, budget), has_room) {
        return Ok(());
    }
    causes.excuse(Rule::Budget, format!("{budget} was overdrawn by the loss of {}", case.pod))
}

/// Whether the budget can do without the pod. A released pod whose Deployment or ReplicaSet wants none goes as in a
/// scale-down, which asks no budget.
fn has_room(view: &View) -> bool {
    let Some(budget) = view.of_app(Kind::Budget).next() else { return true };
    let desired = match budget.spec()["maxUnavailable"].as_i64() {
        Some(unavailable) => view.wanted() - unavailable,
        None => budget.spec()["minAvailable"].number(),
    };
    view.other_pods().filter(|pod| pod.is_healthy()).count() as i64 >= desired
        || (view.wanted() == 0 && view.pod().is_some_and(|pod| is_released(&pod)))
        || view.is_retired()
}

/// Room is read from a budget's status. So this is the cluster as the disruption controller had last counted it
/// when the room was taken, with all that evictions and Sluice's leaders have done since.
fn counted<'a>(case: &Case<'a>, budget: &Object) -> View<'a> {
    let earlier = case.store.history(budget).rev().filter(|entry| entry.position < case.entry.position);
    let is_reserved = |entry: &Entry| !entry.object.status()["disruptedPods"][&case.pod.name].is_null();
    let count = earlier.skip_while(|entry| is_reserved(entry)).find(|entry| entry.actor == Actor::Kubernetes);
    let position = count.map_or(0, |entry| entry.position);
    let asked_the_budget = |entry: &&Entry| {
        matches!(entry.actor, Actor::Leader(_) | Actor::Admission)
            && moves_traffic(entry)
            && case.waived.get(&entry.position).is_none_or(|it| !it.contains(&Waiver::Deadline))
    };
    let later = case.store.log[position..case.entry.position].iter();
    View::at(case.store, case.pod, position).with(later.filter(asked_the_budget))
}
