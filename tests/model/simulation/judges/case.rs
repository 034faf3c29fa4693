//! A change that takes a pod out of service or stops it, and whose doing its harm is.

use std::collections::BTreeMap;

use super::view::{View, is_in_service};
use crate::simulation::{
    cluster::{Actor, Entry, Kind, Object, Store},
    decision::{Decision, Waiver},
    journal,
};

/// The waivers behind earlier changes, by their places in the log.
pub(super) type Waived = BTreeMap<usize, Vec<Waiver>>;

pub(super) struct Case<'a> {
    pub(super) store: &'a Store,
    pub(super) entry: &'a Entry,
    /// The pod just before the change.
    pub(super) pod: &'a Object,
    pub(super) decision: &'a Decision,
    pub(super) waived: &'a Waived,
}

impl<'a> Case<'a> {
    pub(super) fn of(
        store: &'a Store,
        entry: &'a Entry,
        decision: &'a Decision,
        waived: &'a Waived,
    ) -> Option<Self> {
        let case = Self { store, entry, pod: entry.before.as_ref()?, decision, waived };
        (case.stops() || (moves_traffic(entry) && !is_in_service(&entry.object))).then_some(case)
    }

    pub(super) fn stops(&self) -> bool {
        self.pod.metadata()["deletionTimestamp"] != self.entry.object.metadata()["deletionTimestamp"]
    }

    /// The cluster as the change found it.
    pub(super) fn found(&self) -> View<'a> {
        View::at(self.store, self.pod, self.entry.position)
    }

    /// The cluster as Sluice could last have read it, with what it has since done itself. It can read pods and
    /// slices from the API server before it acts, and it has the other kinds from its watches.
    pub(super) fn read(&self) -> View<'a> {
        let Decision { actor, read_at, mut watched, .. } = *self.decision;
        (watched[Kind::Pod as usize], watched[Kind::Slice as usize]) = (read_at, read_at);
        let is_own = |entry: &&Entry| {
            entry.actor == actor
                && !self.waived.contains_key(&entry.position)
                && (entry.object.kind == Kind::Slice || moves_traffic(entry))
        };
        let later = self.store.log[read_at..self.entry.position].iter();
        View::new(self.store, self.pod, watched).with(later.filter(is_own))
    }

    /// The cluster as the watches had shown it.
    pub(super) fn watched(&self) -> View<'a> {
        View::new(self.store, self.pod, self.decision.watched)
    }

    /// Whether a rule holds. If it held only in what Sluice could have read, somebody else raced the decision.
    pub(super) fn keeps(&self, rule: &str, read: &View, holds: impl Fn(&View) -> bool) -> bool {
        if holds(&self.found()) {
            journal::count(format!("{rule}: kept"));
            return true;
        }
        let is_raced = holds(read);
        if is_raced {
            journal::count(format!("{rule}: raced"));
        }
        is_raced
    }
}

/// Whether a pod's change is one that a Service or a budget counts.
pub(super) fn moves_traffic(entry: &Entry) -> bool {
    let state = |pod: &Object| (is_in_service(pod), pod.is_healthy());
    entry.object.kind == Kind::Pod
        && entry.before.as_ref().is_some_and(|it| state(it) != state(&entry.object))
}

/// Whether the pod serves, or would if Sluice had not withdrawn it.
pub(super) fn can_serve(store: &Store, pod: &Object) -> bool {
    let earlier = store.history(pod).rev().skip_while(|entry| !std::ptr::eq(&*entry.object, pod));
    let turned_unready = earlier.take_while(|entry| !entry.object.is_ready).last();
    !pod.is_deleting && turned_unready.is_none_or(|entry| matches!(entry.actor, Actor::Leader(_)))
}
