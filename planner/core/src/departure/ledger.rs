//! What a namespace can spare. Each departure spends from it in turn, so that no two count on the same room.

use foldhash::HashSet;

use super::{
    budgets::Budgets, floors::Floors, pod::Pod, snapshot::Snapshot, surge::Surge, trouble::Troubles,
};

pub(crate) struct Ledger<'a> {
    pub(super) floors: Floors<'a>,
    pub(super) budgets: Budgets<'a>,
    pub(super) surge: Surge<'a>,
    pub(super) troubles: Troubles<'a>,
    taken: HashSet<&'a str>,
}

impl<'a> Ledger<'a> {
    pub(crate) fn new(snapshot: &'a Snapshot<'a>) -> Self {
        Self {
            floors: Floors::new(snapshot),
            budgets: Budgets::new(snapshot),
            surge: Surge::new(snapshot),
            troubles: Troubles::new(snapshot),
            taken: HashSet::default(),
        }
    }

    /// Counts the pod as gone from its Services and its budget. Doing so twice changes nothing.
    pub(super) fn take(&mut self, pod: &Pod<'a>) {
        if pod.is_live() && self.taken.insert(pod.name()) {
            self.floors.take(pod);
            self.budgets.take(pod);
        }
    }

    pub(super) fn has_taken(&self, pod: &Pod<'a>) -> bool {
        self.taken.contains(pod.name())
    }

    /// How many ready endpoints the Service at this position has left.
    pub(crate) fn in_service(&self, service: usize) -> u32 {
        self.floors.in_service(service)
    }
}
