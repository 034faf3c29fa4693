//! Rules that Sluice's own programs use outside a plan, so that each stands once.
//!
//! These items are not part of the compatibility promise.

pub use crate::{
    departure::{
        Answer, Begun, Eviction, HOLD_SECONDS, Marks, OVERDUE, PACE, Pin, Refuser, Release, Requester,
        Requests, Review, Ruling, TEMPLATE_HASH, is_closed, review, takes_out_of_service,
    },
    drain::{has_finalizer, is_asked_to_drain, is_terminating},
    membership::{is_finished, is_ready_endpoint, takes_traffic},
    view::policy::NEVER,
};
