//! A budget takes one write at a time, since each carries its resourceVersion. So the pods that take room in one plan
//! share a write, and go through the rest of their withdrawal together.

use std::collections::BTreeMap;

use sluice_proto::planner::v1::{self, termination_write::Action};

use crate::departure::{case::Case, facts::snapshot::Snapshot};

/// By the budget's name. `None` stands for an earlier plan's write that is still on its way.
pub(crate) struct Reservations(BTreeMap<String, Option<v1::TerminationWrite>>);

impl Reservations {
    pub(crate) fn new(snapshot: &Snapshot) -> Self {
        let pending = snapshot.pods.iter().filter_map(|pod| pod.history.pending_write.as_ref());
        let to_budgets = pending.filter(|write| matches!(write.action, Some(Action::Reserve(_))));
        Self(to_budgets.filter_map(|write| Some((write.target.as_ref()?.name.clone(), None))).collect())
    }

    /// Keeps a write to a budget, or leaves it for a later plan. Any other write is returned.
    pub(in crate::departure) fn add(
        &mut self,
        case: &Case,
        write: v1::TerminationWrite,
    ) -> Option<v1::TerminationWrite> {
        let (Some(Action::Reserve(own)), Some(budget)) = (&write.action, case.snapshot.budget_of(case.pod))
        else {
            return Some(write);
        };
        let cost = budget.disruptions_allowed.saturating_sub(own.disruptions_allowed);
        match self.0.get_mut(&budget.name) {
            None => drop(self.0.insert(budget.name.clone(), Some(write))),
            Some(Some(v1::TerminationWrite { action: Some(Action::Reserve(first)), .. }))
                if first.time == own.time && cost <= first.disruptions_allowed =>
            {
                first.disruptions_allowed -= cost;
                first.other_pods.extend(own.pod.clone());
            }
            Some(_) => {}
        }
        None
    }

    pub(crate) fn into_writes(self) -> impl Iterator<Item = v1::TerminationWrite> {
        self.0.into_values().flatten()
    }
}
