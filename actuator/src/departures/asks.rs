//! What each node's drain asks of its pods, filed by namespace.
//!
//! A plan's writes expire, and the API server takes only so many meanwhile. If a namespace's plans held the pods of
//! any number of nodes, most would be planned again and again. So a node's asks wait in line while the namespace has
//! enough to write. To the rules, that is a drain which began later. A drain with a deadline never waits.

use std::collections::{BTreeMap, BTreeSet};

use sluice_proto::planner::v1;

use crate::index::Name;

#[derive(Debug, Default)]
pub(super) struct Asks {
    /// By namespace, and then by node.
    asks: BTreeMap<Name, BTreeMap<Name, OfNode>>,
    namespaces_by_node: BTreeMap<Name, BTreeSet<Name>>,
    /// The nodes whose asks may be out of date, since their orders have changed after their last plan.
    stale: BTreeSet<Name>,
}

#[derive(Debug)]
struct OfNode {
    asks: Vec<v1::Ask>,
    /// Until then the asks wait in line, and no plan hears of them.
    is_let_in: bool,
}

impl Asks {
    pub(super) fn mark_stale(&mut self, node: &Name) {
        self.stale.insert(node.clone());
    }

    pub(super) fn is_stale(&self, node: &str) -> bool {
        self.stale.contains(node)
    }

    /// Replaces a node's asks. Returns the namespaces for which that changes anything.
    pub(super) fn set(&mut self, node: &Name, asks: Vec<v1::Ask>) -> Vec<Name> {
        let was_stale = self.stale.remove(node);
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
            let differs = was_stale || old.as_ref().map(|it| &it.asks) != new.as_ref();
            let was_let_in = old.is_some_and(|it| it.is_let_in);
            by_node.extend(new.map(|asks| {
                let is_let_in = was_let_in || asks.iter().any(|ask| ask.deadline.is_some());
                (node.clone(), OfNode { asks, is_let_in })
            }));
            if by_node.is_empty() {
                self.asks.remove(namespace);
            }
            differs
        };
        touched.into_iter().filter(changed).collect()
    }

    /// Takes the node's asks out of the line, whatever their place in it.
    pub(super) fn let_in(&mut self, namespace: &str, node: &str) {
        if let Some(of_node) = self.asks.get_mut(namespace).and_then(|it| it.get_mut(node)) {
            of_node.is_let_in = true;
        }
    }

    /// Lets whole nodes in, oldest drain first, until their asks fill the room, and returns the number of asks.
    /// One node comes in even without room, so that writes which hang cannot stop the line.
    pub(super) fn let_in_next(&mut self, namespace: &str, room: usize) -> usize {
        let nodes = self.asks.get_mut(namespace).into_iter().flat_map(BTreeMap::values_mut);
        let mut line: Vec<_> = nodes.filter(|it| !it.is_let_in).collect();
        line.sort_by_key(|it| it.asks.first().and_then(|ask| Some(ask.start_time?.seconds)));
        let mut count = 0;
        for of_node in line {
            of_node.is_let_in = true;
            count += of_node.asks.len();
            if count >= room {
                break;
            }
        }
        count
    }

    pub(super) fn has_line(&self, namespace: &str) -> bool {
        self.asks.get(namespace).is_some_and(|nodes| nodes.values().any(|it| !it.is_let_in))
    }

    /// Those that have been let in. An ask that is stale says only that the pod is to be left as it is.
    pub(super) fn within(&self, namespace: &str) -> impl Iterator<Item = v1::Ask> {
        let nodes = self.asks.get(namespace).into_iter().flatten().filter(|(_, it)| it.is_let_in);
        nodes.flat_map(|(node, OfNode { asks, .. })| {
            let stale = self.is_stale(node);
            asks.iter().map(move |ask| {
                if stale { v1::Ask { pod: ask.pod.clone(), ..Default::default() } } else { ask.clone() }
            })
        })
    }

    /// Whether the node's drain still asks exactly this.
    pub(super) fn holds(&self, node: &str, ask: &v1::Ask) -> bool {
        let of_node = ask.pod.as_ref().and_then(|pod| self.asks.get(&*pod.namespace)?.get(node));
        !self.is_stale(node) && of_node.is_some_and(|it| it.asks.contains(ask))
    }

    pub(super) fn namespaces(&self) -> impl Iterator<Item = &Name> {
        self.asks.keys()
    }
}
