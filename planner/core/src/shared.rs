//! Rules that Sluice's own programs use outside a plan, so that each stands once.
//!
//! These items are not part of the compatibility promise.

pub use crate::{
    departure::{
        Answer, Begun, Eviction, HOLD_SECONDS, Marks, OVERDUE, PACE, Pin, Refuser, Release, Requester,
        Requests, Review, Ruling, TEMPLATE_HASH, is_closed, is_node_local, is_template_hash,
        lasting_obstacle, max_surge, opts_out, review, sleep_seconds, takes_out_of_service, withdraw_delay,
    },
    drain::{DrainOptions, Place, has_finalizer, is_asked_to_drain, is_kept, is_terminating},
    membership::{is_finished, is_ready_endpoint, takes_traffic},
    slices::plan_encoded_slices,
    view::{
        claims::{claim_names, has_single_writer},
        policy::NEVER,
    },
    wire::{Value, next_field, varint},
};
