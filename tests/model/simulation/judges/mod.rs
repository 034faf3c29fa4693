//! Sluice's promises, each worked out from the store and from what callers were told.
//!
//! A write that costs a pod is a `case`. It is judged by whether somebody asked for it (`answers`), by its
//! `budgets`, and by its `traffic`. A rule that it breaks is excused only by one of the `waivers`, or because
//! somebody else changed the cluster after Sluice's `view` of it.

mod answers;
mod balancers;
mod budgets;
mod case;
pub(crate) mod departures;
mod give_backs;
pub(crate) mod nodes;
pub(crate) mod slices;
mod traffic;
mod view;
mod waivers;

use jiff::SignedDuration;
pub(crate) use view::{DEADLINE, DRAIN, is_draining};
pub(crate) use waivers::SPOT_TAINT;

use self::{
    answers::Answers,
    case::{Case, Waived},
    give_backs::GiveBacks,
    waivers::Causes,
};
use crate::simulation::{
    cluster::{Kind, Store, Verb},
    scenario::{Landed, Violation, require},
};

/// The judges that have to remember.
pub(crate) struct Judges {
    /// The actuator's `--replacement-timeout`.
    patience: SignedDuration,
    pub(crate) answers: Answers,
    give_backs: GiveBacks,
    waived: Waived,
}

impl Judges {
    pub(crate) fn new(patience: SignedDuration) -> Self {
        Self {
            patience,
            answers: Answers::default(),
            give_backs: GiveBacks::default(),
            waived: Waived::new(),
        }
    }

    pub(crate) fn judge(&mut self, store: &Store, write: &Landed) -> Result<(), Violation> {
        balancers::judge(store, write)?;
        let Some(entry) = store.since(Kind::Pod, write.position).next() else { return Ok(()) };
        self.give_backs.note(store, entry, write.decision);
        let Some(case) = Case::of(store, entry, write.decision, &self.waived) else { return Ok(()) };
        let (pod, options) = (case.pod, write.request.delete_options());
        require(options["gracePeriodSeconds"] != 0, || format!("grace 0 for {pod}"))?;
        if write.request.verb == Verb::Evict && write.request.is_from_sluice() {
            self.answers.judge(&case)?;
        }
        let causes = Causes::new(&case, &self.answers, self.patience, Some(write.request));
        if write.request.verb == Verb::Delete {
            causes.excuse(waivers::Rule::NoDelete, format!("{pod} was deleted with no deadline"))?;
        }
        budgets::judge(&case, &causes)?;
        traffic::judge(&case, &causes)?;
        if !write.decision.waivers.is_empty() {
            self.waived.insert(entry.position, write.decision.waivers.clone());
        }
        Ok(())
    }

    /// Judges what the controllers have done since this place in the log.
    pub(crate) fn judge_round(&mut self, store: &Store, position: usize) -> Result<(), Violation> {
        for (entry, give_back) in self.give_backs.deletions(store, position) {
            let Some(case) = Case::of(store, entry, &give_back.decision, &self.waived) else { continue };
            if give_back.is_the_cause(&case) {
                give_back.judge(&case)?;
                traffic::judge(&case, &Causes::new(&case, &self.answers, self.patience, None))?;
            }
        }
        Ok(())
    }
}
