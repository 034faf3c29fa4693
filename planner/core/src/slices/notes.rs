//! What a person should know about a plan.

use std::collections::{BTreeMap, BTreeSet};

use sluice_proto::planner::v1::{Note, ObjectRef, PlanEndpointsRequest, Service, Severity};

use super::{borrowed::Pod, wanted::Target};

/// How many objects one note names.
const NAMED: usize = 5;

/// Collects a plan's notes. All but the explanations of pods are about the Service, where people look for
/// Events, and a fault that a thousand pods share is one note.
pub(super) struct Notes {
    subject: ObjectRef,
    explain: bool,
    notes: Vec<Note>,
    gathered: BTreeMap<(&'static str, &'static str), Gathered>,
}

struct Gathered {
    severity: Severity,
    count: usize,
    first: BTreeSet<String>,
}

impl Notes {
    pub(super) fn of_service(service: &Service, explain: bool) -> Self {
        Self::new(["v1", "Service", &service.namespace, &service.name, &service.uid], explain)
    }

    pub(super) fn of_owner(request: &PlanEndpointsRequest) -> Self {
        let namespace = &request.namespace;
        match &request.owner {
            Some(owner) => {
                Self::new([&owner.api_version, &owner.kind, namespace, &owner.name, &owner.uid], false)
            }
            None => Self::new(["v1", "Service", namespace, &request.service_name, ""], false),
        }
    }

    fn new(subject: [&str; 5], explain: bool) -> Self {
        let [api_version, kind, namespace, name, uid] = subject.map(String::from);
        let subject = ObjectRef { api_version, kind, namespace, name, uid };
        Self { subject, explain, notes: Vec::new(), gathered: BTreeMap::new() }
    }

    pub(super) fn add(&mut self, severity: Severity, reason: &str, message: String) {
        let object = Some(self.subject.clone());
        self.notes.push(Note { reason: reason.into(), severity: severity.into(), object, message });
    }

    /// Adds an item to the list in the one note that has this reason and summary.
    pub(super) fn gather(
        &mut self,
        severity: Severity,
        reason: &'static str,
        summary: &'static str,
        item: String,
    ) {
        let empty = Gathered { severity, count: 0, first: BTreeSet::new() };
        let gathered = self.gathered.entry((reason, summary)).or_insert(empty);
        gathered.count += 1;
        gathered.first.insert(item);
        if gathered.first.len() > NAMED {
            gathered.first.pop_last();
        }
    }

    pub(super) fn explain_service(&mut self, reason: &str, message: &str) {
        if self.explain {
            self.add(Severity::Detail, reason, message.into());
        }
    }

    /// `explanation` gives a reason and a message, and runs only when the policy asks for them.
    pub(super) fn explain_pod(&mut self, pod: &Pod, explanation: impl FnOnce() -> (&'static str, String)) {
        if self.explain {
            let (reason, message) = explanation();
            let object = Some(ObjectRef { api_version: "v1".into(), ..Target::Pod(pod).into() });
            self.notes.push(Note {
                reason: reason.into(),
                severity: Severity::Detail.into(),
                object,
                message,
            });
        }
    }

    /// The notes, gravest first.
    pub(super) fn finish(mut self) -> Vec<Note> {
        for ((reason, summary), Gathered { severity, count, first }) in std::mem::take(&mut self.gathered) {
            let rest = match count - first.len() {
                0 => String::new(),
                rest => format!(", and {rest} more"),
            };
            self.add(severity, reason, format!("{summary}: {}{rest}.", Vec::from_iter(first).join(", ")));
        }
        fn order(note: &Note) -> impl Ord {
            let object =
                note.object.as_ref().map(|object| (object.kind == "Pod", &object.name, &object.namespace));
            (-note.severity, object, &note.reason, &note.message)
        }
        self.notes.sort_by(|a, b| order(a).cmp(&order(b)));
        self.notes
    }
}
