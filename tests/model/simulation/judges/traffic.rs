//! No request is lost: a Service keeps its floor, and a pod stops only after its slices have let it go.

use jiff::{SignedDuration, Timestamp};
use sluice_names::{HELD_UNREADY, REQUESTERS};

use super::{nodes::deadlines, slices::is_in_service};
use crate::simulation::{
    cluster::{Actor, Entry, Json, Kind, Object, Store, Verb},
    controllers::replicas,
    scenario::{Landed, Violation, require},
};

const WITHDRAW_DELAY: SignedDuration = SignedDuration::from_secs(5);
/// Sluice puts off no other caller for longer.
const LONGEST_REFUSAL: SignedDuration = SignedDuration::from_mins(10);
/// For how long a write may land late, and a watch lag on top of that.
const LONGEST_DOUBT: SignedDuration = SignedDuration::from_secs(120);

/// `patience` is the actuator's `--replacement-timeout`.
pub(crate) fn judge(store: &Store, write: &Landed, patience: SignedDuration) -> Result<(), Violation> {
    let Some(before) = write.before.as_ref().filter(|before| before.kind == Kind::Pod) else { return Ok(()) };
    require(write.request.delete_options()["gracePeriodSeconds"] != 0, || format!("grace 0 for {before}"))?;
    if write.request.verb == Verb::Delete {
        let has_deadline = deadlines(store, &before.node).next().is_some();
        // A released pod that can neither be evicted nor go back is deleted, after the same withdrawal.
        if has_deadline || before.owner_kind() != "Deployment" {
            return require(has_deadline, || format!("{before} was deleted with no deadline"));
        }
    }
    let has_service = store.of_app(Kind::Service, before).next().is_some();
    let could_know = !store.log[write.planned_at..].iter().any(|entry| is_loss(store, entry, before));
    if !has_service || !could_know || has_just_turned_ready(store, write, before) || write.two_leaders {
        return Ok(());
    }

    let serves = store.of_app(Kind::Pod, before).any(|pod| is_in_service(pod));
    let keeps_floor = serves || !is_in_service(before) || may_give_up_floor(store, before, patience);
    require(keeps_floor, || format!("the floor broke at {before}"))?;
    let stops_it = matches!(write.request.verb, Verb::Evict | Verb::Delete) && !write.request.is_dry_run();
    if stops_it && !before.is_deleting && !cannot_be_withdrawn(store, before, patience) {
        require(!is_in_service(before), || format!("{before} was evicted in service"))?;
        let is_early =
            last_shown_ready(store, before).is_some_and(|time| store.now() < time + WITHDRAW_DELAY);
        let may_give_up =
            has_waited(store, before, patience) && last_shown_ready(store, before) == Some(store.now());
        require(!is_early || may_give_up, || {
            format!("{before} was evicted before its withdraw delay was over")
        })?;
    }
    Ok(())
}

/// An eviction names no version, so it lands even if a lone pod has turned ready since it was planned. Under
/// upstream's slices such a pod has no rung, so a late watch is enough.
fn has_just_turned_ready(store: &Store, write: &Landed, pod: &Object) -> bool {
    let by_itself = |entry: &Entry| entry.actor == Actor::Kubernetes && turns_ready(entry);
    let mut since_plan = store.log[write.planned_at..].iter().filter(|entry| entry.object.uid == pod.uid);
    let mut recent = store.history(pod).filter(|entry| store.now() < entry.time + LONGEST_DOUBT);
    let is_upstreams = store.get(Kind::Slice, &pod.namespace, &pod.app).is_some();
    (since_plan.any(by_itself) || (is_upstreams && recent.any(by_itself))) && was_alone(store, pod)
}

fn turns_ready(entry: &Entry) -> bool {
    entry.object.is_ready && entry.before.as_ref().is_some_and(|it| !it.is_ready)
}

