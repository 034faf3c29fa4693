//! What a node's deadline does to a pod's grace.

use jiff::Timestamp;

use super::pod::Pod;
use crate::view::clock;

/// From when the pod's own grace would run past the deadline.
pub(crate) fn delete_time(pod: &Pod, deadline: Timestamp) -> Timestamp {
    clock::after_seconds(deadline, -pod.grace_seconds().max(1))
}

/// The grace to delete the pod with, if the deadline calls for that now. Never zero.
pub(super) fn cut_grace(pod: &Pod, deadline: Timestamp, now: Timestamp) -> Option<i64> {
    let until_deadline = |from: Timestamp| deadline.duration_since(from).as_secs().max(1);
    let Some(end) = pod.deletion_time() else {
        return (!pod.is_terminating() && delete_time(pod, deadline) <= now).then(|| until_deadline(now));
    };
    // The API server counts a second delete's grace from the first delete. Where no grace is on record, it
    // would remove the pod at once.
    let granted = pod.lifecycle.deletion_grace_seconds?.max(0);
    Some(until_deadline(clock::after_seconds(end, -granted))).filter(|&grace| grace < granted)
}
