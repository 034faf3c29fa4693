//! Which of a plan's writes depend on which.

use std::collections::BTreeMap;

use sluice_proto::planner::v1::{self, termination_write::Action};

/// What one write must wait for, as positions among those of its plan.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Earlier {
    /// The writes that must have been accepted.
    pub accepted: Vec<usize>,
    /// The one of them whose answer has the resourceVersion to use.
    pub version_from: Option<usize>,
}

/// What each write waits for. Give a plan's `writes`, and then its `follow_ups`.
pub fn earlier<'a>(writes: impl IntoIterator<Item = &'a v1::TerminationWrite>) -> Vec<Earlier> {
    let (mut by_pod, mut by_target) = (BTreeMap::new(), BTreeMap::new());
    let of = |(place, write): (usize, &'a v1::TerminationWrite)| {
        let version_from = write.target.as_ref().and_then(|it| by_target.insert(&it.uid, place));
        let mut accepted: Vec<_> = pods_of(write).filter_map(|pod| by_pod.insert(&pod.uid, place)).collect();
        accepted.extend(version_from);
        // A plan that names a pod twice in one write must not wait for itself.
        accepted.retain(|&it| it < place);
        accepted.sort();
        accepted.dedup();
        Earlier { accepted, version_from }
    };
    writes.into_iter().enumerate().map(of).collect()
}

/// The pods that a write is for. A reservation may be for several.
pub fn pods_of(write: &v1::TerminationWrite) -> impl Iterator<Item = &v1::ObjectRef> {
    let (first, others) = match &write.action {
        Some(Action::Reserve(reservation)) => (reservation.pod.as_ref(), &reservation.other_pods[..]),
        _ => (write.target.as_ref().filter(|it| it.kind == "Pod"), &[][..]),
    };
    first.into_iter().chain(others)
}
