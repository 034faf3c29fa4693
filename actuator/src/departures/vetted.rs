//! Checks a plan against its snapshot. It reads nothing else, so it runs outside the state's lock.

use std::collections::{BTreeMap, BTreeSet};

use sluice_objects::requests::pods_of;
use sluice_proto::planner::v1;

use super::{
    draft::NamespaceSnapshot,
    guard::Guard,
    job::{Job, Witness},
    watched::{Shown, Siblings},
};
use crate::termination::{Forbidden, guard};

/// What is to be done about a plan.
#[derive(Debug)]
pub struct Vetted {
    pub jobs: Vec<Job>,
    /// The witnesses of each floor that the jobs rely on.
    pub floors: Vec<Vec<Witness>>,
    pub forbidden: Vec<Forbidden>,
    pub(super) withdrawals: Vec<v1::Withdrawal>,
    pub(super) recheck_time: Option<sluice_proto::Timestamp>,
}

impl NamespaceSnapshot {
    pub fn vet(&self, plan: &v1::DeparturePlan) -> Vetted {
        let mut guard = Guard::new(&self.request);
        let (writes, mut forbidden) =
            guard::each(&plan.writes, |write, target, action| guard.check(write, target, action));
        writes.iter().for_each(|it| guard.passed(&it.write));
        let (mut follow_ups, more) = guard::each(&plan.follow_ups, |write, target, action| {
            guard.check_follow_up(write, target, action)
        });
        forbidden.extend(more);
        // One may depend on a write that is not sent.
        follow_ups.retain(|_| forbidden.is_empty());
        let is_known = |it: &&v1::Withdrawal| it.pod.as_ref().is_some_and(|pod| guard.pod(pod).is_some());
        let withdrawals = plan.withdrawals.iter().filter(is_known).cloned().collect();

        let mut floors_by_pod = BTreeMap::<_, Vec<_>>::new();
        for (number, floor) in plan.floors.iter().enumerate() {
            floor.leaving_uids.iter().for_each(|uid| floors_by_pod.entry(uid).or_default().push(number));
        }
        let mut jobs = Vec::new();
        let first = writes.len();
        for guarded in writes.into_iter().chain(follow_ups) {
            let pod = pods_of(&guarded.write).next().unwrap_or(&guarded.target).clone();
            let floors = floors_by_pod.get(&guarded.target.uid).cloned().unwrap_or_default();
            let shown = Shown::of(&guarded.write, plan, &self.request);
            let siblings = Siblings::of(&guarded.write, &self.request.pods);
            jobs.push(Job {
                ask: guard.ask(&pod).cloned(),
                is_follow_up: first <= jobs.len(),
                floors,
                shown,
                siblings,
                pod,
                guarded,
                ticket: 0,
            });
        }
        Vetted { jobs, floors: self.witnesses(plan), forbidden, withdrawals, recheck_time: plan.recheck_time }
    }

    fn witnesses(&self, plan: &v1::DeparturePlan) -> Vec<Vec<Witness>> {
        let wanted: BTreeSet<_> = plan.floors.iter().flat_map(|floor| &floor.witness_uids).collect();
        let pods: BTreeMap<_, _> =
            self.request.pods.iter().filter(|it| wanted.contains(&it.uid)).map(|it| (&it.uid, it)).collect();
        plan.floors
            .iter()
            .map(|floor| {
                floor.witness_uids.iter().filter_map(|uid| Some(Witness::of(pods.get(uid)?))).collect()
            })
            .collect()
    }
}
