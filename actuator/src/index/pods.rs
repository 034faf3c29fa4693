//! Pods by name, by label and by node.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use jiff::Timestamp;
use prost::Message;
use sluice_names::{self as names, Selector};
use sluice_objects as objects;
use sluice_plan::shared::{is_finished, takes_traffic};
use sluice_proto::planner::v1;

use super::{
    Change, Diff, Key, Labels, Name, Relist,
    labels::{ByLabel, remove_member},
};

/// A pod, mostly kept encoded: a fifth of the decoded size, and decoding costs no more than a clone.
#[derive(Debug, PartialEq)]
pub struct Pod {
    pub key: Key,
    pub labels: Labels,
    /// Empty until the pod is scheduled.
    pub node: Name,
    /// Whether it is fit for new connections in the Services that publish it.
    pub in_service: bool,
    /// Whether it has an annotation that a departure wrote.
    pub marked: bool,
    /// When the Ready condition last changed.
    pub ready_transition: Option<Timestamp>,
    facts: Box<[u8]>,
    lifecycle: Box<[u8]>,
}

impl Pod {
    pub fn new(mut pod: v1::Pod, ready_transition: Option<Timestamp>) -> Self {
        use std::mem::take;
        Self {
            key: Key { namespace: take(&mut pod.namespace).into(), name: take(&mut pod.name).into() },
            labels: Labels::from(&take(&mut pod.labels)),
            node: take(&mut pod.node_name).into(),
            in_service: takes_traffic(&pod) && !is_finished(&pod),
            marked: names::POD_MARKS.iter().any(|key| pod.annotations.contains_key(*key)),
            ready_transition,
            lifecycle: pod.lifecycle.take().unwrap_or_default().encode_to_vec().into(),
            facts: pod.encode_to_vec().into(),
        }
    }

    /// What an endpoint is made from: the message without labels and lifecycle.
    pub fn endpoint_facts(&self) -> v1::Pod {
        v1::Pod {
            namespace: self.key.namespace.to_string(),
            name: self.key.name.to_string(),
            node_name: self.node.to_string(),
            ..v1::Pod::decode(&*self.facts).expect("encoded by Pod::new")
        }
    }

    pub fn lifecycle(&self) -> Box<v1::PodLifecycle> {
        Message::decode(&*self.lifecycle).expect("encoded by Pod::new")
    }

    /// The whole message.
    pub fn message(&self) -> v1::Pod {
        v1::Pod { labels: self.labels.to_map(), lifecycle: Some(self.lifecycle()), ..self.endpoint_facts() }
    }
}

impl From<objects::Pod> for Pod {
    fn from(pod: objects::Pod) -> Self {
        let ready_transition = pod.ready_transition().map(|time| time.0);
        Self::new(pod.into(), ready_transition)
    }
}

impl Diff<Pod> {
    /// Whether [`Pod::endpoint_facts`] changed. Most pod events, such as a restart count, do not.
    pub fn changes_endpoint(&self) -> bool {
        self.differs(|pod| (&pod.facts, &pod.node))
    }
}

#[derive(Debug, Default)]
pub struct Pods {
    namespaces: BTreeMap<Name, Namespace>,
    by_node: BTreeMap<Name, BTreeSet<Key>>,
    relist: Relist<Key>,
}

/// Replicas have the same labels, so selectors are matched once per group of them, not once per pod.
#[derive(Debug, Default)]
struct Namespace {
    pods: BTreeMap<Name, Arc<Pod>>,
    groups: BTreeMap<GroupId, Group>,
    group_ids: BTreeMap<Labels, GroupId>,
    groups_by_label: ByLabel<GroupId>,
}

/// A group is filed under each of its labels. Filing the labels themselves would compare them all each time.
type GroupId = u64;

#[derive(Debug)]
struct Group {
    labels: Labels,
    pods: BTreeMap<Name, Arc<Pod>>,
}

impl Pods {
    pub fn apply(&mut self, change: Change<Pod>) -> Vec<Diff<Pod>> {
        match change {
            Change::ListStarted => {
                let known = self.namespaces.values().flat_map(|namespace| namespace.pods.values());
                self.relist.start(known.map(|pod| pod.key.clone()));
                Vec::new()
            }
            Change::Put(pod) => Vec::from_iter(self.put(pod)),
            Change::Deleted(pod) => Vec::from_iter(self.remove(&pod.key)),
            Change::ListDone => self.relist.finish().iter().filter_map(|key| self.remove(key)).collect(),
        }
    }

