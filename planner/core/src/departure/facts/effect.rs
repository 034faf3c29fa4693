//! What a write does, as far as other pods' departures must count it.

use sluice_names as names;
use sluice_proto::planner::v1::{self, Effect, termination_write::Action};

use super::marks::Marks;

pub(crate) fn of(write: &v1::TerminationWrite) -> Effect {
    match &write.action {
        Some(Action::Evict(eviction)) if !eviction.dry_run => Effect::TakesOutOfService,
        Some(Action::Delete(_) | Action::SetUnready(_)) => Effect::TakesOutOfService,
        Some(Action::Patch(patch)) => {
            let (marks, changes_owners) =
                (Marks::of_state(patch.set_annotations.get(names::DRAIN_STATE)), patch.owners.is_some());
            // With no deletion cost, it is this pod that its ReplicaSet may delete.
            let is_handed_back =
                changes_owners && marks.given_back.is_some() && !marks.added.contains(names::DELETION_COST);
            match () {
                () if patch.set_annotations.contains_key(names::WITHDRAWN)
                    || marks.evicting.is_some()
                    || is_handed_back =>
                {
                    Effect::TakesOutOfService
                }
                () if changes_owners && marks.release.is_some() => Effect::Releases,
                () => Effect::Unspecified,
            }
        }
        _ => Effect::Unspecified,
    }
}

pub(crate) fn gives_back(write: &v1::TerminationWrite) -> bool {
    let Some(Action::Patch(patch)) = &write.action else { return false };
    Marks::of_state(patch.set_annotations.get(names::DRAIN_STATE)).given_back.is_some()
}
