//! What departures and the stop delay both read of a pod's message.

use sluice_proto::planner::v1;

pub(crate) const DEFAULT_GRACE_SECONDS: i64 = 30;

/// The owner that controls the pod.
pub fn controller(pod: &v1::Pod) -> Option<&v1::OwnerRef> {
    pod.lifecycle.iter().flat_map(|it| &it.owners).find(|owner| owner.controller())
}
