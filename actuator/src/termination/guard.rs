//! What the guards of drains and of departures have in common.
//!
//! The planner has no rights of its own. It must not be able to borrow the actuator's for anything but a drain
//! or an eviction that somebody asked for.

use std::collections::BTreeSet;

use sluice_objects::requests::{Request, RequestError, termination_request};
use sluice_proto::planner::v1::{self, termination_write::Action};

/// Why a part of a plan is not applied.
#[derive(Debug, thiserror::Error)]
pub enum Forbidden {
    #[error("what the plan does to {target:?} {fault}")]
    Overreach { target: String, fault: &'static str },
    #[error(transparent)]
    Malformed(#[from] RequestError),
}

/// A write that has passed its guard.
#[derive(Debug)]
pub struct Guarded {
    pub target: v1::ObjectRef,
    pub write: v1::TerminationWrite,
    /// `None` for a call to the instance provider.
    pub request: Option<Request>,
}

impl Guarded {
    /// Makes it a write to the version that an earlier write of its plan has left.
    pub(crate) fn rebase(&mut self, version: &str) {
        self.write.resource_version = version.into();
        self.request = termination_request(&self.write).ok().flatten();
    }
}

/// The error says what is wrong, as the end of a sentence.
pub(crate) type Check = Result<(), &'static str>;
pub(crate) const OUTSIDE: &str = "is outside the snapshot";

/// Sorts a plan's writes into those that pass and those that do not.
pub(crate) fn each(
    writes: &[v1::TerminationWrite],
    guard: impl Fn(&v1::TerminationWrite, &v1::ObjectRef, &Action) -> Check,
) -> (Vec<Guarded>, Vec<Forbidden>) {
    let mut written = BTreeSet::new();
    let mut check = |write: &v1::TerminationWrite| {
        let request = termination_request(write)?;
        let (target, action) =
            write.target.as_ref().zip(write.action.as_ref()).ok_or(RequestError::Lacks("target"))?;
        require(written.insert(target.uid.clone()), "is not its only write")
            .and_then(|()| guard(write, target, action))
            .map_err(|fault| overreach(target, fault))?;
        Ok(Guarded { target: target.clone(), write: write.clone(), request })
    };
    let (mut passed, mut forbidden) = (Vec::new(), Vec::new());
    for write in writes {
        match check(write) {
            Ok(guarded) => passed.push(guarded),
            Err(error) => forbidden.push(error),
        }
    }
    (passed, forbidden)
}

pub(crate) fn overreach(target: &v1::ObjectRef, fault: &'static str) -> Forbidden {
    Forbidden::Overreach { target: format!("{} {}/{}", target.kind, target.namespace, target.name), fault }
}

/// The target may have changed since the snapshot, so a write names the UID and resourceVersion that were planned on.
/// An eviction is sent with the UID alone, since one whose precondition fails has still spent the budget.
pub(crate) fn preconditions(write: &v1::TerminationWrite, uid: &str, version: &str) -> Check {
    let same =
        write.target.as_ref().is_some_and(|target| target.uid == uid) && write.resource_version == version;
    require(same, "lacks the snapshot's preconditions")
}

pub(crate) fn require(holds: bool, fault: &'static str) -> Check {
    if holds { Ok(()) } else { Err(fault) }
}
