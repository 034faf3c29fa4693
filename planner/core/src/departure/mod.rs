//! One pod's departure: wait for others to take its place, withdraw it, evict it.
//!
//! A node's drain or someone else's eviction asks for it. Its progress is stored on the pod, so each plan starts
//! from nothing but its snapshot and takes one step. A namespace is planned alone.
//!
//! 1. `snapshot` checks the request, and `selection` finds what selects each `pod`.
//! 2. `phase` reads where the pod stands from its `marks`.
//! 3. `demand` says who wants it gone.
//! 4. `verdict` says what it should do now, given the `ledger` of `floors`, `budgets` and `surge`. For that,
//!    `waiting` says whether others may yet take its place, and `ladder` how it can be withdrawn.
//! 5. `step` takes it from its phase towards that verdict, by the moves in `act` and `readiness`.
//! 6. `plan` turns each `outcome` into at most one write.
//!
//! `blocker` and `notes` hold the words, for which `trouble` finds the pod that does not come. `spread` says
//! whether a release could skew the scheduler. `review` answers someone else's eviction by the same rules.

mod act;
mod answer;
mod blocker;
mod budgets;
mod case;
mod deadline;
mod demand;
mod floors;
mod ladder;
mod ledger;
mod marks;
mod notes;
mod outcome;
mod patch;
mod phase;
mod pin;
mod plan;
mod pod;
mod readiness;
mod requests;
mod review;
mod selection;
mod service;
mod snapshot;
mod spread;
mod step;
mod surge;
mod trouble;
mod verdict;
mod waiting;

pub use answer::{Answer, Refuser};
pub(crate) use case::Ask;
pub(crate) use deadline::delete_time;
pub(crate) use ledger::Ledger;
pub use marks::{Marks, Release, TEMPLATE_HASH, is_template_hash, takes_out_of_service};
pub use pin::Pin;
pub(crate) use plan::{plan, precedence, rehearse};
pub(crate) use pod::Pod;
pub use readiness::HOLD_SECONDS;
pub use requests::{Requester, Requests, is_closed};
pub use review::{Begun, Eviction, OVERDUE, PACE, Review, Ruling, review};
pub use service::{is_node_local, sleep_seconds, withdraw_delay};
use sluice_proto::planner::v1::{DeparturePlan, PlanDeparturesRequest};
pub use snapshot::opts_out;
pub(crate) use snapshot::{Cluster, Lists, Snapshot};
pub use surge::{lasting_obstacle, max_surge};

use crate::{InvalidRequest, view::lists::by_key};

/// Plans the next step of every pod that is leaving in one namespace.
pub fn plan_departures(request: &PlanDeparturesRequest) -> Result<DeparturePlan, InvalidRequest> {
    let (cluster, namespace) = Cluster::of_one_namespace(request)?;
    let asks = by_key("asks", &request.asks, |ask| ask.pod.as_ref().map(|it| (&it.namespace, &it.name)))?;
    Ok(plan(&Snapshot::of(&cluster, namespace)?, &asks.into_values().collect::<Vec<_>>()))
}
