//! The gates that a pod passes before it may stop, in their order. Each is a pure function of the facts.
//!
//! Every plan runs them from the first, so a cancel, a rollout or a changed budget needs no case of its own.
//! `method` says how the pod can be withdrawn, and `retry` how a refused eviction is tried again.

mod allowed;
mod given_back;
mod last_on_node;
pub(super) mod method;
pub(super) mod quiet;
pub(super) mod replaced;
mod retry;
mod room;
mod withdrawn;

use super::{
    case::Case,
    decision::{Decision, Waived},
    ledger::Ledger,
    request::Request,
};

pub(super) type Gate = for<'a> fn(&Case<'a>, &Request, &Ledger<'a>) -> Decision;

/// A pod that stands at one of these serves. If it was withdrawn, it is put back.
pub(super) const IN_SERVICE: [Gate; 3] = [allowed::decide, replaced::decide, room::decide];
/// A pod that stands at one of these counts as gone from its Services and its budget.
pub(super) const OUT_OF_SERVICE: [Gate; 2] = [withdrawn::decide, quiet::decide];
/// What may keep a withdrawal from beginning. It comes between the two lists.
pub(super) const CAN_WITHDRAW: [Gate; 3] = [given_back::decide, last_on_node::decide, withdrawn::can_begin];
/// The last look before the eviction.
pub(super) const BEFORE_EXIT: [Gate; 2] = [room::once_unready, room::once_answered];

/// Returns the decision of the first gate that is not open, and adds the waivers of those before it.
pub(super) fn first_closed<'a>(
    gates: &[Gate],
    (case, request, ledger): (&Case<'a>, &Request, &Ledger<'a>),
    waived: &mut Vec<Waived>,
) -> Option<Decision> {
    for gate in gates {
        match gate(case, request, ledger) {
            Decision::Open => {}
            Decision::Waived(more) => waived.extend(more),
            closed => return Some(closed),
        }
    }
    None
}
