//! Budgets that keep a drainer from even trying.

use super::{
    finding::{TightBudget, word},
    space::{Budget, Space},
    workload::Workload,
};

/// How many more ready pods the budget wants than it has when every pod is ready. Below zero, it has room.
///
/// A budget that the disruption controller has counted is taken at its word, since that knows every controller.
pub(super) fn excess(budget: &Budget, declared_pods: i64) -> Option<i64> {
    let status = &budget.message;
    match i64::from(status.expected_pods) {
        counted @ 1.. if status.observed_generation >= status.generation => {
            Some(i64::from(status.desired_healthy) - counted)
        }
        _ => (declared_pods > 0).then(|| budget.limits.desired_healthy(declared_pods) - declared_pods),
    }
}

pub(super) fn loosen(space: &Space, budget: &Budget) -> String {
    let patch = r#"{"spec":{"minAvailable":null,"maxUnavailable":1}}"#;
    format!("kubectl -n {} patch pdb {} --type=merge -p '{patch}'", space.name, word(&budget.message.name))
}

/// The tight budgets of these workloads. `excesses` has the [`excess`] of each of the namespace's budgets.
pub(super) fn tight<'a>(
    space: &Space,
    workloads: impl Iterator<Item = &'a Workload<'a>>,
    excesses: &[Option<i64>],
) -> Vec<TightBudget> {
    let mut chosen = vec![false; space.budgets.len()];
    workloads.flat_map(|workload| &workload.budgets).for_each(|&at| chosen[at] = true);
    let tight = space.budgets.iter().enumerate().filter(|&(at, _)| chosen[at] && excesses[at] >= Some(0));
    let describe = |(_, budget): (_, &Budget)| {
        TightBudget {
        namespace: space.name.into(),
        name: budget.message.name.clone(),
        message: "It allows no disruption even with every pod ready. Karpenter, cluster-autoscaler and AKS upgrades \
                  then send no eviction at all, so Sluice is never asked."
            .into(),
        remedy: format!(
            "# With admission on, Sluice keeps a Service's last endpoint without it.\n{}",
            loosen(space, budget)
        ),
    }
    };
    tight.map(describe).collect()
}

/// The [`excess`] of each of the namespace's budgets.
pub(super) fn excesses(space: &Space, workloads: &[Workload]) -> Vec<Option<i64>> {
    let mut pods = vec![0; space.budgets.len()];
    for workload in workloads {
        workload.budgets.iter().for_each(|&at| pods[at] += workload.replicas);
    }
    space.budgets.iter().zip(pods).map(|(budget, pods)| excess(budget, pods)).collect()
}
