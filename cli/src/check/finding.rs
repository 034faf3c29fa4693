//! What a check says. The field names and the reasons are part of the compatibility promise.

use serde::Serialize;

/// What `-o json` prints.
#[derive(Default, Serialize)]
pub(super) struct Report {
    pub admission: bool,
    pub observing: bool,
    /// Why admission protects no pod, although it is on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fault: Option<String>,
    pub workloads: Vec<Verdict>,
    pub budgets: Vec<TightBudget>,
    pub skipped: Vec<Skipped>,
}

/// Something that is not judged.
#[derive(Serialize)]
pub(super) struct Skipped {
    pub namespace: String,
    /// As kubectl names it.
    pub name: String,
    pub why: &'static str,
}

/// A way for a pod to leave.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Cause {
    Drain,
    Rollout,
    /// Deletes and preemption stop a pod in the same way.
    ScaleDown,
}

/// The worst comes last.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(super) enum Outcome {
    /// A drain leaves a DaemonSet's pods where they are, and a lone database is not scaled down.
    NotApplicable,
    Safe,
    /// It depends on what the application does, which no manifest shows.
    MayLose,
    Loses,
    /// The eviction is refused for ever, or the rollout cannot start a pod.
    Blocked,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Verdict {
    pub namespace: String,
    pub kind: String,
    pub name: String,
    pub services: Vec<String>,
    pub drain: Outcome,
    pub rollout: Outcome,
    pub scale_down: Outcome,
    pub findings: Vec<Finding>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(super) struct Finding {
    pub reason: &'static str,
    pub affects: Vec<Cause>,
    pub outcome: Outcome,
    pub message: String,
    /// A command, or some lines of YAML. Lines that start with `#` explain.
    pub remedy: String,
    /// Whether the workload's annotation names the reason.
    pub accepted: bool,
}

impl Finding {
    pub(super) fn new(
        reason: &'static str,
        affects: &[Cause],
        outcome: Outcome,
        message: String,
        remedy: String,
    ) -> Self {
        Self { reason, affects: affects.into(), outcome, message, remedy, accepted: false }
    }
}

impl Verdict {
    pub(super) fn worst_unaccepted(&self) -> Outcome {
        self.findings.iter().filter(|it| !it.accepted).map(|it| it.outcome).fold(Outcome::Safe, Outcome::max)
    }
}

/// A budget that allows no disruption even with every pod ready.
#[derive(Serialize)]
pub(super) struct TightBudget {
    pub namespace: String,
    pub name: String,
    pub message: String,
    pub remedy: String,
}
