//! The ledger as a whole.

use foldhash::HashMap;

use super::{budgets::Budgets, floors::Floors, spares::Spares, surge::Surge, trouble::Troubles};
use crate::departure::facts::{pod::Pod, snapshot::Snapshot};

pub(crate) struct Ledger<'a> {
    pub(crate) floors: Floors<'a>,
    pub(crate) budgets: Budgets<'a>,
    pub(crate) surge: Surge<'a>,
    pub(crate) spares: Spares<'a>,
    pub(crate) troubles: Troubles<'a>,
    /// How many more pods may be held unready.
    pub(crate) free_holds: u32,
    /// The pods that count as gone, each with its place in the order of taking.
    taken: HashMap<&'a str, usize>,
}

impl<'a> Ledger<'a> {
    pub(crate) fn new(snapshot: &'a Snapshot<'a>) -> Self {
        Self {
            floors: Floors::new(snapshot),
            budgets: Budgets::new(snapshot),
            surge: Surge::new(snapshot),
            spares: Spares::new(snapshot),
            troubles: Troubles::new(snapshot),
            free_holds: u32::MAX,
            taken: HashMap::default(),
        }
    }

    /// Counts the pod as gone from its Services and its budget. Doing so twice changes nothing.
    pub(crate) fn take(&mut self, pod: &Pod<'a>) {
        if self.note_taken(pod) {
            self.floors.take(pod);
            self.budgets.take(pod);
        }
    }

    /// Counts the pod as gone from its Services alone.
    pub(crate) fn take_from_floors(&mut self, pod: &Pod<'a>) {
        if self.note_taken(pod) {
            self.floors.take(pod);
        }
    }

    /// Whether the pod counted until now.
    fn note_taken(&mut self, pod: &Pod<'a>) -> bool {
        let place = self.taken.len();
        pod.is_live() && *self.taken.entry(pod.name()).or_insert(place) == place
    }

    /// How many pods were taken before this one. One that stays comes after all.
    pub(crate) fn place(&self, pod: &Pod<'a>) -> usize {
        self.taken.get(pod.name()).copied().unwrap_or(usize::MAX)
    }

    /// How many ready endpoints the Service at this position has left.
    pub(crate) fn in_service(&self, service: usize) -> u32 {
        self.floors.in_service(service)
    }
}
