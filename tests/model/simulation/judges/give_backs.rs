//! A pod that Sluice gives back may be one too many for its ReplicaSet. The deletion that follows is Sluice's doing.

use std::sync::Arc;

use super::{
    case::{Case, can_serve},
    view::{View, is_released},
};
use crate::simulation::{
    cluster::{Entry, Kind, Object, Store},
    controllers::{replicas, surplus},
    decision::Decision,
    journal,
    scenario::Violation,
};

/// Those for which a ReplicaSet has yet to delete a pod.
#[derive(Default)]
pub(super) struct GiveBacks(Vec<GiveBack>);

pub(super) struct GiveBack {
    pod: Arc<Object>,
    pub(super) decision: Decision,
}

fn surplus_of(store: &Store, set: &str) -> i64 {
    store.all(Kind::ReplicaSet).iter().find(|it| it.uid == set).map_or(0, |set| surplus(store, set))
}

impl GiveBacks {
    pub(super) fn note(&mut self, store: &Store, entry: &Entry, decision: &Decision) {
        let pod = &entry.object;
        if entry.before.as_deref().is_some_and(is_released) && !is_released(pod) && !pod.is_deleting {
            self.0.push(GiveBack { pod: pod.clone(), decision: decision.clone() });
        }
        self.forget_settled(store);
    }

    /// The deletions since this place in the log that give-backs account for. A scale-down's come first.
    pub(super) fn deletions<'a>(&mut self, store: &'a Store, position: usize) -> Vec<(&'a Entry, GiveBack)> {
        let mut deletions = Vec::new();
        for entry in store.since(Kind::Pod, position).filter(|it| it.object.is_deleting && !it.removed) {
            let set = &entry.object.owner;
            let waiting = self.0.iter().filter(|it| it.pod.owner == *set).count() as i64;
            let own = self.0.iter().position(|it| it.pod.uid == entry.object.uid);
            let place = own.or_else(|| self.0.iter().position(|it| it.pod.owner == *set));
            let is_theirs = surplus_of(store, set) < waiting;
            if let Some(place) = place.filter(|_| is_theirs || own.is_some()) {
                let give_back = self.0.remove(place);
                deletions.extend(is_theirs.then_some((entry, give_back)));
            }
        }
        self.forget_settled(store);
        deletions
    }

    fn forget_settled(&mut self, store: &Store) {
        self.0.retain(|it| surplus_of(store, &it.pod.owner) > 0);
    }
}

impl GiveBack {
    /// Whether Sluice could have foreseen this deletion: the ReplicaSet was full, and nobody has since shrunk it or
    /// changed which pod it deletes first.
    pub(super) fn is_the_cause(&self, case: &Case) -> bool {
        let (read, owner) = (case.read(), &self.pod.owner);
        let wanted = |view: &View| {
            view.of_app(Kind::ReplicaSet).find(|set| set.uid == *owner).map_or(0, |set| replicas(&set))
        };
        let is_sibling = |pod: &Object| pod.owner == *owner && pod.uid != self.pod.uid && !pod.is_deleting;
        let siblings: Vec<_> = read.of_app(Kind::Pod).filter(|pod| is_sibling(pod)).collect();
        let was_ready = read.pod().is_some_and(|pod| pod.is_ready);
        let was_spared = was_ready && siblings.iter().any(|pod| !pod.is_ready);
        let has_changed = (case.pod.is_ready && !was_ready) || wanted(&case.found()) < wanted(&read);
        let is_the_cause = siblings.len() as i64 >= wanted(&read) && !was_spared && !has_changed;
        if !is_the_cause {
            journal::count("give-back: raced".into());
        }
        is_the_cause
    }

    /// The pod that was given back stays, unless it is unready by itself or its ReplicaSet wants none.
    pub(super) fn judge(&self, case: &Case) -> Result<(), Violation> {
        let stays = |view: &View| {
            case.pod.uid != self.pod.uid
                || !can_serve(case.store, case.pod)
                || view.of_app(Kind::ReplicaSet).any(|set| set.uid == self.pod.owner && replicas(&set) == 0)
        };
        match case.keeps("give-back", &case.read(), stays) {
            true => Ok(()),
            false => Err(format!("{} was given back, and its ReplicaSet deleted it", case.pod)),
        }
    }
}
