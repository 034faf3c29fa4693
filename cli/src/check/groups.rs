//! Sorts a workload's pods by the Services and budgets that select them. Most workloads have one group.
//!
//! Controllers and operators give pods labels that the template lacks, such as a StatefulSet's ordinal or a leader's role.

use std::collections::BTreeMap;

use sluice_proto::planner::v1;

use super::space::Space;

pub(super) struct Group {
    /// Those of its first pod.
    pub labels: BTreeMap<String, String>,
    pub count: i64,
    /// Positions in the namespace.
    pub services: Vec<usize>,
    pub budgets: Vec<usize>,
}

/// `known` has the labels of some pods. The rest of the `replicas` are like the template.
pub(super) fn of(
    space: &Space,
    known: Vec<BTreeMap<String, String>>,
    template: &v1::Pod,
    replicas: i64,
) -> Vec<Group> {
    let rest = replicas - known.len() as i64;
    let mut alike = BTreeMap::<_, i64>::new();
    known.into_iter().for_each(|labels| *alike.entry(labels).or_default() += 1);
    let mut groups = BTreeMap::new();
    for (labels, count) in alike.into_iter().chain((rest > 0).then(|| (template.labels.clone(), rest))) {
        let services =
            Vec::from_iter(space.services.iter().filter(|it| it.selector.matches(&labels)).map(|it| it.at));
        let budgets = Vec::from_iter(
            (0..space.budgets.len()).filter(|&at| space.budgets[at].selector.matches(&labels)),
        );
        groups
            .entry((services.clone(), budgets.clone()))
            .or_insert(Group { labels, count: 0, services, budgets })
            .count += count;
    }
    let mut groups = Vec::from_iter(groups.into_values());
    // An autoscaler has it above its minimum, or a rollout is under way.
    if let Some(largest) = groups.iter_mut().max_by_key(|it| it.count).filter(|_| rest < 0) {
        largest.count = (largest.count + rest).max(1);
    }
    groups
}
