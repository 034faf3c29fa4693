//! What each node's drain asks of its pods, filed by namespace.

use std::collections::{BTreeMap, BTreeSet};

use sluice_proto::planner::v1;

use crate::index::Name;

#[derive(Debug, Default)]
pub(super) struct Asks {
    /// By namespace, and then by node.
    asks: BTreeMap<Name, BTreeMap<Name, Vec<v1::Ask>>>,
    namespaces_by_node: BTreeMap<Name, BTreeSet<Name>>,
    /// The nodes whose asks may be out of date, since their orders have changed after their last plan.
    in_doubt: BTreeSet<Name>,
}

impl Asks {
    pub(super) fn doubt(&mut self, node: &Name) {
        self.in_doubt.insert(node.clone());
    }

    pub(super) fn is_in_doubt(&self, node: &str) -> bool {
        self.in_doubt.contains(node)
    }

    /// Replaces a node's asks. Returns the namespaces for which that changes anything.
    pub(super) fn set(&mut self, node: &Name, asks: Vec<v1::Ask>) -> Vec<Name> {
        let was_in_doubt = self.in_doubt.remove(node);
        let mut new = BTreeMap::<Name, Vec<_>>::new();
        for ask in asks {
            new.entry(ask.pod.as_ref().map_or("", |pod| &pod.namespace).into()).or_default().push(ask);
        }
        let mut touched = self.namespaces_by_node.remove(node).unwrap_or_default();
        if !new.is_empty() {
            self.namespaces_by_node.insert(node.clone(), new.keys().cloned().collect());
        }
        touched.extend(new.keys().cloned());
        let changed = |namespace: &Name| {
            let by_node = self.asks.entry(namespace.clone()).or_default();
            let (old, new) = (by_node.remove(node), new.remove(namespace));
            let differs = was_in_doubt || old != new;
            by_node.extend(new.map(|asks| (node.clone(), asks)));
            if by_node.is_empty() {
                self.asks.remove(namespace);
            }
            differs
        };
        touched.into_iter().filter(changed).collect()
    }

    /// An ask that is in doubt says only that the pod is to be left as it is.
    pub(super) fn within(&self, namespace: &str) -> impl Iterator<Item = v1::Ask> {
        self.asks.get(namespace).into_iter().flatten().flat_map(|(node, asks)| {
            let in_doubt = self.is_in_doubt(node);
            asks.iter().map(move |ask| {
                if in_doubt { v1::Ask { pod: ask.pod.clone(), ..Default::default() } } else { ask.clone() }
            })
        })
    }

    /// Whether the node's drain still asks exactly this.
    pub(super) fn holds(&self, node: &str, ask: &v1::Ask) -> bool {
        let asks = ask.pod.as_ref().and_then(|pod| self.asks.get(&*pod.namespace)?.get(node));
        !self.is_in_doubt(node) && asks.is_some_and(|asks| asks.contains(ask))
    }

    pub(super) fn namespaces(&self) -> impl Iterator<Item = &Name> {
        self.asks.keys()
    }
}
