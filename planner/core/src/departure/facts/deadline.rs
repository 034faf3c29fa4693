//! What a node's deadline does to a pod's grace.

use jiff::Timestamp;

use super::pod::Pod;
use crate::view::clock;

#[derive(Clone, Copy)]
pub(crate) struct Deadline {
    pub time: Timestamp,
    /// Since when the drain has had it.
    pub set: Timestamp,
}

/// From when the pod's own grace would run past the deadline.
pub(crate) fn delete_time(pod: &Pod, deadline: Timestamp) -> Timestamp {
    clock::after_seconds(deadline, -pod.grace_seconds().max(1))
}

impl Deadline {
    /// From when the pod is deleted, whatever its budget says. A grace that never fitted will be cut in any
    /// case, so the budget gets half of the time.
    pub(crate) fn force_time(self, pod: &Pod) -> Timestamp {
        let halfway = clock::after(self.set, self.time.duration_since(self.set) / 2);
        Some(delete_time(pod, self.time)).filter(|&time| self.set <= time).unwrap_or(halfway.min(self.time))
    }

    /// The grace that ends at the deadline. Never zero.
    pub(crate) fn seconds_from(self, time: Timestamp) -> i64 {
        self.time.duration_since(time).as_secs().max(1)
    }

    /// The grace to delete the pod with, if the deadline calls for that now.
    pub(crate) fn cut_grace(self, pod: &Pod, now: Timestamp) -> Option<i64> {
        let Some(end) = pod.deletion_time() else {
            return (!pod.is_terminating() && self.force_time(pod) <= now).then(|| self.seconds_from(now));
        };
        // The API server counts a second delete's grace from the first delete. Where no grace is on record, it
        // would remove the pod at once. It keeps whole seconds, so a grace cut to fit can look a second too long.
        let granted = pod.lifecycle.deletion_grace_seconds?.max(0);
        Some(self.seconds_from(clock::after_seconds(end, -granted))).filter(|&grace| grace + 1 < granted)
    }
}
