//! The marks that a pod should have. This is the only place where they are changed.

use jiff::SignedDuration;
use sluice_names as names;
use sluice_proto::planner::v1::{Severity, Waiver};

use super::{
    case::Case,
    decision::{Change, Step, Wait},
    facts::{
        answer::Answer,
        marks::{Marks, Readiness},
        node,
    },
};
use crate::view::clock;

pub(super) fn marks(case: &Case, steps: &[Step], wait: &Wait, waivers: &[Waiver]) -> Marks {
    let (pod, now) = (case.pod, case.now());
    let mut marks = Marks { requests: case.requests.clone(), ..pod.marks.clone() };
    for step in steps {
        let Step::Mark(change) = step else { continue };
        match change {
            Change::StartWaiting => _ = marks.waiting_since.get_or_insert(now),
            Change::StopWaiting => marks.waiting_since = None,
            Change::Release(release) => {
                let (release, requests) = (Some(release.clone()), marks.requests);
                marks = Marks { waiting_since: Some(now), release, requests, ..Marks::default() };
            }
            Change::GiveBack => {
                // Even with no replacement in sight, since the pod watch may be behind. Once the watch shows this
                // patch, it has shown every pod that the ReplicaSet made before.
                marks.given_back = (pod.is_released() && pod.home.is_some()).then_some(now);
                marks.release = None;
                marks.removed_labels.clear();
            }
            Change::AwaitSpare => {}
            Change::ReleaseFailed => marks.release_failed = Some(now),
            Change::Settled => marks.given_back = None,
            Change::Withdraw { since, removed_labels, hold_until } => {
                (marks.withdrawn, marks.removed_labels) = (Some(*since), removed_labels.clone());
                (marks.held, marks.hold_until) = (hold_until.is_some(), *hold_until);
                (marks.evicting, marks.waivers) = (None, Vec::new());
                if marks.held && pod.message.ready {
                    marks.readiness = Some(Readiness::Held);
                }
            }
            Change::AwaitCaller => {
                (marks.evicting, marks.waivers) = (marks.evicting.or(Some(now)), waivers.to_vec())
            }
            Change::PutBack => {
                (marks.withdrawn, marks.evicting, marks.hold_until, marks.held) = (None, None, None, false);
                (marks.removed_labels, marks.waivers) = Default::default();
                marks.readiness =
                    marks.readiness.filter(|_| pod.is_live()).map(|_| Readiness::Restoring(now));
            }
            Change::Restored => marks.readiness = None,
            Change::DropPromise => marks.requests = None,
            Change::Measured => marks.measure = None,
            Change::Clear => marks = Marks { requests: marks.requests, ..Marks::default() },
        }
    }
    // A give-back that got no answer may still land. Once it is no longer wanted, any change makes it conflict.
    let is_unanswered =
        pod.history.refused_write.as_ref().is_some_and(|it| Answer::of(it) == Answer::Unknown);
    if is_unanswered && pod.is_released() && marks == pod.marks {
        marks.waiting_since =
            Some(clock::after(marks.waiting_since.unwrap_or(now), SignedDuration::from_millis(1)));
    }
    // The short waits are left out, since each change of the message costs a write.
    if let Some(requests) = marks.requests.as_mut().filter(|it| !it.requesters.is_empty())
        && let Some(blocker) = wait.blockers.iter().find(|it| it.severity() > Severity::Detail)
    {
        requests.waits_for = Some(blocker.message.clone());
    }
    let may_add = |key: &&str| pod.annotation(key).is_none() || pod.marks.added.contains(*key);
    marks.added = annotations_to_add(case, &marks).filter(may_add).map(String::from).collect();
    marks
}

/// What other programs must be told of a pod with these marks.
fn annotations_to_add(case: &Case, marks: &Marks) -> impl Iterator<Item = &'static str> + use<> {
    let is_autoscalers =
        marks.release.is_some() && marks.requests.as_ref().is_some_and(|it| it.awaits_autoscaler(case.now()));
    let is_scaling_down = case.standing_requests().is_some()
        && case
            .snapshot
            .node_of(case.pod)
            .is_some_and(|it| node::taint(it, names::AUTOSCALER_TAINT).is_some());
    [
        // cluster-autoscaler takes a pod whose controller is a Deployment for one that nothing would recreate.
        (names::SAFE_TO_EVICT, is_autoscalers),
        // It also looks for room for each pod on a node that it drains, and would add a node for this one although
        // the replacement has its own. Once the taint is gone, this would make the node look empty. And each attempt
        // lists its pods after it has set the taint, and does not wait for a DaemonSet's, so the eviction must come first.
        (names::DAEMONSET_POD, is_autoscalers && is_scaling_down),
        // The pod was refused or never evicted, so it is the replacement that the ReplicaSet is to delete.
        (names::DELETION_COST, marks.given_back.is_some() && !marks.is_out_of_service()),
        (names::DELETION_COST, marks.given_back.is_none() && marks.release.is_none() && case.is_spare),
    ]
    .into_iter()
    .filter_map(|(key, is_wanted)| is_wanted.then_some(key))
}
