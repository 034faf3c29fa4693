//! Budgets that refuse every eviction, or that keep a drainer from even trying.

use std::collections::BTreeSet;

use super::{
    census::Census,
    finding::{Cause, Finding, Outcome, TightBudget},
    rehearsal::Drain,
    remedy::{self, word},
    space::Space,
    workload::Workload,
};

pub(super) fn refusal(space: &Space, drains: &[Drain]) -> Option<Finding> {
    let name = |&at: &usize| space.budgets[at].message.name.as_str();
    let (reason, message, remedy) = match drains.iter().find(|it| it.last.is_refused)?.group.budgets[..] {
        [] => return None,
        [at] => (
            "BudgetNeverAllows",
            format!("The budget {} allows no disruption even with every pod ready.", name(&at)),
            remedy::loosen(space, &space.budgets[at]),
        ),
        ref several @ [.., last] => (
            "SeveralBudgets",
            format!(
                "The API server evicts no pod that has more than one budget: {}.",
                Vec::from_iter(several.iter().map(name)).join(", ")
            ),
            format!(
                "# Keep the strictest, and delete the others.\nkubectl -n {} delete pdb {}",
                space.name,
                word(name(&last))
            ),
        ),
    };
    Some(Finding::new(reason, &[Cause::Drain], Outcome::Blocked, message, remedy))
}

/// Those of these workloads' budgets that allow no disruption.
pub(super) fn tight<'a>(
    space: &Space,
    census: &Census,
    workloads: impl Iterator<Item = &'a Workload<'a>>,
) -> Vec<TightBudget> {
    let chosen: BTreeSet<_> = workloads.flat_map(|workload| &workload.budgets).collect();
    let message = "It allows no disruption even with every pod ready. Karpenter, cluster-autoscaler and AKS upgrades \
                   then send no eviction at all, so Sluice is never asked.";
    let describe = |&at: &usize| TightBudget {
        namespace: space.name.into(),
        name: space.budgets[at].message.name.clone(),
        message: message.into(),
        remedy: remedy::loosen(space, &space.budgets[at]),
    };
    chosen.into_iter().filter(|&&at| census.disruptions_allowed(at) <= 0).map(describe).collect()
}
