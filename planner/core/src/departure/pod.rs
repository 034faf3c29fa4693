//! A pod, and the small questions that the rules ask of it.

use std::{borrow::Cow, collections::BTreeMap, sync::LazyLock};

use foldhash::HashSet;
use jiff::Timestamp;
use sluice_names::{self as names, Selector};
use sluice_proto::planner::v1::{self, PodPhase};

use super::{
    answer::Answer,
    marks::{self, Marks},
};
use crate::{
    membership,
    view::{clock, policy::Policy, wording::reference},
};

const DEFAULT_GRACE_SECONDS: i64 = 30;
/// The API server works on a request for this long at most, unless it is configured otherwise.
const REQUEST_LIFETIME_SECONDS: i64 = 60;
/// One or two refusals, however far apart, must not cost a pod its withdrawal.
const REFUSALS_TO_GIVE_UP: u32 = 5;
/// The Job controller removes this as soon as it has counted the pod.
const JOB_TRACKING: &str = "batch.kubernetes.io/job-tracking";
/// Controllers that give each new pod a new name.
const GENERATING_NAMES: [&str; 5] = ["ReplicaSet", "Deployment", "Job", "DaemonSet", "ReplicationController"];

pub(crate) struct Pod<'a> {
    pub message: &'a v1::Pod,
    pub lifecycle: &'a v1::PodLifecycle,
    pub(super) history: &'a v1::PodHistory,
    pub(super) marks: Marks,
    /// The ReplicaSet that it was released from, if it can go back there.
    pub(super) home: Option<&'a v1::Workload>,
    /// Until when it is ready but too new to take another pod's place.
    pub(super) warming_until: Option<Timestamp>,
    /// Until when a withdrawal or an eviction that got no answer may yet be carried out.
    pub(super) in_doubt_until: Option<Timestamp>,
    /// Its labels, with those put back that were removed to withdraw it.
    pub(super) labels: Cow<'a, BTreeMap<String, String>>,
    /// The positions in the snapshot of the Services that select it.
    pub services: Vec<usize>,
    /// Those of them in which it is a ready endpoint, or would be if Sluice had not withdrawn it.
    pub(super) endpoint_of: Vec<usize>,
    /// The positions in the snapshot of the budgets that select it.
    pub(super) budgets: Vec<usize>,
    /// The labels that it must keep, since a budget or a NetworkPolicy depends on them.
    pub(super) pinned: HashSet<&'a str>,
}

