//! The cluster around one pod, at one time or as one process saw it.

use std::sync::Arc;

use jiff::Timestamp;

use crate::simulation::{
    cluster::{Entry, Kind, Object, Store},
    controllers::replicas,
    decision::Watched,
};

pub(crate) const DRAIN: &str = "sluice.dev/drain";
pub(crate) const DEADLINE: &str = "sluice.dev/deadline";

pub(crate) fn is_draining(node: &Object) -> bool {
    node.is_deleting || node.annotation(DRAIN).is_some()
}

pub(super) fn is_in_service(pod: &Object) -> bool {
    pod.is_healthy() && pod.annotation("sluice.dev/withdrawn").is_none()
}

pub(super) fn is_released(pod: &Object) -> bool {
    pod.owner_kind() == "Deployment"
}

pub(super) struct View<'a> {
    pub(super) store: &'a Store,
    /// Any version of the pod, or another object of its application.
    subject: &'a Object,
    /// By kind, how much of the log it shows.
    positions: Watched,
    /// Later changes that it shows all the same, oldest first.
    additions: Vec<&'a Entry>,
}

impl<'a> View<'a> {
    pub(super) fn new(store: &'a Store, subject: &'a Object, positions: Watched) -> Self {
        Self { store, subject, positions, additions: Vec::new() }
    }

    pub(super) fn at(store: &'a Store, subject: &'a Object, position: usize) -> Self {
        Self::new(store, subject, [position; Kind::COUNT])
    }

    pub(super) fn with(self, additions: impl Iterator<Item = &'a Entry>) -> Self {
        Self { additions: additions.collect(), ..self }
    }

    /// Whether it shows the change that made this version.
    pub(super) fn shows(&self, version: &Object) -> bool {
        self.store.history(version).find(|it| std::ptr::eq(&*it.object, version)).is_some_and(|entry| {
            entry.position < self.positions[version.kind as usize]
                || self.additions.iter().any(|it| it.position == entry.position)
        })
    }

    pub(super) fn all(&self, kind: Kind) -> Vec<Arc<Object>> {
        let mut objects = self.store.all_at(kind, self.positions[kind as usize]);
        for entry in self.additions.iter().filter(|entry| entry.object.kind == kind) {
            objects.retain(|object| object.uid != entry.object.uid);
            objects.extend((!entry.removed).then(|| entry.object.clone()));
        }
        objects
    }

    pub(super) fn of_app(&self, kind: Kind) -> impl Iterator<Item = Arc<Object>> {
        self.all(kind).into_iter().filter(|object| object.is_of_app(self.subject))
    }

    pub(super) fn pod(&self) -> Option<Arc<Object>> {
        self.of_app(Kind::Pod).find(|pod| pod.uid == self.subject.uid)
    }

    pub(super) fn other_pods(&self) -> impl Iterator<Item = Arc<Object>> {
        self.of_app(Kind::Pod).filter(|pod| pod.uid != self.subject.uid)
    }

    pub(super) fn node(&self) -> Option<Arc<Object>> {
        self.all(Kind::Node).into_iter().find(|node| node.name == self.subject.node)
    }

    pub(super) fn deadline(&self) -> Option<Timestamp> {
        self.node()?.annotation(DEADLINE)?.parse().ok()
    }

    /// Whether the pod is released from a ReplicaSet that wants no pods, and so would have gone without Sluice.
    pub(super) fn is_retired(&self) -> bool {
        let set = self.store.history(self.subject).next().map(|entry| &entry.object.owner);
        self.pod().is_some_and(|pod| is_released(&pod))
            && self.of_app(Kind::ReplicaSet).any(|it| Some(&it.uid) == set && replicas(&it) == 0)
    }

    /// How many pods the application's Deployment or StatefulSet wants.
    pub(super) fn wanted(&self) -> i64 {
        self.of_app(Kind::Deployment).chain(self.of_app(Kind::StatefulSet)).map(|it| replicas(&it)).sum()
    }
}
