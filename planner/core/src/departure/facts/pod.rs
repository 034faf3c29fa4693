//! A pod, and the small questions that the rules ask of it.

use std::{borrow::Cow, collections::BTreeMap, sync::LazyLock};

use foldhash::HashSet;
use jiff::Timestamp;
use sluice_names::{self as names, Selector};
use sluice_proto::planner::v1::{self, Effect, PodPhase};

use super::{
    answer::Answer,
    effect,
    marks::{self, Marks},
    workloads::Workloads,
};
use crate::{
    membership,
    view::{
        clock,
        pod::{self, DEFAULT_GRACE_SECONDS},
        policy::Policy,
        wording::reference,
    },
};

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
    pub(crate) history: &'a v1::PodHistory,
    pub(crate) marks: Marks,
    /// The ReplicaSet that it was released from, if it can go back there.
    pub(crate) home: Option<&'a v1::Workload>,
    /// Until when it is ready but too new to take another pod's place.
    pub(crate) warming_until: Option<Timestamp>,
    /// Until when a write may yet take it away: Sluice's own that got no answer, or an eviction that it let through.
    pub(crate) unconfirmed_until: Option<Timestamp>,
    /// Its labels, with those put back that were removed to withdraw it.
    pub(crate) labels: Cow<'a, BTreeMap<String, String>>,
    /// The positions in the snapshot of the Services that select it.
    pub services: Vec<usize>,
    /// Those of them in which it is a ready endpoint, or would be if Sluice had not withdrawn it.
    pub(crate) endpoint_of: Vec<usize>,
    /// The positions in the snapshot of the budgets that select it.
    pub(crate) budgets: Vec<usize>,
    /// The labels that it must keep, since a budget or a NetworkPolicy depends on them.
    pub(crate) pinned: HashSet<&'a str>,
}

/// An annotation by which a pod's owner asks that it be left running.
pub(crate) struct DoNotDisrupt<'a> {
    pub key: &'static str,
    pub value: &'a str,
    pub end: Option<Timestamp>,
}

impl<'a> Pod<'a> {
    pub(crate) fn read(
        message: &'a v1::Pod,
        history: Option<&'a v1::PodHistory>,
        workloads: &Workloads<'a>,
        now: Timestamp,
    ) -> Self {
        static NO_LIFECYCLE: LazyLock<v1::PodLifecycle> = LazyLock::new(Default::default);
        static NO_HISTORY: LazyLock<v1::PodHistory> = LazyLock::new(Default::default);
        let mut marks = Marks::read(message, now);
        let home = marks.vet(message, |uid| workloads.get(uid), |uid| workloads.sets_of(uid).to_vec());
        let mut labels = Cow::Borrowed(&message.labels);
        for (key, value) in &marks.removed_labels {
            labels.to_mut().entry(key.clone()).or_insert_with(|| value.clone());
        }
        let history = history.unwrap_or(&NO_HISTORY);
        let own =
            clock::read(history.unanswered_time).map(|it| clock::after_seconds(it, REQUEST_LIFETIME_SECONDS));
        let callers = marks.requests.as_ref().and_then(|requests| requests.lands_by(now));
        Self {
            message,
            lifecycle: message.lifecycle.as_deref().unwrap_or(&NO_LIFECYCLE),
            history,
            marks,
            home,
            warming_until: None,
            unconfirmed_until: own.max(callers).filter(|end| now < *end),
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

    pub(crate) fn annotation(&self, key: &str) -> Option<&'a str> {
        self.message.annotations.get(key).map(String::as_str)
    }

    pub(crate) fn controller(&self) -> Option<&'a v1::OwnerRef> {
        pod::controller(self.message)
    }

    pub(crate) fn is_controlled_by(&self, kind: &str) -> bool {
        self.controller().is_some_and(|owner| owner.kind == kind)
    }

