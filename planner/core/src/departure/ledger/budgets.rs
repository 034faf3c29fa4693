//! Foresees what disruption budgets will say. The API server has the last word.

use jiff::{SignedDuration, Timestamp};
use sluice_proto::planner::v1;

use crate::{
    departure::facts::{marks::Readiness, pod::Pod, snapshot::Snapshot},
    view::clock,
};

/// How long after an eviction a budget's status may not show it yet.
const STATUS_LAG: SignedDuration = SignedDuration::from_secs(1);

/// Why budgets would refuse a pod's eviction.
#[derive(Clone)]
pub(crate) enum NoRoom<'a> {
    /// The budget's status shows room, but other pods are about to take it.
    Claimed(&'a v1::Budget),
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

impl<'a> NoRoom<'a> {
    /// The budget, if one more ready pod would make room in it.
    pub(crate) fn one_pod_short(&self) -> Option<&'a v1::Budget> {
        match *self {
            Self::Spent(budget) | Self::NeverAllows(budget) => is_met(budget).then_some(budget),
            _ => None,
        }
    }

    /// Whether it lasts until somebody changes the budget or the workload.
    pub(crate) fn is_lasting(&self) -> bool {
        matches!(self, Self::NeverAllows(_) | Self::Unhealthy(_) | Self::Failing(_) | Self::Several(_))
    }
}

/// A budget that has no room for the eviction of an unready pod.
pub(crate) struct Charge<'a> {
    pub budget: &'a v1::Budget,
    /// Whether it has another pod that serves, so that its status is only behind.
    pub will_have_room: bool,
}

/// The room in each budget, less what this plan takes.
pub(crate) struct Budgets<'a> {
    budgets: &'a [&'a v1::Budget],
    room: Vec<i64>,
    /// Fresh evictions that the status may not count yet.
    uncounted: Vec<i64>,
    counted_by: Option<Timestamp>,
    /// Pods that a budget expects although they will never be healthy again.
    finished: Vec<i32>,
    /// Its pods that serve, as the snapshot has them. The status follows these a moment later.
    serving: Vec<i64>,
    /// What its `currentHealthy` comes to once it has followed them.
    healthy: Vec<i32>,
}

impl<'a> Budgets<'a> {
    pub(crate) fn new(snapshot: &'a Snapshot<'a>) -> Self {
        let budgets = snapshot.budgets;
        let mut uncounted = vec![0; budgets.len()];
        let mut counted_by = None;
        let mut finished = vec![0; budgets.len()];
        let mut serving = vec![0; budgets.len()];
        let mut healthy = vec![0; budgets.len()];
        for pod in &snapshot.pods {
            for &budget in pod.budgets.iter().filter(|_| pod.message.ready && pod.is_live()) {
                healthy[budget] += i32::from(!lists(budgets[budget], pod));
            }
            pod.budgets.iter().for_each(|&budget| serving[budget] += i64::from(pod.is_in_service()));
            for &budget in
                pod.budgets.iter().filter(|&&it| pod.is_finished() && budgets[it].has_fixed_minimum)
            {
                finished[budget] += 1;
            }
            let end = pod.eviction_time().map(|time| clock::after(time, STATUS_LAG));
            for &budget in pod.budgets.iter().filter(|_| end > Some(snapshot.now)) {
                if !lists(budgets[budget], pod) {
                    uncounted[budget] += 1;
                    counted_by = counted_by.max(end);
                }
            }
        }
        let room = budgets.iter().map(|budget| budget.disruptions_allowed.into()).collect();
        Self { budgets, room, uncounted, counted_by, finished, serving, healthy }
    }

    pub(crate) fn no_room_for(&self, pod: &Pod) -> Option<NoRoom<'a>> {
        let index = match *pod.budgets.as_slice() {
            _ if pod.is_pending() => return None,
            [] => return None,
            [index] => index,
            ref several => {
                return Some(NoRoom::Several(several.iter().map(|&it| self.budgets[it]).collect()));
            }
        };
        let budget = self.budgets[index];
        // An eviction that the status may not count yet keeps a withdrawal from starting, but does not undo one.
        let room = self.room[index] - if pod.is_out_of_service() { 0 } else { self.uncounted[index] };
        match () {
            () if goes_free(pod, budget) => None,
            () if budget.sync_failure.is_some() && budget.disruptions_allowed <= 0 => {
                Some(NoRoom::Failing(budget))
            }
            () if budget.observed_generation < budget.generation => Some(NoRoom::Stale(budget)),
            () if has_reserved(pod, budget) => (!is_met(budget)).then_some(NoRoom::Spent(budget)),
            () if room > 0 => None,
            () if budget.disruptions_allowed > 0 => Some(NoRoom::Claimed(budget)),
            () if !pod.is_ready() => Some(NoRoom::Unhealthy(budget)),
            () if budget.desired_healthy >= budget.expected_pods.saturating_sub(self.finished[index]) => {
                Some(NoRoom::NeverAllows(budget))
            }
            () => Some(NoRoom::Spent(budget)),
        }
    }

    /// Where a budget wants no healthy pod, the Eviction API charges it even for an unready one. This is such a
    /// budget, if it would have no room left for that once the pod is unready.
    pub(crate) fn would_charge_unready(&self, pod: &Pod) -> Option<Charge<'a>> {
        let &index = pod.budgets.first()?;
        let budget = self.budgets[index];
        let own = i64::from(pod.message.ready && !has_reserved(pod, budget));
        let lacks_room =
            budget.desired_healthy <= 0 && !always_allows_unready(budget) && self.room[index] <= own;
        lacks_room
            .then(|| Charge { budget, will_have_room: self.serving[index] > pod.is_in_service().into() })
    }

    /// A withdrawn pod takes its room in every plan, for as long as its budget sees it as healthy.
    pub(crate) fn take(&mut self, pod: &Pod) {
        for &index in &pod.budgets {
            let budget = self.budgets[index];
            self.serving[index] -= i64::from(pod.is_in_service());
            // An eviction shows in the budget before it does in the pod.
            let is_charged = has_reserved(pod, budget) || (pod.is_unconfirmed() && lists(budget, pod));
            // One that needed no room was made unready without being listed, so the status may still count it as healthy.
            let may_be_counted =
                pod.marks.readiness == Some(Readiness::Held) && budget.current_healthy > self.healthy[index];
            let takes_room = may_be_counted || !goes_free(pod, budget);
            self.room[index] -= i64::from(!pod.is_pending() && takes_room && !is_charged);
        }
    }

    /// When every status has had time to count the latest evictions.
    pub(crate) fn counted_by(&self) -> Option<Timestamp> {
        self.counted_by
    }
}

/// Whether the budget's status counts the pod as gone already.
pub(crate) fn lists(budget: &v1::Budget, pod: &Pod) -> bool {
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
