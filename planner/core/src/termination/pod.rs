//! A pod, and the small questions that the rules ask of it.

use std::{borrow::Cow, collections::BTreeMap, sync::LazyLock};

use jiff::Timestamp;
use sluice_names as names;
use sluice_proto::planner::v1::{self, PodPhase};

use super::{clock, marks::Marks};

const DEFAULT_GRACE_SECONDS: i64 = 30;
/// The API server works on a request for this long at most, unless it is configured otherwise.
const REQUEST_LIFETIME_SECONDS: i64 = 60;

pub(super) struct Pod<'a> {
    pub message: &'a v1::Pod,
    pub lifecycle: &'a v1::PodLifecycle,
    pub history: &'a v1::PodHistory,
    pub marks: Marks,
    /// Until when a withdrawal or an eviction that got no answer may yet be carried out.
    pub in_doubt_until: Option<Timestamp>,
    /// Its labels, with those put back that were removed to withdraw it.
    pub labels: Cow<'a, BTreeMap<String, String>>,
    /// Positions in the snapshot of what selects it.
    pub services: Vec<usize>,
    pub budgets: Vec<usize>,
    pub guards: Vec<usize>,
}

impl<'a> Pod<'a> {
    pub(super) fn read(message: &'a v1::Pod, history: Option<&'a v1::PodHistory>, now: Timestamp) -> Self {
        static NO_LIFECYCLE: LazyLock<v1::PodLifecycle> = LazyLock::new(Default::default);
        static NO_HISTORY: LazyLock<v1::PodHistory> = LazyLock::new(Default::default);
        let marks = Marks::read(message, now);
        let mut labels = Cow::Borrowed(&message.labels);
        for (key, value) in &marks.removed_labels {
            labels.to_mut().entry(key.clone()).or_insert_with(|| value.clone());
        }
        let history = history.unwrap_or(&NO_HISTORY);
        Self {
            message,
            lifecycle: message.lifecycle.as_deref().unwrap_or(&NO_LIFECYCLE),
            history,
            marks,
            in_doubt_until: clock::read(history.unanswered_time)
                .map(|time| clock::after_seconds(time, REQUEST_LIFETIME_SECONDS))
                .filter(|end| now < *end),
            labels,
            services: Vec::new(),
            budgets: Vec::new(),
            guards: Vec::new(),
        }
    }

    pub(super) fn namespace(&self) -> &'a str {
        &self.message.namespace
    }

    pub(super) fn key(&self) -> (&'a str, &'a str) {
        (&self.message.namespace, &self.message.name)
    }

    pub(super) fn reference(&self) -> v1::ObjectRef {
        reference("v1", "Pod", &self.message.namespace, &self.message.name, &self.message.uid)
    }

    pub(super) fn annotation(&self, key: &str) -> Option<&'a str> {
        self.message.annotations.get(key).map(String::as_str)
    }

    pub(super) fn controller(&self) -> Option<&'a v1::OwnerRef> {
        self.lifecycle.owners.iter().find(|owner| owner.controller())
    }

    pub(super) fn is_controlled_by(&self, kind: &str) -> bool {
        self.controller().is_some_and(|owner| owner.kind == kind)
    }

    pub(super) fn is_daemon(&self) -> bool {
        self.is_controlled_by("DaemonSet")
    }

    pub(super) fn is_mirror(&self) -> bool {
        self.lifecycle.mirror || self.is_controlled_by("Node")
    }

    pub(super) fn is_critical(&self) -> bool {
        matches!(self.lifecycle.priority_class.as_str(), "system-cluster-critical" | "system-node-critical")
    }

    pub(super) fn is_part_of_sluice(&self) -> bool {
        self.labels.get("app.kubernetes.io/name").is_some_and(|name| name == "sluice")
    }

    pub(super) fn is_finished(&self) -> bool {
        matches!(self.message.phase(), PodPhase::Succeeded | PodPhase::Failed)
    }

    /// Whether a write to it can carry both preconditions.
    pub(super) fn is_writable(&self) -> bool {
        !self.message.uid.is_empty() && !self.lifecycle.resource_version.is_empty()
    }

    /// Whether it has an annotation that a drain wrote, readable or not.
    pub(super) fn is_marked(&self) -> bool {
        names::POD_MARKS.iter().any(|key| self.annotation(key).is_some())
    }

    pub(super) fn is_withdrawn(&self) -> bool {
        self.marks.withdrawn.is_some()
    }

    pub(super) fn is_released(&self) -> bool {
        self.marks.release.is_some()
    }

    pub(super) fn deletion_time(&self) -> Option<Timestamp> {
        clock::read(self.message.deletion_time)
    }

    pub(super) fn creation_time(&self) -> Option<Timestamp> {
        clock::read(self.lifecycle.creation_time)
    }

    /// When its eviction was accepted. The pod itself may not show that yet.
    pub(super) fn eviction_time(&self) -> Option<Timestamp> {
        let answer = self.history.eviction.as_ref()?;
        clock::read(answer.time).filter(|_| (200..300).contains(&answer.code) && !answer.dry_run)
    }

    pub(super) fn is_in_doubt(&self) -> bool {
        self.in_doubt_until.is_some()
    }

    pub(super) fn is_terminating(&self) -> bool {
        self.message.deletion_time.is_some() || self.eviction_time().is_some()
    }

    pub(super) fn is_live(&self) -> bool {
        !self.is_terminating() && !self.is_finished()
    }

    pub(super) fn is_ready(&self) -> bool {
        self.message.ready && self.is_live()
    }

    /// Whether it is an endpoint of some Service, or may turn into one at any moment.
    pub(super) fn is_member(&self) -> bool {
        self.is_live() && !self.services.is_empty()
    }

    /// Whether it is a ready endpoint of some Service, or would be but for its withdrawal.
    pub(super) fn is_endpoint(&self) -> bool {
        let has_address = !self.message.ips.is_empty() || !self.message.ip.is_empty();
        self.is_member() && self.message.ready && has_address
    }

    pub(super) fn grace_seconds(&self) -> i64 {
        self.lifecycle.grace_seconds.unwrap_or(DEFAULT_GRACE_SECONDS)
    }

    pub(super) fn tolerates_the_taint(&self) -> bool {
        self.lifecycle.tolerations.iter().any(|toleration| {
            let any_value = toleration.operator == "Exists";
            matches!(toleration.effect.as_str(), "" | "NoSchedule")
                && match toleration.key.as_str() {
                    "" => any_value,
                    key => key == names::DRAINING_TAINT && (any_value || toleration.value.is_empty()),
                }
        })
    }

    /// What `sluice.dev/replace-first` asks for, if anything.
    pub(super) fn replace_first(&self) -> Option<bool> {
        self.annotation(names::REPLACE_FIRST)?.trim().to_ascii_lowercase().parse().ok()
    }
}

pub(super) fn reference(
    api_version: &str,
    kind: &str,
    namespace: &str,
    name: &str,
    uid: &str,
) -> v1::ObjectRef {
    v1::ObjectRef {
        api_version: api_version.into(),
        kind: kind.into(),
        namespace: namespace.into(),
        name: name.into(),
        uid: uid.into(),
    }
}
