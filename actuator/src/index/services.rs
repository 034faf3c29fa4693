//! Services by name, and by the labels that they select.

use std::{collections::BTreeMap, sync::Arc};

use sluice_names::Selector;
use sluice_proto::planner::v1;

use super::{
    Change, Diff, Key, Labels, Name, Pod, Relist,
    labels::{Bucket, ByLabel},
};

#[derive(Debug)]
pub struct Service {
    pub key: Key,
    /// It lacks the labels, which only slices need. [`Self::whole`] has them.
    pub message: v1::Service,
    labels: Labels,
    /// What picks its pods, from either source. `None` also when the annotation is unreadable.
    pub selector: Option<Selector>,
    buckets: Vec<Bucket>,
}

#[derive(Debug, Default)]
pub struct Services {
    namespaces: BTreeMap<Name, Namespace>,
    relist: Relist<Key>,
}

/// A Service is filed under just one of the labels that it requires: a pod without it cannot match.
#[derive(Debug, Default)]
struct Namespace {
    services: BTreeMap<Name, Arc<Service>>,
    by_label: ByLabel<Name>,
}

impl Services {
    pub fn apply(&mut self, change: Change<v1::Service>) -> Vec<Diff<Service>> {
        match change {
            Change::ListStarted => {
                let known: Vec<_> = self.iter().map(|service| service.key.clone()).collect();
                self.relist.start(known.into_iter());
                Vec::new()
            }
            Change::Put(service) => Vec::from_iter(self.put(service)),
            Change::Deleted(service) => {
                Vec::from_iter(self.remove(&Key::new(&service.namespace, &service.name)))
            }
            Change::ListDone => self.relist.finish().iter().filter_map(|key| self.remove(key)).collect(),
        }
    }

    pub fn is_synced(&self) -> bool {
        self.relist.is_synced()
    }

    pub fn get(&self, key: &Key) -> Option<&Arc<Service>> {
        self.namespaces.get(&key.namespace)?.services.get(&key.name)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Arc<Service>> {
        self.namespaces.values().flat_map(|namespace| namespace.services.values())
    }

    /// The Services that select a pod.
    pub fn selecting(&self, pod: &Pod) -> Vec<&Arc<Service>> {
        let Some(Namespace { services, by_label }) = self.namespaces.get(&pod.key.namespace) else {
            return Vec::new();
        };
        let candidates = by_label.within(pod.labels.buckets().chain([Bucket::ANY]));
        candidates.into_iter().filter_map(|name| services.get(name)).filter(|s| s.selects(pod)).collect()
    }

    fn put(&mut self, mut message: v1::Service) -> Option<Diff<Service>> {
        let key = Key::new(&message.namespace, &message.name);
        self.relist.saw(&key);
        let labels = Labels::from(&std::mem::take(&mut message.labels));
        if self.get(&key).is_some_and(|old| old.message == message && old.labels == labels) {
            return None;
        }
        let old = self.remove(&key).and_then(|diff| diff.old);
        let namespace = self.namespaces.entry(key.namespace.clone()).or_default();
        let selector = Selector::of_service(&message).and_then(Result::ok);
        let buckets = match &selector {
            Some(selector) => namespace.by_label.narrowest(selector).unwrap_or_else(|| vec![Bucket::ANY]),
            None => Vec::new(),
        };
        buckets.iter().for_each(|bucket| namespace.by_label.insert(*bucket, key.name.clone()));
        let service = Arc::new(Service { key, message, labels, selector, buckets });
        namespace.services.insert(service.key.name.clone(), service.clone());
        Some(Diff { old, new: Some(service) })
    }

    fn remove(&mut self, key: &Key) -> Option<Diff<Service>> {
        let namespace = self.namespaces.get_mut(&key.namespace)?;
        let service = namespace.services.remove(&key.name)?;
        service.buckets.iter().for_each(|bucket| namespace.by_label.remove(*bucket, &key.name));
        if namespace.services.is_empty() {
            self.namespaces.remove(&key.namespace);
        }
        Some(Diff { old: Some(service), new: None })
    }
}

impl PartialEq for Service {
    fn eq(&self, other: &Self) -> bool {
        (&self.message, &self.labels) == (&other.message, &other.labels)
    }
}

impl Service {
    pub fn whole(&self) -> v1::Service {
        v1::Service { labels: self.labels.to_map(), ..self.message.clone() }
    }

    /// Whether the selector matches a pod of the Service's namespace.
    pub fn selects(&self, pod: &Pod) -> bool {
        self.selector.as_ref().is_some_and(|selector| pod.labels.satisfy(selector))
    }
}
