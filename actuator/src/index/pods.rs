//! Pods by name, by label and by node.

use std::{
    borrow::Borrow,
    cmp::Ordering,
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use sluice_names::{Selector, syntax::is_later};

use super::{
    Change, Diff, Key, Labels, Name, Pod, Relist,
    labels::{ByLabel, remove_member},
};

#[derive(Debug, Default)]
pub struct Pods {
    namespaces: BTreeMap<Name, Namespace>,
    by_node: BTreeMap<Name, BTreeSet<Filed>>,
    relist: Relist<Key>,
}

/// Replicas have the same labels, so selectors are matched once per group of them, not once per pod.
#[derive(Debug, Default)]
struct Namespace {
    pods: BTreeSet<Filed>,
    groups: BTreeMap<GroupId, Group>,
    group_ids: BTreeMap<Labels, GroupId>,
    groups_by_label: ByLabel<GroupId>,
}

/// A group is filed under each of its labels. Filing the labels themselves would compare them all each time.
type GroupId = u64;

#[derive(Debug)]
struct Group {
    labels: Labels,
    pods: BTreeSet<Filed>,
}

/// A pod that is its own key. A set of these takes a third of the memory of a map by name.
#[derive(Debug)]
struct Filed(Arc<Pod>);

impl Ord for Filed {
    fn cmp(&self, other: &Self) -> Ordering {
        self.0.key.cmp(&other.0.key)
    }
}

impl PartialOrd for Filed {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Filed {
    fn eq(&self, other: &Self) -> bool {
        self.0.key == other.0.key
    }
}

impl Eq for Filed {}

/// Finds a pod by its name, in a set that holds one namespace.
impl Borrow<str> for Filed {
    fn borrow(&self) -> &str {
        &self.0.key.name
    }
}

fn pods(set: &BTreeSet<Filed>) -> impl Iterator<Item = &Arc<Pod>> {
    set.iter().map(|filed| &filed.0)
}

impl Pods {
    pub fn apply(&mut self, change: Change<Pod>) -> Vec<Diff<Pod>> {
        match change {
            Change::ListStarted => {
                let known = self.namespaces.values().flat_map(|namespace| pods(&namespace.pods));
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

    /// Whether the index shows the write that gave a pod this version, and so every earlier write to any pod.
    pub fn has_reached(&self, key: &Key, version: &str) -> bool {
        let is_behind = |pod: &Arc<Pod>| is_later(version, &pod.lifecycle().resource_version);
        !self.relist.is_under_way() && !self.get(&key.namespace, &key.name).is_some_and(is_behind)
    }

    pub fn get(&self, namespace: &str, name: &str) -> Option<&Arc<Pod>> {
        Some(&self.namespaces.get(namespace)?.pods.get(name)?.0)
    }

    /// The names of the Nodes that pods are bound to.
    pub fn nodes(&self) -> impl Iterator<Item = &Name> {
        self.by_node.keys().filter(|name| !name.is_empty())
    }

    pub fn on_node(&self, node: &str) -> impl Iterator<Item = &Arc<Pod>> {
        self.by_node.get(node).into_iter().flat_map(pods)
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
        matching.into_values().flat_map(|group| pods(&group.pods))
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

        let namespace = self.namespaces.entry(pod.key.namespace.clone()).or_default();
        let pod = namespace.join_group(pod);
        namespace.pods.replace(Filed(pod.clone()));
        self.by_node.entry(pod.node.clone()).or_default().replace(Filed(pod.clone()));
        Some(Diff { old, new: Some(pod) })
    }

    fn remove(&mut self, key: &Key) -> Option<Diff<Pod>> {
        let namespace = self.namespaces.get_mut(&key.namespace)?;
        let filed = namespace.pods.take(&*key.name)?;
        namespace.leave_group(&filed.0);
        if namespace.pods.is_empty() {
            self.namespaces.remove(&key.namespace);
        }
        remove_member(&mut self.by_node, &filed.0.node, &filed);
        Some(Diff { old: Some(filed.0), new: None })
    }
}

impl Namespace {
    fn join_group(&mut self, mut pod: Pod) -> Arc<Pod> {
        let unused = self.groups.last_key_value().map_or(0, |(last, _)| last + 1);
        let id = *self.group_ids.entry(pod.labels.clone()).or_insert(unused);
        let group = self.groups.entry(id).or_insert_with(|| {
            pod.labels.buckets().for_each(|bucket| self.groups_by_label.insert(bucket, id));
            Group { labels: pod.labels.clone(), pods: BTreeSet::new() }
        });
        pod.labels = group.labels.clone();
        let pod = Arc::new(pod);
        group.pods.replace(Filed(pod.clone()));
        pod
    }

    fn leave_group(&mut self, pod: &Pod) {
        let Some(&id) = self.group_ids.get(&pod.labels) else { return };
        let Some(group) = self.groups.get_mut(&id) else { return };
        group.pods.remove(&*pod.key.name);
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