    /// Whether its successor may get its name, as a StatefulSet's does and as any operator's might.
    pub(crate) fn may_pass_on_its_name(&self) -> bool {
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
    pub(crate) fn lasting_finalizers(&self) -> impl Iterator<Item = &'a String> + use<'a> {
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

    /// Whether it has been ready in spite of its hold, since it was left for its caller.
    pub(crate) fn has_served_again(&self) -> bool {
        let turned_unready = clock::read(self.lifecycle.unready_time).zip(self.marks.evicting);
        self.marks.held && (self.message.ready || turned_unready.is_some_and(|(turned, left)| left < turned))
    }

    pub(crate) fn is_pending(&self) -> bool {
        self.message.phase() == PodPhase::Pending
    }

    /// Whether a write to it can carry both preconditions.
    pub(crate) fn is_writable(&self) -> bool {
        !self.message.uid.is_empty() && !self.lifecycle.resource_version.is_empty()
    }

    /// Whether it has a departure even if no drain asks for it.
    pub(crate) fn has_departure(&self) -> bool {
        let is_marked = marks::has_marks(self.message) || self.is_released();
        (is_marked && !self.is_terminating()) || self.history.pending_write.is_some()
    }

    pub(crate) fn is_out_of_service(&self) -> bool {
        self.marks.is_out_of_service()
    }

    /// Whether it is out of service or about to be, in a way that this plan cannot change. A write that is not seen
    /// yet counts at its worst.
    pub(crate) fn is_committed(&self) -> bool {
        let pending = self.history.pending_write.as_ref();
        pending
            .is_some_and(|write| self.is_out_of_service() || effect::of(write) == Effect::TakesOutOfService)
            || self.is_unconfirmed()
    }

    /// Whether it has been given back, or is being, and its ReplicaSet may have yet to delete a pod for that.
    pub(crate) fn is_going_back(&self) -> bool {
        let pending = self.history.pending_write.as_ref();
        self.is_live() && (self.marks.given_back.is_some() || pending.is_some_and(effect::gives_back))
    }

    pub(crate) fn is_being_released(&self) -> bool {
        self.history.pending_write.as_ref().is_some_and(|write| effect::of(write) == Effect::Releases)
    }

    /// Whether its owner has asked that it be left running. A value that cannot be read counts, as its author
    /// surely meant.
    pub(crate) fn do_not_disrupt(&self, policy: &Policy, now: Timestamp) -> Option<DoNotDisrupt<'a>> {
        if policy.honor_safe_to_evict && self.is_unsafe_to_evict() {
            return Some(DoNotDisrupt { key: names::SAFE_TO_EVICT, value: "false", end: None });
        }
        [names::DO_NOT_DISRUPT, names::KARPENTER_DO_NOT_DISRUPT].into_iter().find_map(|key| {
            let value = self.annotation(key).filter(|it| !it.trim().eq_ignore_ascii_case("false"))?;
            let start = clock::read(self.lifecycle.start_time).or(self.creation_time());
            let end = start.zip(clock::parse_duration(value)).map(|(start, span)| clock::after(start, span));
            end.is_none_or(|end| now < end).then_some(DoNotDisrupt { key, value, end })
        })
    }

    pub(crate) fn is_unsafe_to_evict(&self) -> bool {
        self.annotation(names::SAFE_TO_EVICT).is_some_and(|it| it.trim().eq_ignore_ascii_case("false"))
    }

    pub(crate) fn is_released(&self) -> bool {
        self.marks.release.is_some()
    }

    pub(crate) fn deletion_time(&self) -> Option<Timestamp> {
        clock::read(self.message.deletion_time)
    }

    pub(crate) fn creation_time(&self) -> Option<Timestamp> {
        clock::read(self.lifecycle.creation_time)
    }

    /// When its eviction was accepted. The pod itself may not show that yet.
    pub(crate) fn eviction_time(&self) -> Option<Timestamp> {
        let answer = self.history.eviction.as_ref()?;
        clock::read(answer.time).filter(|_| Answer::of(answer) == Answer::Accepted && !answer.dry_run)
    }

    /// Its last eviction, if that failed.
    pub(crate) fn failed_eviction(&self) -> Option<(Answer, &'a v1::Answer)> {
        let answer = self.history.eviction.as_ref()?;
        Some((Answer::of(answer), answer)).filter(|(kind, _)| *kind != Answer::Accepted)
    }

    /// Whether patches have been refused or undone so often, and for so long, that the pod must go without them.
    pub(crate) fn is_unpatchable(&self, policy: &Policy) -> bool {
        let has_lasted = |first, last| {
            let span = clock::read(first).zip(clock::read(last));
            span.is_some_and(|(first, last)| clock::after(first, policy.patience()) <= last)
        };
        let is_refused = self.history.refused_write.as_ref().is_some_and(|answer| {
            Answer::of(answer).is_refusal()
                && answer.refusals >= REFUSALS_TO_GIVE_UP
                && has_lasted(answer.first_refusal_time, answer.time)
        });
        is_refused || has_lasted(self.history.first_marks_lost_time, self.history.last_marks_lost_time)
    }

    pub(crate) fn is_unconfirmed(&self) -> bool {
        self.unconfirmed_until.is_some()
    }

    pub(crate) fn is_terminating(&self) -> bool {
        self.message.deletion_time.is_some() || self.eviction_time().is_some()
    }

    pub(crate) fn is_live(&self) -> bool {
        !self.is_terminating() && !self.is_finished()
    }

    /// Whether it is ready, or would be if Sluice had not made it unready.
    pub(crate) fn is_ready(&self) -> bool {
        (self.message.ready || self.marks.readiness.is_some()) && self.is_live()
    }

    /// Whether it gets new connections, and nothing on its way can end that.
    pub(crate) fn is_in_service(&self) -> bool {
        membership::takes_traffic(self.message)
            && self.is_live()
            && !self.is_out_of_service()
            && !self.is_committed()
    }

    /// Whether it gets new connections for all that the snapshot shows, whatever may be about to end that.
    pub(crate) fn may_still_serve(&self) -> bool {
        self.message.ready && self.is_live() && (self.marks.withdrawn.is_none() || self.marks.held)
    }

    /// Whether it is an endpoint of some Service, or may turn into one at any moment.
    pub(crate) fn is_member(&self) -> bool {
        self.is_live() && !self.services.is_empty()
    }

    /// Whether it is a ready endpoint of some Service, or would be if Sluice had not withdrawn it.
    pub(crate) fn is_endpoint(&self) -> bool {
        !self.endpoint_of.is_empty()
    }

    pub(crate) fn grace_seconds(&self) -> i64 {
        self.lifecycle.grace_seconds.unwrap_or(DEFAULT_GRACE_SECONDS)
    }

    pub(crate) fn replace_first(&self) -> Option<bool> {
        replace_first(self.message)
    }
}

/// What `sluice.dev/replace-first` asks for, if anything.
pub(crate) fn replace_first(pod: &v1::Pod) -> Option<bool> {
    pod.annotations.get(names::REPLACE_FIRST)?.trim().to_ascii_lowercase().parse().ok()
}

/// When a pod that has been ready stopped being so. One that never was has been unready since it started.
pub fn lost_readiness_time(pod: &v1::Pod) -> Option<Timestamp> {
    let lifecycle = pod.lifecycle.as_ref()?;
    let start = clock::read(lifecycle.start_time)?;
    clock::read(lifecycle.unready_time).filter(|&time| start < time)
}

/// Whether a pod, as the API server has it now, can stand as a witness for a floor.
pub fn keeps_floor(pod: &v1::Pod, now: Timestamp) -> bool {
    Pod::read(pod, None, &Workloads::default(), now).is_in_service()
}
