//! Chooses the other pods of a review's snapshot. A review holds the state's lock, so its cost must not grow with its
//! Services.

use std::{collections::BTreeSet, sync::Arc};

use jiff::Timestamp;
use sluice_names::{self as names, Selector};
use sluice_plan::shared::{Marks, floor, is_node_local};
use sluice_proto::planner::v1;

use super::{
    draft,
    snapshot::{self, Interest},
    spread,
};
use crate::index::{Index, Key, Pod};

/// Of the pods that serve, this many more than the floor are taken, since some may be too new to keep it.
const SPARE_WITNESSES: usize = 16;
/// Under a larger budget that is spent, no review looks for a stuck pod, and the caller waits as without Sluice.
const MOST_TO_COUNT: i32 = 100;

/// `request` has only the pod under review, and `leaving` are the pods of its namespace that have a departure.
pub(super) fn complete<'a>(
    index: &Index,
    mut request: v1::PlanDeparturesRequest,
    interest: &Interest,
    leaving: impl Iterator<Item = &'a Key>,
    is_leaving: impl Fn(&Pod) -> bool,
) -> v1::PlanDeparturesRequest {
    let (namespace, labels) = (request.pods[0].namespace.clone(), request.pods[0].labels.clone());
    let draining = |pod: &Pod| {
        let is_draining = |it: &v1::NodeLifecycle| it.taints.iter().any(|it| it.key == names::DRAINING_TAINT);
        index.nodes.get(&pod.node).filter(|node| node.lifecycle.as_deref().is_some_and(is_draining))
    };
    let mut others = spread::add(index, 1, &mut request);
    let mut is_short = Marks::read(&request.pods[0], Timestamp::UNIX_EPOCH).release.is_some();
    for service in interest.services.iter().filter_map(|key| index.services.get(key)) {
        let wanted = floor(&service.message) as usize + SPARE_WITNESSES;
        let pods = index.pods.selected_by_any(&namespace, &service.selector);
        let serving = pods.filter(|pod| pod.in_service && !is_leaving(pod) && draining(pod).is_none());
        let before = others.len();
        others.extend(serving.take(wanted).cloned());
        is_short |= others.len() - before < wanted;
        // The node's last pod waits for those that are leaving beside it.
        if is_node_local(&service.message) {
            let is_selected =
                |pod: &&Arc<Pod>| index.services.selecting(pod).iter().any(|it| it.key == service.key);
            others.extend(index.pods.on_node(&request.pods[0].node_name).filter(is_selected).cloned());
        }
    }
    let budgets =
        request.budgets.iter().filter_map(|it| Some((it, Selector::try_from(it.selector.as_ref()?).ok()?)));
    let budgets: Vec<_> = budgets.filter(|(_, selector)| selector.matches(&labels)).collect();
    // Whether the pod must be replaced first, or has been, depends on all of its siblings.
    if is_short
        || budgets
            .iter()
            .any(|(budget, _)| budget.disruptions_allowed <= 0 && budget.expected_pods <= MOST_TO_COUNT)
    {
        others.extend(snapshot::siblings(index, &namespace, interest));
    }
    if budgets.iter().all(|(budget, _)| budget.expected_pods <= MOST_TO_COUNT) {
        let selected = index.pods.selected_by_any(&namespace, budgets.iter().map(|(_, selector)| selector));
        others.extend(selected.filter(|pod| is_leaving(pod)).cloned());
    } else {
        let leaving = leaving.filter_map(|key| index.pods.get(&key.namespace, &key.name));
        others.extend(leaving.filter(|pod| budgets.iter().any(|(_, it)| pod.labels.satisfy(it))).cloned());
    }

    let mut known: BTreeSet<_> = request.nodes.iter().map(|node| node.name.clone()).collect();
    for node in others.iter().filter_map(|pod| draining(pod)).filter(|node| known.insert(node.name.clone())) {
        request.nodes.push(v1::Node { labels: Default::default(), ..(**node).clone() });
    }
    draft::add_pods(&mut request, others);
    request.departed_nodes = index.nodes.departed().map(str::to_owned).collect();
    request
}
