//! No pod begins to leave while a sibling goes back to its ReplicaSet.
//!
//! That ReplicaSet is about to delete a pod, and nobody knows which. It would pick one that has just been made unready,
//! and the one that it picks keeps no floor.

use sluice_proto::planner::v1::PodStep;

use crate::departure::{
    case::Case,
    decision::{Decision, Wait},
    ledger::Ledger,
    request::Request,
    words::blocker,
};

pub(super) fn decide<'a>(case: &Case<'a>, request: &Request, ledger: &Ledger<'a>) -> Decision {
    let pod = case.pod;
    let can_wait = pod.is_in_service() && !pod.is_going_back() && case.now() < request.last_wait;
    match can_wait && ledger.floors.has_give_back(pod) {
        true => Decision::Wait(
            Wait::on(PodStep::Blocked, blocker::sibling_going_back(pod)).until(request.last_wait),
        ),
        false => Decision::Open,
    }
}
