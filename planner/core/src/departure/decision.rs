//! What a gate returns.

use std::collections::BTreeMap;

use jiff::Timestamp;
use sluice_proto::planner::v1::{self, PodStep};

use super::{facts::marks::Release, words::end};

pub(super) enum Decision {
    Open,
    Wait(Wait),
    /// These steps bring the gate nearer to open. Meanwhile the pod waits.
    Do(Vec<Step>, Wait),
    /// The pod passes without the gate's protection. Nothing else skips any.
    Waived(Vec<Waived>),
}

#[derive(Clone)]
pub(super) struct Wait {
    pub step: PodStep,
    pub blockers: Vec<v1::Blocker>,
    /// When the decision changes by itself.
    pub until: Option<Timestamp>,
}

pub(super) struct Waived {
    pub waiver: v1::Waiver,
    pub note: Option<v1::Note>,
}

pub(super) enum Step {
    Mark(Change),
    /// If there is a call, a change of the pod's marks waits for the next plan.
    Call(Call),
    /// A call that follows in the same plan, once the steps before it have been accepted.
    Then(Call),
}

/// A change to the pod's marks.
pub(super) enum Change {
    /// Notes when its wait for other pods began.
    StartWaiting,
    StopWaiting,
    Release(Release),
    /// It goes back once the pod to be deleted in its place has its cost.
    AwaitSpare,
    /// Returns it to its ReplicaSet, which may then have a pod too many.
    GiveBack,
    ReleaseFailed,
    /// Its ReplicaSet has the right number of pods again.
    Settled,
    Withdraw {
        since: Timestamp,
        removed_labels: BTreeMap<String, String>,
        hold_until: Option<Timestamp>,
    },
    AwaitCaller,
    PutBack,
    /// Its kubelet has made it ready again, and its room is back in its budget.
    Restored,
    DropPromise,
    /// Its measurement is over, or cannot be made.
    Measured,
    Clear,
}

/// A request to the API server other than a patch of the pod's marks.
pub(super) enum Call {
    DryRun,
    Evict,
    Delete {
        grace_seconds: i64,
    },
    /// Lists the pod as disrupted in its budget's status, and takes so much room.
    Reserve {
        cost: i32,
    },
    Unreserve,
    SetUnready,
}

impl Wait {
    pub(super) fn at(step: PodStep) -> Self {
        Self { step, blockers: Vec::new(), until: None }
    }

    pub(super) fn on(step: PodStep, blocker: v1::Blocker) -> Self {
        Self { blockers: vec![blocker], ..Self::at(step) }
    }

    pub(super) fn until(self, time: impl Into<Option<Timestamp>>) -> Self {
        Self { until: time.into(), ..self }
    }

    /// Tells people when the wait is over at the latest, and what happens then.
    pub(super) fn ends(mut self, time: impl Into<Option<Timestamp>>, afterwards: &str) -> Self {
        time.into().into_iter().for_each(|time| end::set(&mut self.blockers, time, afterwards));
        self
    }
}

impl Decision {
    pub(super) fn mark(change: Change, wait: Wait) -> Self {
        Self::Do(vec![Step::Mark(change)], wait)
    }

    pub(super) fn call(call: Call, wait: Wait) -> Self {
        Self::Do(vec![Step::Call(call)], wait)
    }

    pub(super) fn waived(waiver: v1::Waiver, note: impl Into<Option<v1::Note>>) -> Self {
        Self::Waived(vec![Waived { waiver, note: note.into() }])
    }

    /// The steps and the wait of a decision that stops the pod.
    pub(super) fn into_stop(self) -> (Vec<Step>, Wait) {
        match self {
            Self::Do(steps, wait) => (steps, wait),
            Self::Wait(wait) => (Vec::new(), wait),
            Self::Open | Self::Waived(_) => (Vec::new(), Wait::at(PodStep::Queued)),
        }
    }
}
