//! Blockers as Events and as a metric.

use sluice_proto::planner::v1::{self, Severity};

/// Whose plan named a blocker.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Source {
    Node(String),
    Namespace(String),
}

/// The values of the labels `reason` and `waiting_helps`.
pub(crate) fn labels(blocker: &v1::Blocker) -> Vec<String> {
    vec![blocker.reason.clone(), blocker.waiting_helps.to_string()]
}

/// What deserves an Event.
pub(crate) fn as_notes(blockers: &[v1::Blocker], notes: &[v1::Note]) -> Vec<v1::Note> {
    let blockers = blockers.iter().filter(|blocker| blocker.severity() > Severity::Detail);
    blockers.map(as_note).chain(notes.iter().cloned()).collect()
}

fn as_note(blocker: &v1::Blocker) -> v1::Note {
    let since = blocker.since.and_then(|time| jiff::Timestamp::from_second(time.seconds).ok());
    // A new message is a new Event, and the start of other blockers can move.
    let since =
        since.filter(|_| blocker.reason == "DoNotDisrupt").map(|time| format!(" (blocking since {time})"));
    v1::Note {
        reason: blocker.reason.clone(),
        severity: blocker.severity,
        object: blocker.pod.clone(),
        message: format!("{}{}. {}.", blocker.message, since.unwrap_or_default(), blocker.remedy),
    }
}
