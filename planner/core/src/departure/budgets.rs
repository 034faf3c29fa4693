//! Foresees what disruption budgets will say. The API server has the last word.

use jiff::{SignedDuration, Timestamp};
use sluice_proto::planner::v1;

use super::{marks::Readiness, pod::Pod, snapshot::Snapshot};
use crate::view::clock;

/// How long after an eviction a budget's status may not show it yet.
const STATUS_LAG: SignedDuration = SignedDuration::from_secs(1);

/// Why budgets would refuse a pod's eviction.
#[derive(Clone)]
pub(super) enum NoRoom<'a> {
    /// The budget has room, but other pods have been promised it.
    Promised(&'a v1::Budget),
    Spent(&'a v1::Budget),
    /// It wants every pod that it expects.
    NeverAllows(&'a v1::Budget),
    /// The pod is not ready, and the budget protects it all the same.
    Unhealthy(&'a v1::Budget),
    /// Its status is older than its spec.
    Stale(&'a v1::Budget),
    /// The disruption controller cannot work out its status.
    Failing(&'a v1::Budget),
    /// The Eviction API refuses a pod that has more than one.
    Several(Vec<&'a v1::Budget>),
}

impl NoRoom<'_> {
    /// Whether one more ready pod would make room.
    pub(super) fn is_one_pod_short(&self) -> bool {
        matches!(self, Self::Promised(budget) | Self::Spent(budget) | Self::NeverAllows(budget) if is_met(budget))
    }

    /// Whether it lasts until somebody changes the budget or the workload.
    pub(super) fn is_lasting(&self) -> bool {
        matches!(self, Self::NeverAllows(_) | Self::Unhealthy(_) | Self::Failing(_) | Self::Several(_))
    }
}

/// The room in each budget, less what this plan takes.
pub(super) struct Budgets<'a> {
    budgets: &'a [&'a v1::Budget],
    room: Vec<i64>,
    /// Fresh evictions that the status may not count yet.
    in_doubt: Vec<i64>,
    doubt_ends: Option<Timestamp>,
    /// Pods that a budget expects although they will never be healthy again.
    finished: Vec<i32>,
}

impl<'a> Budgets<'a> {
    pub(super) fn new(snapshot: &'a Snapshot<'a>) -> Self {
        let budgets = snapshot.budgets;
        let mut in_doubt = vec![0; budgets.len()];
        let mut doubt_ends = None;
        let mut finished = vec![0; budgets.len()];
        for pod in &snapshot.pods {
            for &budget in
                pod.budgets.iter().filter(|&&it| pod.is_finished() && budgets[it].has_fixed_minimum)
            {
                finished[budget] += 1;
            }
            let end = pod.eviction_time().map(|time| clock::after(time, STATUS_LAG));
            for &budget in pod.budgets.iter().filter(|_| end > Some(snapshot.now)) {
                if !lists(budgets[budget], pod) {
                    in_doubt[budget] += 1;
                    doubt_ends = doubt_ends.max(end);
                }
            }
        }
        let room = budgets.iter().map(|budget| budget.disruptions_allowed.into()).collect();
        Self { budgets, room, in_doubt, doubt_ends, finished }
    }

    pub(super) fn no_room_for(&self, pod: &Pod) -> Option<NoRoom<'a>> {
        let index = match *pod.budgets.as_slice() {
            _ if pod.is_pending() => return None,
            [] => return None,
            [index] => index,
            ref several => {
                return Some(NoRoom::Several(several.iter().map(|&it| self.budgets[it]).collect()));
            }
        };
        let budget = self.budgets[index];
        // A doubt keeps a withdrawal from starting, but does not undo one.
        let room = self.room[index] - if pod.is_out_of_service() { 0 } else { self.in_doubt[index] };
        match () {
            () if goes_free(pod, budget) => None,
            () if budget.sync_failure.is_some() && budget.disruptions_allowed <= 0 => {
                Some(NoRoom::Failing(budget))
            }
            () if budget.observed_generation < budget.generation => Some(NoRoom::Stale(budget)),
            () if has_reserved(pod, budget) => (!is_met(budget)).then_some(NoRoom::Spent(budget)),
            () if room > 0 => None,
            () if budget.disruptions_allowed > 0 => Some(NoRoom::Promised(budget)),
            () if !pod.is_ready() => Some(NoRoom::Unhealthy(budget)),
            () if budget.desired_healthy >= budget.expected_pods.saturating_sub(self.finished[index]) => {
                Some(NoRoom::NeverAllows(budget))
            }
            () => Some(NoRoom::Spent(budget)),
        }
    }

    /// Whether the Eviction API would still let the pod go once it is unready. Where a budget wants no healthy
    /// pod, it charges even an unready one, so there must be room for that too.
    pub(super) fn would_let_go_unready(&self, pod: &Pod) -> bool {
        pod.budgets.iter().all(|&index| {
            let budget = self.budgets[index];
            budget.desired_healthy > 0 || always_allows_unready(budget) || self.room[index] > 1
        })
    }

    /// A withdrawn pod takes its room in every plan, for as long as its budget sees it as healthy.
    pub(super) fn take(&mut self, pod: &Pod) {
        for &index in &pod.budgets {
            let budget = self.budgets[index];
            self.room[index] -=
                i64::from(!pod.is_pending() && !goes_free(pod, budget) && !has_reserved(pod, budget));
        }
    }

    /// When room that is in doubt can be used.
    pub(super) fn doubt_ends(&self) -> Option<Timestamp> {
        self.doubt_ends
    }
}

/// Whether the budget's status counts the pod as gone already.
pub(super) fn lists(budget: &v1::Budget, pod: &Pod) -> bool {
    budget.disrupted_pods.contains(&pod.message.name)
}

fn has_reserved(pod: &Pod, budget: &v1::Budget) -> bool {
    pod.marks.readiness == Some(Readiness::Held) && lists(budget, pod)
}

/// Whether the Eviction API lets an unready pod go without spending the budget.
fn goes_free(pod: &Pod, budget: &v1::Budget) -> bool {
    !pod.message.ready && ((is_met(budget) && budget.desired_healthy > 0) || always_allows_unready(budget))
}

fn is_met(budget: &v1::Budget) -> bool {
    budget.current_healthy >= budget.desired_healthy
}

fn always_allows_unready(budget: &v1::Budget) -> bool {
    budget.unhealthy_pod_eviction_policy == "AlwaysAllow"
}