/// A Service's last endpoints are not withdrawn once all have waited their time. Under upstream's slices a pod is
/// withdrawn by being held unready. That is skipped where a budget would then refuse the eviction, and it ends when
/// the webhook fails.
fn cannot_be_withdrawn(store: &Store, pod: &Object, patience: SignedDuration) -> bool {
    let is_upstreams = store.get(Kind::Slice, &pod.namespace, &pod.app).is_some();
    let mut budgets = store.of_app(Kind::Budget, pod).flat_map(|budget| store.history(budget));
    let mut since_hold = store.history(pod).skip_while(|entry| entry.object.label(HELD_UNREADY).is_none());
    let mut in_service = store.of_app(Kind::Pod, pod).filter(|it| is_in_service(it));
    let must_go =
        |it: &Object| has_waited(store, it, patience) || deadlines(store, &it.node).next().is_some();
    (was_alone(store, pod) && (is_upstreams || may_give_up_floor(store, pod, patience)))
        || (has_waited(store, pod, patience) && in_service.all(|it| must_go(it)))
        || (is_upstreams
            && (budgets.any(|entry| entry.object.status()["desiredHealthy"] == 0)
                || since_hold.any(turns_ready)))
}

/// Whether no other pod of the application was in service, at some time that a late watch may still show.
fn was_alone(store: &Store, pod: &Object) -> bool {
    let is_other = |it: &Object| it.kind == Kind::Pod && it.is_of_app(pod) && it.uid != pod.uid;
    let mut others = store.all(Kind::Pod).iter().filter(|it| is_other(it) && is_in_service(it)).count();
    let recent = store.log.iter().rev().take_while(|entry| store.now() < entry.time + LONGEST_DOUBT);
    for Entry { object, before, removed, .. } in recent.filter(|entry| is_other(&entry.object)) {
        if others == 0 {
            break;
        }
        others += usize::from(before.as_ref().is_some_and(|it| is_in_service(it)));
        others -= usize::from(!removed && is_in_service(object));
    }
    others == 0
}

/// Whether another pod of the application left service by somebody else's doing, or for a deadline.
fn is_loss(store: &Store, entry: &Entry, pod: &Object) -> bool {
    let Entry { object, before, actor, removed, .. } = entry;
    object.kind == Kind::Pod
        && object.is_of_app(pod)
        && before.as_ref().is_some_and(|before| is_in_service(before))
        && (*removed || !is_in_service(object))
        && (*actor != Actor::Sluice
            || (object.is_deleting && deadlines(store, &object.node).next().is_some()))
}

/// The floor ends with the replacement timeout, and when the owner wants no pods, as a late watch may still say.
fn may_give_up_floor(store: &Store, pod: &Object, patience: SignedDuration) -> bool {
    let mut versions = store.of_app(Kind::Deployment, pod).flat_map(|deployment| store.history(deployment));
    has_waited(store, pod, patience) || versions.any(|entry| replicas(&entry.object) == 0)
}

/// Whether the replacement timeout is over. Sluice waits no longer for a floor, or for slices that it cannot write.
fn has_waited(store: &Store, pod: &Object, patience: SignedDuration) -> bool {
    let was_evicted = store.history(pod).any(|entry| entry.object.annotation(REQUESTERS).is_some());
    let patience = if was_evicted { patience.min(LONGEST_REFUSAL) } else { patience };
    let first_marked = store.history(pod).find(|entry| entry.actor == Actor::Sluice);
    // The wait began with the plan, a little before its mark landed.
    let began = |entry: &Entry| entry.time - SignedDuration::from_secs(61);
    first_marked.is_some_and(|entry| began(entry) + patience <= store.now() && entry.time < store.now())
}

/// The last moment at which a slice listed the pod as ready.
fn last_shown_ready(store: &Store, pod: &Object) -> Option<Timestamp> {
    let shows = |slice: &Object| {
        let mut endpoints = slice.json["endpoints"].items().iter();
        slice.kind == Kind::Slice
            && endpoints.any(|it| it["targetRef"]["uid"] == pod.uid && it["conditions"]["ready"] == true)
    };
    if store.all(Kind::Slice).iter().any(|slice| shows(slice)) {
        return Some(store.now());
    }
    let ends_it = |entry: &&Entry| entry.before.as_ref().is_some_and(|before| shows(before));
    store
        .log
        .iter()
        .rev()
        .filter(|entry| entry.object.kind == Kind::Slice)
        .find(ends_it)
        .map(|entry| entry.time)
}
