//! Rules that Sluice's own programs use outside a plan, so that each stands once.
//!
//! These items are not part of the compatibility promise.

pub use crate::{
    departure::{
        Answer, Cause, Deferral, Eviction, Found, LANDING, Lookup, Marks, NOT_NOW, Next, Outcome, Pin,
        Prospect, Protection, Record, Release, Requests, Review, Stop, Verdict, defer, explain_waiver, floor,
        ignored_annotations, is_admitted, is_closed, is_held, is_marked, is_node_local, is_only_let_through,
        keeps_floor, lost_readiness_time, opts_out, outcome, prospect, review,
    },
    drain::{DrainOptions, Place, has_finalizer, is_asked_to_drain, is_kept, is_terminating},
    membership::{is_finished, is_live, is_ready_endpoint, takes_traffic},
    route::{Routes, Sources, names_pod},
    slices::plan_encoded_slices,
    stop_delay::{Exempt, LONGEST_SLEEP_SECONDS, NewPod, Sleep, USUAL_OWNERS, is_asked_for},
    traffic::{has_arrivals, is_in_use, serves_udp},
    view::{
        claims::{claim_names, has_single_writer},
        pod::controller,
        policy::undoes_all,
    },
};

/// The revision of the rules for drains and departures. The actuator's guards and webhooks must agree with its planner
/// on what a pod's marks mean, so raise it whenever that changes.
pub const REVISION: &str = "8";
/// The gRPC metadata in which the actuator and the planner state their [`REVISION`].
pub const REVISION_KEY: &str = "sluice-revision";
