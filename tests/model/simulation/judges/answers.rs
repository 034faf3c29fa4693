//! Every answer is true: an eviction that was refused never happens, and one that was promised always does.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::{
    case::Case,
    view::{View, is_draining, is_released},
};
use crate::simulation::{
    cluster::{Kind, Object, Request, Store, webhooks},
    decision::{Decision, Heard},
    journal,
    scenario::Violation,
};

/// What callers have asked and been told, by the pod's UID.
#[derive(Default)]
pub(crate) struct Answers(BTreeMap<String, Asked>);

#[derive(Default)]
struct Asked {
    first: Option<Timestamp>,
    /// How many evictions have no answer yet.
    pending: u32,
    /// The pod's name, if Sluice evicted it on no other ground than such an eviction. The answer must bear that out.
    evicted_early: Option<String>,
    /// Some caller left the grace alone, and no other webhook had a say.
    was_plain: bool,
    is_promised: bool,
    is_unknown: bool,
    /// The budget lost its room after a review had seen it and before the API server looked.
    is_raced: bool,
}

impl Asked {
    fn may_be_promised(&self) -> bool {
        self.is_promised || self.is_unknown || self.is_raced
    }
}

impl Answers {
    pub(crate) fn asked(&mut self, store: &Store, pod: &Object, eviction: &Request) {
        let asked = self.0.entry(pod.uid.clone()).or_default();
        asked.first.get_or_insert(store.now());
        asked.pending += 1;
        asked.was_plain |= eviction.delete_options()["gracePeriodSeconds"].is_null()
            && webhooks::covering(store, &pod.namespace).is_none();
    }

    pub(crate) fn answered(&mut self, store: &Store, pod: &Object, heard: Heard, decision: &Decision) {
        journal::count(format!("callers heard: {heard:?}"));
        let asked = self.0.entry(pod.uid.clone()).or_default();
        asked.pending -= 1;
        match heard {
            Heard::Promised => asked.is_promised = true,
            Heard::Unknown => asked.is_unknown = true,
            Heard::RefusedAfterPromise => {
                let mut changes = store.since(Kind::Budget, decision.read_at);
                asked.is_raced |= changes.any(|entry| entry.object.is_of_app(pod));
            }
            Heard::Accepted | Heard::Refused => {}
        }
    }

    /// Whether Sluice may have recorded a promise, whatever its caller heard.
    pub(crate) fn may_be_promised(&self, pod: &Object) -> bool {
        self.0.get(&pod.uid).is_some_and(Asked::may_be_promised)
    }

    fn is_promised(&self, pod: &Object) -> bool {
        self.0.get(&pod.uid).is_some_and(|asked| asked.is_promised)
    }

    pub(super) fn first_asked(&self, pod: &Object) -> Option<Timestamp> {
        self.0.get(&pod.uid).and_then(|asked| asked.first)
    }

    /// Judges an eviction that Sluice sent in its own name.
    pub(super) fn judge(&mut self, case: &Case) -> Result<(), Violation> {
        let (pod, asked) = (case.pod, self.0.get_mut(&case.pod.uid));
        let drains = |view: View| view.node().is_none_or(|node| is_draining(&node));
        let could_have_promised = was_drained(case) || asked.as_ref().is_some_and(|it| it.was_plain);
        let ground = match asked {
            _ if drains(case.found()) => "its own drain",
            Some(Asked { is_promised: true, .. }) => "a promise",
            Some(Asked { is_unknown: true, .. }) => "an unknown answer",
            _ if could_have_promised && is_surplus(case) => "a surplus pod",
            _ if could_have_promised && (case.found().is_retired() || case.watched().is_retired()) => {
                "a pod that its rollout retired"
            }
            Some(Asked { is_raced: true, .. }) => "raced",
            _ if drains(View::at(case.store, pod, case.decision.read_at)) => "raced",
            Some(asked) if asked.pending > 0 => {
                asked.evicted_early = Some(pod.to_string());
                "a promise"
            }
            Some(_) => return Err(format!("{pod} was evicted after its callers were refused")),
            None => return Err(format!("{pod} was evicted though nobody asked")),
        };
        journal::count(format!("Sluice's evictions: {ground}"));
        Ok(())
    }

    pub(crate) fn judge_end(&self, store: &Store) -> Result<(), Violation> {
        let mut refused = self.0.values().filter(|it| !it.may_be_promised());
        if let Some(pod) = refused.find_map(|asked| asked.evicted_early.as_ref()) {
            return Err(format!("{pod} was evicted, and then its callers were refused"));
        }
        let stays = store.all(Kind::Pod).iter().find(|pod| self.is_promised(pod));
        stays
            .map_or(Ok(()), |pod| Err(format!("the promised eviction of {pod} never happened: {}", pod.json)))
    }
}

/// Whether the pod is released, and its Deployment has all the healthy pods that it wants without it.
fn is_surplus(case: &Case) -> bool {
    let is_replaced =
        |view: View| view.other_pods().filter(|pod| pod.is_healthy()).count() as i64 >= view.wanted();
    is_released(case.pod) && [case.found(), case.read(), case.watched()].into_iter().any(is_replaced)
}

/// Whether Sluice's own drain has had the node while the pod was on it.
fn was_drained(case: &Case) -> bool {
    let born = case.store.history(case.pod).next().map_or(0, |entry| entry.position);
    let changes = case.store.since(Kind::Node, born).filter(|entry| entry.object.name == case.pod.node);
    changes.filter_map(|entry| entry.before.as_deref()).any(is_draining)
}
