//! Foresees what disruption budgets will say. The API server has the last word.

use jiff::{SignedDuration, Timestamp};
use sluice_proto::planner::v1::{self, PodPhase};

use super::{clock, pod::Pod, snapshot::Snapshot};

/// How long after an eviction a budget's status may not show it yet.
const STATUS_LAG: SignedDuration = SignedDuration::from_secs(1);

/// Why budgets hold a pod.
#[derive(Clone)]
pub(super) enum Hold<'a> {
    /// The budget has room, but other pods have been promised it.
    Reserved(&'a v1::Budget),
    Spent(&'a v1::Budget),
    /// It wants every pod that it expects.
    NeverAllows(&'a v1::Budget),
    /// The pod is not ready, and the budget protects it all the same.
    Unhealthy(&'a v1::Budget),
    /// Its status is older than its spec.
    Stale(&'a v1::Budget),
    /// The Eviction API refuses a pod that has more than one.
    Several(Vec<&'a v1::Budget>),
}

/// The room in each budget, less what this plan takes.
pub(super) struct Budgets<'s, 'a> {
    budgets: &'s [&'a v1::Budget],
    room: Vec<i64>,
    /// Fresh evictions that the status may not count yet.
    in_doubt: Vec<i64>,
    doubt_ends: Option<Timestamp>,
}

impl<'s, 'a> Budgets<'s, 'a> {
    pub(super) fn new(snapshot: &'s Snapshot<'a>) -> Self {
        let budgets = &snapshot.budgets;
        let mut in_doubt = vec![0; budgets.len()];
        let mut doubt_ends = None;
        for pod in &snapshot.pods {
            let end = pod.eviction_time().map(|time| clock::after(time, STATUS_LAG));
            for &budget in pod.budgets.iter().filter(|_| end > Some(snapshot.now)) {
                if !budgets[budget].disrupted_pods.contains(&pod.message.name) {
                    in_doubt[budget] += 1;
                    doubt_ends = doubt_ends.max(end);
                }
            }
        }
        let room = budgets.iter().map(|budget| budget.disruptions_allowed.into()).collect();
        Self { budgets, room, in_doubt, doubt_ends }
    }

    pub(super) fn hold(&self, pod: &Pod) -> Option<Hold<'a>> {
        let index = match *pod.budgets.as_slice() {
            _ if pod.message.phase() == PodPhase::Pending => return None,
            [] => return None,
            [index] => index,
            ref several => return Some(Hold::Several(several.iter().map(|&it| self.budgets[it]).collect())),
        };
        let budget = self.budgets[index];
        // A doubt keeps a withdrawal from starting, but does not undo one.
        let room = self.room[index] - if pod.is_withdrawn() { 0 } else { self.in_doubt[index] };
        match () {
            () if goes_free(pod, budget) => None,
            () if budget.observed_generation < budget.generation => Some(Hold::Stale(budget)),
            () if room > 0 => None,
            () if budget.disruptions_allowed > 0 => Some(Hold::Reserved(budget)),
            () if !pod.message.ready => Some(Hold::Unhealthy(budget)),
            () if budget.desired_healthy >= budget.expected_pods => Some(Hold::NeverAllows(budget)),
            () => Some(Hold::Spent(budget)),
        }
    }

    /// A withdrawn pod takes its room in every plan, since its budget still sees it as healthy.
    pub(super) fn take(&mut self, pod: &Pod) {
        for &index in &pod.budgets {
            let counts = pod.message.phase() != PodPhase::Pending && !goes_free(pod, self.budgets[index]);
            self.room[index] -= i64::from(counts);
        }
    }

    /// When room that is in doubt can be used.
    pub(super) fn doubt_ends(&self) -> Option<Timestamp> {
        self.doubt_ends
    }
}

/// Whether the Eviction API lets an unready pod go without spending the budget.
fn goes_free(pod: &Pod, budget: &v1::Budget) -> bool {
    let is_met = budget.current_healthy >= budget.desired_healthy && budget.desired_healthy > 0;
    !pod.message.ready && (is_met || budget.unhealthy_pod_eviction_policy == "AlwaysAllow")
}