impl<'a> Pod<'a> {
    pub(crate) fn read(
        message: &'a v1::Pod,
        history: Option<&'a v1::PodHistory>,
        workload: impl Fn(&str) -> Option<&'a v1::Workload>,
        now: Timestamp,
    ) -> Self {
        static NO_LIFECYCLE: LazyLock<v1::PodLifecycle> = LazyLock::new(Default::default);
        static NO_HISTORY: LazyLock<v1::PodHistory> = LazyLock::new(Default::default);
        let mut marks = Marks::read(message, now);
        let home = marks.vet(message, workload);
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
            home,
            warming_until: None,
            in_doubt_until: clock::read(history.unanswered_time)
                .map(|time| clock::after_seconds(time, REQUEST_LIFETIME_SECONDS))
                .filter(|end| now < *end),
            labels,
            services: Vec::new(),
            endpoint_of: Vec::new(),
            budgets: Vec::new(),
            pinned: HashSet::default(),
        }
    }

    pub(crate) fn namespace(&self) -> &'a str {
        &self.message.namespace
    }

    pub(crate) fn name(&self) -> &'a str {
        &self.message.name
    }

    pub(crate) fn reference(&self) -> v1::ObjectRef {
        reference("v1", "Pod", &self.message.namespace, &self.message.name, &self.message.uid)
    }

    pub(super) fn annotation(&self, key: &str) -> Option<&'a str> {
        self.message.annotations.get(key).map(String::as_str)
    }

    pub(crate) fn controller(&self) -> Option<&'a v1::OwnerRef> {
        self.lifecycle.owners.iter().find(|owner| owner.controller())
    }

    pub(crate) fn is_controlled_by(&self, kind: &str) -> bool {
        self.controller().is_some_and(|owner| owner.kind == kind)
    }

    /// Whether its successor may get its name, as a StatefulSet's does and as any operator's might.
    pub(super) fn may_pass_on_its_name(&self) -> bool {
        self.controller().is_some_and(|owner| !GENERATING_NAMES.contains(&owner.kind.as_str()))
    }

    pub(crate) fn is_mirror(&self) -> bool {
        self.lifecycle.mirror || self.is_controlled_by("Node")
    }

    pub(crate) fn is_part_of_sluice(&self) -> bool {
        self.labels.get(names::APP_NAME).is_some_and(|name| name == "sluice")
    }

    pub(crate) fn is_finished(&self) -> bool {
        membership::is_finished(self.message)
    }

    pub(crate) fn is_selected_by(&self, selector: &Selector) -> bool {
        // Once it has begun to leave, it may have lost the very label that selected it.
        selector.matches(&self.labels) || self.marks.release.is_some()
    }

    /// The finalizers that may keep it for long.
    pub(super) fn lasting_finalizers(&self) -> impl Iterator<Item = &'a String> + use<'a> {
        self.lifecycle.finalizers.iter().filter(|finalizer| *finalizer != JOB_TRACKING)
    }

    /// Whether its containers have stopped, and it is about to leave the API.
    pub(crate) fn has_ended_normally(&self) -> bool {
        self.is_finished() && self.lasting_finalizers().next().is_none()
    }

    /// Whether its departure has done all that it can to keep traffic from it.
    pub(crate) fn may_stop(&self) -> bool {
        self.marks.evicting.is_some()
    }

    pub(super) fn is_pending(&self) -> bool {
        self.message.phase() == PodPhase::Pending
    }

    /// Whether a write to it can carry both preconditions.
    pub(super) fn is_writable(&self) -> bool {
        !self.message.uid.is_empty() && !self.lifecycle.resource_version.is_empty()
    }

    /// Whether it has a departure even if no drain asks for it.
    pub(crate) fn has_departure(&self) -> bool {
        let is_marked = names::POD_MARKS.iter().any(|key| self.annotation(key).is_some());
        (is_marked && !self.is_terminating()) || self.history.pending_write.is_some()
    }

    pub(crate) fn is_out_of_service(&self) -> bool {
        self.marks.is_out_of_service()
    }

    /// Whether it is out of service or about to be, in a way that this plan cannot change.
    pub(super) fn is_committed(&self) -> bool {
        let pending = self.history.pending_write.as_ref();
        pending.is_some_and(|write| self.is_out_of_service() || marks::takes_out_of_service(write))
    }

    pub(super) fn is_released(&self) -> bool {
        self.marks.release.is_some()
    }

    pub(crate) fn deletion_time(&self) -> Option<Timestamp> {
        clock::read(self.message.deletion_time)
    }

    pub(crate) fn creation_time(&self) -> Option<Timestamp> {
        clock::read(self.lifecycle.creation_time)
    }

    /// When its eviction was accepted. The pod itself may not show that yet.
    pub(super) fn eviction_time(&self) -> Option<Timestamp> {
        let answer = self.history.eviction.as_ref()?;
        clock::read(answer.time).filter(|_| Answer::of(answer) == Answer::Accepted && !answer.dry_run)
    }

    /// Its last eviction, if that failed.
    pub(super) fn failed_eviction(&self) -> Option<(Answer, &'a v1::Answer)> {
        let answer = self.history.eviction.as_ref()?;
        Some((Answer::of(answer), answer)).filter(|(kind, _)| *kind != Answer::Accepted)
    }

    /// Whether patches have been refused so often, and for so long, that the pod must go without them.
    pub(super) fn is_unpatchable(&self, policy: &Policy) -> bool {
        self.history.refused_write.as_ref().is_some_and(|answer| {
            let span = clock::read(answer.first_refusal_time).zip(clock::read(answer.time));
            Answer::of(answer).is_refusal()
                && answer.refusals >= REFUSALS_TO_GIVE_UP
                && span.is_some_and(|(first, last)| clock::after(first, policy.patience()) <= last)
        })
    }

    pub(super) fn is_in_doubt(&self) -> bool {
        self.in_doubt_until.is_some()
    }

    pub(super) fn is_terminating(&self) -> bool {
        self.message.deletion_time.is_some() || self.eviction_time().is_some()
    }

    pub(crate) fn is_live(&self) -> bool {
        !self.is_terminating() && !self.is_finished()
    }

    /// Whether it is ready, or would be if Sluice had not made it unready.
    pub(super) fn is_ready(&self) -> bool {
        (self.message.ready || self.marks.readiness.is_some()) && self.is_live()
    }

    /// Whether it gets new connections, and nothing on its way can end that.
    pub(super) fn is_in_service(&self) -> bool {
        membership::takes_traffic(self.message)
            && self.is_live()
            && !self.is_out_of_service()
            && !self.is_in_doubt()
            && !self.is_committed()
    }

    /// Whether it is an endpoint of some Service, or may turn into one at any moment.
    pub(super) fn is_member(&self) -> bool {
        self.is_live() && !self.services.is_empty()
    }

    /// Whether it is a ready endpoint of some Service, or would be if Sluice had not withdrawn it.
    pub(super) fn is_endpoint(&self) -> bool {
        !self.endpoint_of.is_empty()
    }

    pub(super) fn grace_seconds(&self) -> i64 {
        self.lifecycle.grace_seconds.unwrap_or(DEFAULT_GRACE_SECONDS)
    }

    pub(super) fn replace_first(&self) -> Option<bool> {
        replace_first(self.message)
    }
}

/// What `sluice.dev/replace-first` asks for, if anything.
pub(super) fn replace_first(pod: &v1::Pod) -> Option<bool> {
    pod.annotations.get(names::REPLACE_FIRST)?.trim().to_ascii_lowercase().parse().ok()
}
