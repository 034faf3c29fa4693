//! The parts from which blockers and notes are made.
//!
//! A message holds no running clock or count, so that an Event made from it is recorded only once.

use sluice_proto::planner::v1::{Blocker, Note, ObjectRef, Severity};

/// The most characters of someone else's text that a message repeats.
const LONGEST_TEXT: usize = 500;

pub(crate) fn reference(api_version: &str, kind: &str, namespace: &str, name: &str, uid: &str) -> ObjectRef {
    ObjectRef {
        api_version: api_version.into(),
        kind: kind.into(),
        namespace: namespace.into(),
        name: name.into(),
        uid: uid.into(),
    }
}

/// Such as "Service shop/web".
pub(crate) fn title(object: &ObjectRef) -> String {
    match object.namespace.as_str() {
        "" => format!("{} {}", object.kind, object.name),
        namespace => format!("{} {namespace}/{}", object.kind, object.name),
    }
}

/// Someone else's text, cut short, and with nothing in it that a terminal would act on.
pub(crate) fn short(text: &str) -> String {
    text.chars().take(LONGEST_TEXT).map(|it| if it.is_control() { ' ' } else { it }).collect()
}

/// A list of names, cut short.
pub(crate) fn listed(names: impl Iterator<Item = impl AsRef<str>>) -> String {
    short(&names.take(10).map(|name| short(name.as_ref())).collect::<Vec<_>>().join(", "))
}

/// A blocker that clears by itself.
pub(crate) fn waiting(
    reason: &str,
    severity: Severity,
    cause: ObjectRef,
    message: String,
    remedy: &str,
) -> Blocker {
    Blocker {
        reason: reason.into(),
        severity: severity.into(),
        cause: Some(cause),
        waiting_helps: true,
        message,
        remedy: remedy.into(),
        ..Default::default()
    }
}

/// A blocker that needs someone to act.
pub(crate) fn lasting(reason: &str, cause: ObjectRef, message: String, remedy: &str) -> Blocker {
    Blocker { waiting_helps: false, ..waiting(reason, Severity::Warning, cause, message, remedy) }
}

pub(crate) fn warning(reason: &str, object: ObjectRef, message: String) -> Note {
    Note { reason: reason.into(), severity: Severity::Warning.into(), object: Some(object), message }
}

/// A warning whose message is the object's title, followed by the predicate.
pub(crate) fn about(object: ObjectRef, reason: &str, predicate: &str) -> Note {
    let message = format!("{} {predicate}", title(&object));
    warning(reason, object, message)
}
