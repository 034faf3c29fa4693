//! No budget is overdrawn, by an eviction or by making a pod unready.

use jiff::SignedDuration;

use crate::simulation::{
    cluster::{Actor, Entry, Kind, Object, Store, Verb},
    controllers::{desired_healthy, replicas},
    scenario::{Landed, Violation, require},
};

/// How long ago room may have been reserved: what has changed since then is not its taker's fault.
const RESERVATION: SignedDuration = SignedDuration::from_secs(120);

pub(crate) fn judge(store: &Store, write: &Landed) -> Result<(), Violation> {
    let Some(pod) = write.before.as_ref().filter(|it| it.kind == Kind::Pod && it.is_healthy()) else {
        return Ok(());
    };
    let takes_it =
        matches!(write.request.verb, Verb::Evict | Verb::PatchStatus) && !write.request.is_dry_run();
    let Some(budget) = store.of_app(Kind::Budget, pod).next().filter(|_| takes_it) else { return Ok(()) };
    let healthy = store.of_app(Kind::Pod, pod).filter(|pod| pod.is_healthy()).count() as i64;
    let mut recent = store.log.iter().rev().take_while(|entry| store.now() < entry.time + RESERVATION);
    let is_excused = recent.any(|entry| entry.object.is_of_app(pod) && goes_past_budgets(store, entry));
    require(healthy >= desired_healthy(store, budget) || is_excused || is_surplus(store, pod), || {
        format!("{budget} was overdrawn by {}", write.request)
    })
}

/// A change of the workload or the budget, a failed probe, or a delete.
fn goes_past_budgets(store: &Store, Entry { actor, before, object, removed, .. }: &Entry) -> bool {
    let Some(before) = before else { return false };
    let is_lost = before.is_healthy() && (*removed || object.is_deleting);
    match actor {
        Actor::User => true,
        Actor::Kubernetes => is_lost || before.spec() != object.spec(),
        Actor::Sluice => is_lost && super::nodes::deadlines(store, &object.node).next().is_some(),
        Actor::Drainer => false,
    }
}

/// Whether the pod is one more than its Deployment wants. Such a pod goes as in a scale-down, which asks no budget.
fn is_surplus(store: &Store, pod: &Object) -> bool {
    let others =
        store.of_app(Kind::Pod, pod).filter(|it| it.uid != pod.uid && it.is_healthy()).count() as i64;
    let mut versions = store.of_app(Kind::Deployment, pod).flat_map(|deployment| store.history(deployment));
    pod.owner_kind() == "Deployment" && versions.any(|entry| others >= replicas(&entry.object))
}
