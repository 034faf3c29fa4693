//! Puts a plan's writes in order: each pod's first, then those to budgets, then the rest.
//!
//! A budget takes one write at a time, since each carries its resourceVersion. So the pods that take room in one plan
//! share a write, and go through the rest of their withdrawal together.

use std::collections::BTreeMap;

use sluice_proto::planner::v1::{self, TerminationWrite as Write, termination_write::Action};

use crate::departure::{case::Case, facts::snapshot::Snapshot};

pub(crate) struct Order<'a> {
    first: Vec<Write>,
    /// By the budget's name. `None` stands for an earlier plan's write that is still on its way.
    to_budgets: BTreeMap<&'a str, Option<Shared>>,
    last: Vec<Write>,
}

struct Shared {
    write: Write,
    /// Whether one of its pods has an earlier write in this plan.
    follows: bool,
}

impl<'a> Order<'a> {
    pub(crate) fn new(snapshot: &'a Snapshot<'a>) -> Self {
        let pending = snapshot.pods.iter().filter_map(|pod| pod.history.pending_write.as_ref());
        let to_budgets = pending.filter(|write| matches!(write.action, Some(Action::Reserve(_))));
        let to_budgets = to_budgets.filter_map(|write| Some((&*write.target.as_ref()?.name, None))).collect();
        Self { first: Vec::new(), to_budgets, last: Vec::new() }
    }

    /// Takes one pod's writes, up to one that its budget must leave for a later plan. Returns how many it took.
    pub(in crate::departure) fn add(&mut self, case: &Case<'a>, writes: &[Write]) -> usize {
        for (place, write) in writes.iter().enumerate() {
            match (&write.action, case.snapshot.budget_of(case.pod)) {
                (Some(Action::Reserve(own)), Some(budget)) => match self.share(budget, write, own) {
                    Some(shared) => shared.follows |= place > 0,
                    None => return place,
                },
                _ if place == 0 => self.first.push(write.clone()),
                _ => self.last.push(write.clone()),
            }
        }
        writes.len()
    }

    fn share(&mut self, budget: &'a v1::Budget, write: &Write, own: &v1::Reservation) -> Option<&mut Shared> {
        let is_first = !self.to_budgets.contains_key(&*budget.name);
        let first = || Some(Shared { write: write.clone(), follows: false });
        let shared = self.to_budgets.entry(&budget.name).or_insert_with(first).as_mut()?;
        if !is_first {
            let Some(Action::Reserve(all)) = &mut shared.write.action else { return None };
            let cost = budget.disruptions_allowed.saturating_sub(own.disruptions_allowed);
            if all.time != own.time || all.disruptions_allowed < cost {
                return None;
            }
            all.disruptions_allowed -= cost;
            all.other_pods.extend(own.pod.clone());
        }
        Some(shared)
    }

    /// The plan's `writes` and its `follow_ups`.
    pub(crate) fn finish(mut self) -> (Vec<Write>, Vec<Write>) {
        let mut follow_ups = Vec::new();
        for Shared { write, follows } in self.to_budgets.into_values().flatten() {
            if follows { &mut follow_ups } else { &mut self.first }.push(write);
        }
        follow_ups.append(&mut self.last);
        (self.first, follow_ups)
    }
}
