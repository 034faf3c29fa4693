//! Under `externalTrafficPolicy: Local`, a node's last ready pod goes only once its leaving neighbours have gone.
//!
//! Until the balancer's health check fails, kube-proxy then sends the node's traffic to all of its terminating pods.
//! One that began to leave earlier may exit in just those seconds, however long its stop delay.

use sluice_proto::planner::v1::{PodStep, Waiver};

use crate::departure::{
    case::Case,
    decision::{Decision, Wait},
    ledger::Ledger,
    request::{Asker, Request},
    words::{blocker, end},
};

pub(super) fn decide<'a>(case: &Case<'a>, request: &Request, ledger: &Ledger<'a>) -> Decision {
    let (pod, now) = (case.pod, case.now());
    let can_wait = pod.is_in_service() && !matches!(request.asker, Asker::Owner | Asker::Shutdown);
    match ledger.floors.fallback_without(pod).filter(|&until| can_wait && now < until) {
        None => Decision::Open,
        Some(_) if request.last_wait <= now => Decision::waived(Waiver::OutOfTime, None),
        Some(until) => Decision::Wait(
            Wait::on(PodStep::Blocked, blocker::last_on_node(pod))
                .until(until.min(request.last_wait))
                .ends(until.min(request.last_wait), end::WITHOUT_WAITING),
        ),
    }
}