    pub fn is_synced(&self) -> bool {
        self.relist.is_synced()
    }

    pub fn get(&self, namespace: &str, name: &str) -> Option<&Arc<Pod>> {
        self.namespaces.get(namespace)?.pods.get(name)
    }

    pub fn on_node(&self, node: &str) -> impl Iterator<Item = &Arc<Pod>> {
        self.by_node.get(node).into_iter().flatten().filter_map(|key| self.get(&key.namespace, &key.name))
    }

    /// The pods that a selector picks, found without a scan of the namespace where it requires a label.
    pub fn selected(&self, namespace: &str, selector: &Selector) -> Vec<&Arc<Pod>> {
        self.selected_by_any(namespace, [selector]).collect()
    }

    /// Each pod comes once, however many of the selectors pick it.
    pub fn selected_by_any<'a, 's, S: IntoIterator<Item = &'s Selector>>(
        &'a self,
        namespace: &str,
        selectors: S,
    ) -> impl Iterator<Item = &'a Arc<Pod>> + use<'a, S> {
        let mut matching = BTreeMap::new();
        if let Some(Namespace { groups, groups_by_label, .. }) = self.namespaces.get(namespace) {
            for selector in selectors {
                let candidates = match groups_by_label.narrowest(selector) {
                    Some(buckets) => groups_by_label.within(buckets),
                    None => groups.keys().collect(),
                };
                let candidates = candidates.into_iter().filter_map(|id| groups.get_key_value(id));
                matching.extend(candidates.filter(|(_, group)| group.labels.satisfy(selector)));
            }
        }
        matching.into_values().flat_map(|group| group.pods.values())
    }

    fn put(&mut self, mut pod: Pod) -> Option<Diff<Pod>> {
        self.relist.saw(&pod.key);
        let old = self.get(&pod.key.namespace, &pod.key.name).cloned();
        match &old {
            Some(old) if **old == pod => return None,
            Some(old) if old.labels == pod.labels && old.node == pod.node => pod.key = old.key.clone(),
            Some(old) => drop(self.remove(&old.key)),
            None => {}
        }
        share(&mut pod.key.namespace, &self.namespaces);
        share(&mut pod.node, &self.by_node);
        self.by_node.entry(pod.node.clone()).or_default().insert(pod.key.clone());

        let namespace = self.namespaces.entry(pod.key.namespace.clone()).or_default();
        let pod = namespace.join_group(pod);
        namespace.pods.insert(pod.key.name.clone(), pod.clone());
        Some(Diff { old, new: Some(pod) })
    }

    fn remove(&mut self, key: &Key) -> Option<Diff<Pod>> {
        let namespace = self.namespaces.get_mut(&key.namespace)?;
        let pod = namespace.pods.remove(&key.name)?;
        namespace.leave_group(&pod);
        if namespace.pods.is_empty() {
            self.namespaces.remove(&key.namespace);
        }
        remove_member(&mut self.by_node, &pod.node, key);
        Some(Diff { old: Some(pod), new: None })
    }
}

impl Namespace {
    fn join_group(&mut self, mut pod: Pod) -> Arc<Pod> {
        let unused = self.groups.last_key_value().map_or(0, |(last, _)| last + 1);
        let id = *self.group_ids.entry(pod.labels.clone()).or_insert(unused);
        let group = self.groups.entry(id).or_insert_with(|| {
            pod.labels.buckets().for_each(|bucket| self.groups_by_label.insert(bucket, id));
            Group { labels: pod.labels.clone(), pods: BTreeMap::new() }
        });
        pod.labels = group.labels.clone();
        let pod = Arc::new(pod);
        group.pods.insert(pod.key.name.clone(), pod.clone());
        pod
    }

    fn leave_group(&mut self, pod: &Pod) {
        let Some(&id) = self.group_ids.get(&pod.labels) else { return };
        let Some(group) = self.groups.get_mut(&id) else { return };
        group.pods.remove(&pod.key.name);
        if group.pods.is_empty() {
            self.groups.remove(&id);
            self.group_ids.remove(&pod.labels);
            pod.labels.buckets().for_each(|bucket| self.groups_by_label.remove(bucket, &id));
        }
    }
}

/// Swaps a name for the map's own copy, so that equal names share one allocation.
fn share<V>(name: &mut Name, map: &BTreeMap<Name, V>) {
    if let Some((shared, _)) = map.get_key_value(name) {
        *name = shared.clone();
    }
}
