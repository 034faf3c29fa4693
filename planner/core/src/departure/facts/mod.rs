//! What a snapshot says of a namespace's pods. Nothing here decides anything.
//!
//! 1. `snapshot` checks and indexes the planner's request, with its `workloads`.
//! 2. `selection` finds the `service`s, budgets and `pin`s that select each `pod`.
//! 3. A pod carries Sluice's `marks` and its callers' `requests`, from which its `phase` follows.
//! 4. Its `node` may be closed or about to end, its drain may have an `ask` with a `deadline`, and its history has
//!    the API server's last `answer`, and a write whose `effect` is not seen yet.

pub(crate) mod answer;
pub(crate) mod ask;
pub(crate) mod deadline;
pub(crate) mod effect;
mod gauged;
pub(crate) mod marks;
pub(crate) mod node;
pub(crate) mod phase;
pub(crate) mod pin;
pub(crate) mod pod;
pub(crate) mod requests;
mod selection;
pub(crate) mod service;
pub(crate) mod snapshot;
pub(crate) mod workloads;
