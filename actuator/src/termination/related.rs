//! The kinds that only a drain reads. They are watched from its start, so they cost nothing before it.

use std::collections::BTreeMap;

use sluice_proto::planner::v1;

use crate::index::{Change, Key, Relist};

/// One step of one of these watches.
#[derive(Debug, Clone)]
pub enum RelatedEvent {
    Budget(Change<v1::Budget>),
    Deployment(Change<v1::Workload>),
    ReplicaSet(Change<v1::Workload>),
    StatefulSet(Change<v1::Workload>),
    NetworkPolicy(Change<v1::NetworkPolicy>),
    VolumeClaim(Change<v1::VolumeClaim>),
    VolumeAttachment(Change<v1::VolumeAttachment>),
    NodeClaim(Change<v1::NodeClaim>),
    /// The watches have been stopped, so what they showed can no longer be trusted.
    Stopped,
}

#[derive(Debug, Default)]
pub(super) struct Related {
    pub budgets: Store<v1::Budget>,
    pub deployments: Store<v1::Workload>,
    pub replica_sets: Store<v1::Workload>,
    pub stateful_sets: Store<v1::Workload>,
    pub network_policies: Store<v1::NetworkPolicy>,
    pub volume_claims: Store<v1::VolumeClaim>,
    pub volume_attachments: Store<v1::VolumeAttachment>,
    pub node_claims: Store<v1::NodeClaim>,
}

impl Related {
    /// Returns the namespace in which something changed: the empty one if it may bear on any drain.
    pub(super) fn apply(&mut self, event: RelatedEvent) -> Option<String> {
        let workload = |it: &v1::Workload| Key::new(&it.namespace, &it.name);
        match event {
            RelatedEvent::Budget(change) => {
                self.budgets.apply(change, |it| Key::new(&it.namespace, &it.name))
            }
            RelatedEvent::Deployment(change) => self.deployments.apply(change, workload),
            RelatedEvent::ReplicaSet(change) => self.replica_sets.apply(change, workload),
            RelatedEvent::StatefulSet(change) => self.stateful_sets.apply(change, workload),
            RelatedEvent::NetworkPolicy(change) => {
                // A policy can select peers in other namespaces.
                self.network_policies
                    .apply(change, |it| Key::new(&it.namespace, &it.name))
                    .map(|_| String::new())
            }
            RelatedEvent::VolumeClaim(change) => {
                self.volume_claims.apply(change, |it| Key::new(&it.namespace, &it.name))
            }
            RelatedEvent::VolumeAttachment(change) => {
                self.volume_attachments.apply(change, |it| Key::new("", &it.name))
            }
            RelatedEvent::NodeClaim(change) => self.node_claims.apply(change, |it| Key::new("", &it.name)),
            RelatedEvent::Stopped => {
                *self = Self::default();
                None
            }
        }
    }

    pub(super) fn is_synced(&self, with_node_claims: bool) -> bool {
        [&self.deployments, &self.replica_sets, &self.stateful_sets].iter().all(|store| store.is_synced())
            && self.budgets.is_synced()
            && self.network_policies.is_synced()
            && self.volume_claims.is_synced()
            && self.volume_attachments.is_synced()
            && (self.node_claims.is_synced() || !with_node_claims)
    }

    pub(super) fn owner(&self, namespace: &str, owner: &v1::OwnerRef) -> Option<&v1::Workload> {
        let store = match owner.kind.as_str() {
            "Deployment" => &self.deployments,
            "ReplicaSet" => &self.replica_sets,
            "StatefulSet" => &self.stateful_sets,
            _ => return None,
        };
        store.get(namespace, &owner.name).filter(|workload| workload.uid == owner.uid)
    }
}

#[derive(Debug, Default)]
pub(super) struct Store<T> {
    objects: BTreeMap<Key, T>,
    relist: Relist<Key>,
}

impl<T: PartialEq> Store<T> {
    fn apply(&mut self, change: Change<T>, key: impl Fn(&T) -> Key) -> Option<String> {
        match change {
            Change::ListStarted => {
                self.relist.start(self.objects.keys().cloned());
                None
            }
            Change::Put(object) => {
                let key = key(&object);
                self.relist.saw(&key);
                let namespace = (self.objects.get(&key) != Some(&object)).then(|| key.namespace.to_string());
                self.objects.insert(key, object);
                namespace
            }
            Change::Deleted(object) => {
                self.objects.remove_entry(&key(&object)).map(|(key, _)| key.namespace.to_string())
            }
            Change::ListDone => {
                let gone = self.relist.finish();
                self.objects.retain(|key, _| !gone.contains(key));
                Some(String::new())
            }
        }
    }

    fn is_synced(&self) -> bool {
        self.relist.is_synced()
    }

    pub(super) fn get(&self, namespace: &str, name: &str) -> Option<&T> {
        self.objects.get(&Key::new(namespace, name))
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &T> {
        self.objects.values()
    }

    pub(super) fn within(&self, namespace: &str) -> impl Iterator<Item = &T> {
        let from_there = self.objects.range(Key::new(namespace, "")..);
        from_there.take_while(move |(key, _)| &*key.namespace == namespace).map(|(_, object)| object)
    }
}
