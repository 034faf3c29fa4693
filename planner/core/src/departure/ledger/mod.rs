//! What a namespace can spare. Each departure spends from it in turn, so that no two count on the same room.
//!
//! `spend` holds the whole: the Services' `floors`, the room in `budgets`, each workload's `surge`, and the pods that
//! may still be held. `spread` says whether a release could skew the scheduler, `spares` which pod goes when a released
//! one comes back, and `trouble` finds the pod that will not turn ready by itself.

pub(crate) mod budgets;
pub(crate) mod floors;
mod spares;
mod spend;
mod spread;
pub(crate) mod surge;
pub(crate) mod trouble;

pub(crate) use spend::Ledger;
