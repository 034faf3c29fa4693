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
    // As the disruption controller counts: a pod that has taken its room is gone, though it may look healthy for a while.
    let counts = |pod: &Object| pod.is_healthy() && !lists(budget.as_ref(), pod);
    let desired = match budget.spec()["maxUnavailable"].as_i64() {
        Some(unavailable) => view.wanted() - unavailable,
        None => budget.spec()["minAvailable"].number(),
    };
    view.other_pods().filter(|pod| counts(pod)).count() as i64 >= desired
        || (view.wanted() == 0 && view.pod().is_some_and(|pod| is_released(&pod)))
        || view.is_retired()
}

/// Room is read from a budget's status. So this is the cluster as the disruption controller had last counted it
/// when the room was taken, with all that evictions and Sluice's leaders had done by then. What they did later was
/// judged with this pod gone.
fn counted<'a>(case: &Case<'a>, budget: &Object) -> View<'a> {
    let earlier = case.store.history(budget).rev().filter(|entry| entry.position < case.entry.position);
    let earlier: Vec<_> = earlier.collect();
    let (reserved, before) =
        earlier.split_at(earlier.iter().take_while(|it| lists(&it.object, case.pod)).count());
    let taken = reserved.last().map_or(case.entry.position, |entry| entry.position);
    let position = before.iter().find(|it| it.actor == Actor::Kubernetes).map_or(0, |entry| entry.position);
    let asked_the_budget = |entry: &&Entry| {
        matches!(entry.actor, Actor::Leader(_) | Actor::Admission)
            && moves_traffic(entry)
            && case.waived.get(&entry.position).is_none_or(|it| !it.contains(&Waiver::Deadline))
    };
    let is_status = |entry: &&Entry| entry.object.uid == budget.uid && entry.actor != Actor::User;
    let later = case.store.log[position..taken].iter();
    View::at(case.store, case.pod, position).with(later.filter(|it| asked_the_budget(it) || is_status(it)))
}

fn lists(budget: &Object, pod: &Object) -> bool {
    !budget.status()["disruptedPods"][&pod.name].is_null()
}
