//! Adds to a snapshot what it takes to judge the topology spreads of its leaving pods.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use sluice_names::Selector;
use sluice_proto::planner::v1;

use crate::index::{Index, Pod};

/// The first `leaving` pods of the request are those that have a departure. Returns the pods that their spreads
/// count, which are yet to be added.
pub(super) fn add(index: &Index, leaving: usize, request: &mut v1::PlanDeparturesRequest) -> Vec<Arc<Pod>> {
    let mut spreads: Vec<&v1::Spread> = Vec::new();
    for spread in request.pods.iter().take(leaving).filter_map(|pod| pod.lifecycle.as_ref()?.spread.as_ref())
    {
        if !spreads.contains(&spread) {
            spreads.push(spread);
        }
    }
    let Some(namespace) = request.namespace.as_ref().filter(|_| !spreads.is_empty()) else {
        return Vec::new();
    };

    let (mut pods, mut nodes, mut keys) = (BTreeMap::new(), BTreeMap::new(), BTreeSet::new());
    for (spread, constraint) in spreads.iter().flat_map(|it| it.constraints.iter().map(move |one| (it, one)))
    {
        let Some(Ok(selector)) = constraint.selector.as_ref().map(Selector::try_from) else { continue };
        let counted = index.pods.selected(&namespace.name, &selector);
        let taken: Vec<_> = counted.iter().filter_map(|pod| index.nodes.get(&pod.node)).collect();
        let key = &constraint.topology_key;
        let domains: BTreeSet<_> = taken.iter().filter_map(|node| node.labels.get(key)).collect();
        let in_empty_domain = index.nodes.iter().find(|node| {
            node.labels.get(key).is_some_and(|domain| !domains.contains(domain))
                && spread.node_selector.iter().all(|(key, value)| node.labels.get(key) == Some(value))
        });
        pods.extend(counted.into_iter().map(|pod| (&*pod.key.name, pod)));
        nodes.extend(taken.into_iter().chain(in_empty_domain).map(|node| (node.name.as_str(), node)));
        keys.extend(spread.node_selector.keys().chain([key]).cloned());
    }

    let labels =
        |node: &v1::Node| node.labels.clone().into_iter().filter(|(key, _)| keys.contains(key)).collect();
    for sent in &mut request.nodes {
        sent.labels = nodes.remove(&*sent.name).map(|node| labels(node)).unwrap_or_default();
    }
    let named =
        |node: &v1::Node| v1::Node { name: node.name.clone(), labels: labels(node), ..Default::default() };
    request.nodes.extend(nodes.into_values().map(|node| named(node)));
    pods.into_values().cloned().collect()
}
