//! One pod's departure: a request, a list of gates, and an exit.
//!
//! ```text
//! request -> allowed -> replaced -> room -> withdrawn -> quiet -> exit        nobody asks any more -> undo
//! ```
//!
//! Progress is stored on the pod, so each plan starts from nothing but its snapshot. A namespace is planned alone.
//!
//! 1. `facts` reads the snapshot, and `ledger` counts what its Services, budgets and workloads can spare. `case`
//!    gathers both for one pod.
//! 2. `request` says who asks, by when, and who evicts.
//! 3. Each `gate` returns a `decision`. The first that is not open is the pod's `standing`. After the last comes
//!    the `exit`, and with no request the `undo`.
//! 4. `change` turns that decision into the pod's marks, and `write` into requests to the API server.
//!
//! `plan` does this for every pod in turn, and `review` for one caller's eviction. `words` has what both say.
//! Once a pod has stopped, by any cause, `outcome` says how that went.

mod case;
mod change;
mod decision;
mod exit;
mod facts;
mod gate;
mod ledger;
mod outcome;
mod plan;
mod request;
mod review;
mod standing;
mod undo;
mod words;
mod write;

pub use facts::{
    answer::Answer,
    marks::{Marks, Release, is_held, is_marked, is_only_let_through},
    node::is_closed,
    pin::Pin,
    pod::{keeps_floor, lost_readiness_time},
    requests::{LANDING, Requests},
    service::{floor, ignored_annotations, is_node_local},
    snapshot::{is_admitted, opts_out},
};
pub(crate) use facts::{
    ask::Ask,
    deadline::delete_time,
    pod::Pod,
    snapshot::{Cluster, Lists, Snapshot},
};
pub(crate) use ledger::Ledger;
pub use outcome::{Cause, Outcome, Protection, Stop, outcome};
pub(crate) use plan::{plan, precedence, rehearse};
pub use review::{
    Deferral, Eviction, Found, Lookup, Next, Prospect, Record, Review, Verdict, defer, prospect, review,
};
use sluice_proto::planner::v1::{DeparturePlan, PlanDeparturesRequest};
pub use words::{notes::explain_waiver, refusal::NOT_NOW};

use crate::{InvalidRequest, view::lists::by_key};

/// Plans the next step of every pod that is leaving in one namespace.
pub fn plan_departures(request: &PlanDeparturesRequest) -> Result<DeparturePlan, InvalidRequest> {
    let (cluster, namespace) = Cluster::of_one_namespace(request)?;
    let asks = by_key("asks", &request.asks, |ask| ask.pod.as_ref().map(|it| (&it.namespace, &it.name)))?;
    let asks: Vec<_> = asks.into_values().collect();
    Ok(plan(&Snapshot::of(&cluster, namespace)?, &asks, &mut request.free_holds.unwrap_or(u32::MAX)))
}
