//! No request is lost: a Service keeps its floor, and a pod stops only after its slices have let it go.

use jiff::SignedDuration;

use super::{
    case::{Case, can_serve},
    view::{View, is_in_service},
    waivers::{Causes, Rule, WITHDRAW_DELAY},
};
use crate::simulation::{
    cluster::{Json, Kind, Object},
    scenario::Violation,
};

pub(super) fn judge(case: &Case, causes: &Causes) -> Result<(), Violation> {
    let pod = case.pod;
    if pod.is_deleting || case.store.of_app(Kind::Service, pod).next().is_none() {
        return Ok(());
    }
    let read = case.read();
    if !case.keeps("floor", &read, keeps_floor) {
        causes.excuse(Rule::Floor, format!("the floor broke at {pod}"))?;
    }
    if case.stops() && !case.keeps("withdrawal", &read, |view| is_withdrawn(case, view)) {
        let how = if is_in_service(pod) { "in service" } else { "before its withdraw delay was over" };
        causes.excuse(Rule::Withdrawal, format!("{pod} was stopped {how}"))?;
    }
    Ok(())
}

/// A withdrawn pod counts too, since it could be put back. An owner that wants no pods has no floor.
fn keeps_floor(view: &View) -> bool {
    view.other_pods().any(|pod| is_in_service(&pod))
        || view.pod().is_none_or(|pod| !can_serve(view.store, &pod))
        || view.wanted() == 0
}

fn is_withdrawn(case: &Case, view: &View) -> bool {
    let grace = case.entry.object.metadata()["deletionGracePeriodSeconds"].number();
    SignedDuration::from_secs(case.pod.stop_delay().min(grace)) >= WITHDRAW_DELAY
        || (view.pod().is_none_or(|pod| !is_in_service(&pod)) && !was_lately_published(case, view))
}

/// Whether a slice listed the pod as ready within the withdraw delay.
fn was_lately_published(case: &Case, view: &View) -> bool {
    let shows = |slice: &Object| {
        let mut endpoints = slice.json["endpoints"].items().iter();
        endpoints.any(|it| it["targetRef"]["uid"] == case.pod.uid && it["conditions"]["ready"] == true)
    };
    let changes = case.store.since(Kind::Slice, 0).rev();
    let recent = changes.take_while(|entry| case.entry.time < entry.time + WITHDRAW_DELAY);
    // The write that listed it is to blame, and not the one that ended that.
    let mut replaced = recent.filter_map(|entry| entry.before.as_deref());
    view.all(Kind::Slice).iter().any(|slice| shows(slice)) || replaced.any(|it| shows(it) && view.shows(it))
}
