//! Where a departure stands. This is the only place that reads it from the pod's marks.

use jiff::Timestamp;
use sluice_proto::planner::v1::DeparturePhase;

use super::{marks::Readiness, pod::Pod, snapshot::Snapshot};
use crate::view::clock;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Phase {
    /// It serves.
    Waiting,
    /// It is released from its ReplicaSet, and serves.
    Replacing,
    /// It is being taken out of service, and the slices do not show that yet.
    Withdrawing { since: Timestamp },
    /// The slices show it out of service, and it finishes its requests.
    Withdrawn { since: Timestamp },
    /// It is left for its caller's next eviction.
    Evicting { since: Timestamp },
    /// It is shutting down.
    Stopping,
    /// Sluice had made it unready, and waits for the kubelet to make it ready again.
    Returning { since: Timestamp },
}

impl Phase {
    pub(crate) fn of(snapshot: &Snapshot, pod: &Pod) -> Self {
        let (marks, history, now) = (&pod.marks, pod.history, snapshot.now);
        if pod.is_terminating() {
            return Self::Stopping;
        }
        if let Some(Readiness::Restoring(since)) = marks.readiness {
            return Self::Returning { since: since.min(now) };
        }
        // A patch that failed may be a return to service that is still on its way. A new patch makes it conflict.
        let may_return = history.refused_write.is_some() && !pod.is_unpatchable(snapshot.policy);
        let shown = clock::read(history.withdrawal_shown_time);
        let hold_has_ended = marks.hold_until.is_none_or(|end| end <= now);
        match (marks.withdrawn, pod.has_served_again(), marks.evicting) {
            (Some(_), ..) if may_return => Self::Withdrawing { since: now },
            (Some(_), true, _) if hold_has_ended => Self::Withdrawing { since: now },
            (Some(since), true, _) => Self::Withdrawing { since },
            (.., Some(since)) => Self::Evicting { since },
            (Some(since), ..) => {
                shown.map_or(Self::Withdrawing { since }, |it| Self::Withdrawn { since: it.max(since) })
            }
            (None, ..) => Self::in_service(pod),
        }
    }

    /// The phase of a pod that serves.
    fn in_service(pod: &Pod) -> Self {
        if pod.is_released() { Self::Replacing } else { Self::Waiting }
    }

    pub(crate) fn message(self) -> DeparturePhase {
        match self {
            Self::Waiting => DeparturePhase::Waiting,
            Self::Replacing => DeparturePhase::Replacing,
            Self::Withdrawing { .. } => DeparturePhase::Withdrawing,
            Self::Withdrawn { .. } => DeparturePhase::Withdrawn,
            Self::Evicting { .. } | Self::Stopping => DeparturePhase::Evicting,
            Self::Returning { .. } => DeparturePhase::Returning,
        }
    }
}
