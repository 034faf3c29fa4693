//! Adds up one namespace's pods for each Service, budget and quota.

use super::{
    groups::Group,
    space::{Service, Space, within},
    workload::Workload,
};

pub(super) struct Census<'a> {
    /// For each Service, the groups that it selects.
    pub selected: Vec<Vec<&'a Group>>,
    /// For each budget, how many pods it expects and how many of them it wants healthy.
    pub budgets: Vec<(i64, i64)>,
    /// A quota's name, one of its resources, and how much of that is left.
    room: Vec<(&'a str, &'a str, f64)>,
}

impl<'a> Census<'a> {
    pub(super) fn of(space: &'a Space, workloads: &'a [Workload]) -> Self {
        let mut selected = vec![Vec::new(); space.services.len()];
        // For each budget, its pods at the autoscalers' minimum, and how many more it has now.
        let mut counts = vec![(0, 0); space.budgets.len()];
        for workload in workloads {
            for group in &workload.groups {
                group.services.iter().for_each(|&at| selected[at].push(group));
                group.budgets.iter().for_each(|&at| counts[at].0 += group.count);
            }
            workload.budgets.iter().for_each(|&at| counts[at].1 += workload.above_minimum);
        }
        let budgets = space.budgets.iter().zip(counts).map(|(budget, (declared, above_minimum))| {
            let status = &budget.message;
            // The disruption controller knows every kind of owner, so its count is believed.
            match i64::from(status.expected_pods) {
                counted @ 1.. if status.observed_generation >= status.generation && above_minimum == 0 => {
                    (counted, status.desired_healthy.into())
                }
                _ => (declared, budget.limits.desired_healthy(declared)),
            }
        });
        let declared =
            |resource: &str| workloads.iter().map(|it| it.spec.usage(resource) * it.replicas as f64).sum();
        let room = within(&space.manifests.quotas, space.name).flat_map(|quota| {
            let left = move |(resource, limit, used): (_, f64, Option<f64>)| {
                (quota.metadata.name.as_str(), resource, limit - used.unwrap_or_else(|| declared(resource)))
            };
            quota.limits().map(left)
        });
        Self { selected, budgets: budgets.collect(), room: room.collect() }
    }

    pub(super) fn serving(&self, service: &Service) -> i64 {
        self.selected[service.at].iter().map(|it| it.count).sum()
    }

    /// How many of the budget's pods may be evicted at once while all are ready.
    pub(super) fn disruptions_allowed(&self, budget: usize) -> i64 {
        let (expected, desired) = self.budgets[budget];
        expected - desired
    }

    /// The name of a quota that has no room for one more of the workload's pods.
    pub(super) fn full_quota(&self, workload: &Workload) -> Option<&'a str> {
        // Sums of thousandths of a core are not exact.
        let is_short =
            |(_, resource, left): &&(_, &str, f64)| workload.spec.usage(resource) > left.max(0.0) + 1e-6;
        self.room.iter().find(is_short).map(|(name, ..)| *name)
    }
}
