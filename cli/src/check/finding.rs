//! What a check says. The field names and the reasons are part of the compatibility promise.

use serde::Serialize;

/// A way for a pod to leave.
#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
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
    /// A drain leaves a DaemonSet's pods where they are.
    NotApplicable,
    Safe,
    /// It depends on what the application does, which no manifest shows.
    MayLose,
    Loses,
    /// The eviction is refused for ever.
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

#[derive(Serialize)]
pub(super) struct Finding {
    pub reason: &'static str,
    pub affects: Vec<Cause>,
    pub outcome: Outcome,
    pub message: String,
    /// A command, or some lines of YAML. Lines that start with `#` explain.
    pub remedy: String,
}

/// A budget that allows no disruption even with every pod ready.
#[derive(Serialize)]
pub(super) struct TightBudget {
    pub namespace: String,
    pub name: String,
    pub message: String,
    pub remedy: String,
}

/// Quotes a name for a shell, unless it needs no quotes. A budget may be called almost anything.
pub(super) fn word(name: &str) -> String {
    match sluice_names::syntax::is_subdomain(name) {
        true => name.into(),
        false => format!("'{}'", name.replace('\'', r"'\''")),
    }
}
