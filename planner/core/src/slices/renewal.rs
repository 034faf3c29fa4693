//! Makes it safe to drop one copy of an endpoint that stands in two slices.
//!
//! The other copy may be doomed. An earlier plan that was moving the endpoint can have a write on its way
//! that removes it, and no snapshot shows that. So a copy is dropped only in favour of one that was written
//! later. The copy written last is then never dropped, however plans interleave. Where the copy that stays
//! is the older, its slice is renewed first: written again, which makes the write on its way conflict.

use super::{
    draft::Draft,
    hash::{Map, Set},
    wanted::{Identity, Wanted},
};

/// Marks the slices that must be renewed, and as givers those that must wait for them.
pub(super) fn mark(drafts: &mut [Draft], wanted: &Wanted) {
    let mut newest_dropper = Map::default();
    for draft in drafts.iter() {
        for shown in &draft.dropped {
            let newest = newest_dropper.entry(Identity::of(shown)).or_default();
            *newest = draft.version().max(*newest);
        }
    }
    if newest_dropper.is_empty() {
        return;
    }
    let mut awaited = Set::default();
    for draft in drafts.iter_mut() {
        let version = draft.version();
        for identity in draft.members.iter().map(|index| wanted.endpoints[*index].identity()) {
            if newest_dropper.get(&identity).is_some_and(|dropper| version < *dropper) {
                (draft.renewed, draft.changed) = (true, true);
                awaited.insert(identity);
            }
        }
    }
    for draft in drafts {
        draft.gives |= draft.dropped.iter().any(|shown| awaited.contains(&Identity::of(shown)));
    }
}
