//! What is remembered of one namespace's pods between plans: the writes on their way, the API server's answers,
//! and when the slices showed a withdrawal.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use sluice_objects::time::{from_message, to_message};
use sluice_plan::shared::Answer;
use sluice_proto::planner::v1::{self, termination_write::Action};

use super::job::Job;
use crate::{
    cluster::Reply,
    index::{Index, Key, Slice},
    termination::Effect,
    work::Now,
};

#[derive(Debug, Default)]
pub(super) struct Histories {
    /// By the pod's name.
    pods: BTreeMap<String, History>,
    withdrawals: Vec<v1::Withdrawal>,
}

#[derive(Debug, Default)]
struct History {
    /// Its `pending_write` is the first of `pending`.
    message: v1::PodHistory,
    /// The writes of one plan that the watches have yet to show, in their order.
    pending: Vec<Pending>,
    /// Since the last snapshot.
    has_lost_marks: bool,
}

#[derive(Debug)]
struct Pending {
    write: v1::TerminationWrite,
    /// Its job, until that has ended.
    ticket: Option<u64>,
}

impl History {
    fn edit_pending(&mut self, change: impl FnOnce(&mut Vec<Pending>)) {
        change(&mut self.pending);
        self.message.pending_write = self.pending.first().map(|it| it.write.clone());
    }
}

impl Histories {
    /// The history of a pod, and never of an earlier pod of its name.
    pub(super) fn get(&self, name: &str, uid: &str) -> Option<&v1::PodHistory> {
        self.pods.get(name).map(|history| &history.message).filter(|history| history.uid == uid)
    }

    /// The first and the last of a run of failed patches of the pod.
    pub(super) fn failures(&self, name: &str) -> Option<(Timestamp, Timestamp)> {
        let answer = self.pods.get(name)?.message.refused_write.as_ref()?;
        from_message(answer.first_refusal_time.as_ref()?).zip(from_message(answer.time.as_ref()?))
    }

    pub(super) fn all(&self) -> impl Iterator<Item = &v1::PodHistory> {
        self.pods.values().map(|history| &history.message)
    }

    /// The names of the pods that have a pending write.
    pub(super) fn pending(&self) -> impl Iterator<Item = &str> {
        self.pods.iter().filter(|(_, it)| it.message.pending_write.is_some()).map(|(name, _)| name.as_str())
    }

    pub(super) fn is_pending(&self, pod: &str) -> bool {
        self.pods.get(pod).is_some_and(|it| !it.pending.is_empty())
    }

    /// How many pods have a job that has started and not ended.
    pub(super) fn jobs(&self) -> usize {
        self.pods.values().filter(|history| history.pending.iter().any(|it| it.ticket.is_some())).count()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.pods.is_empty()
    }

    pub(super) fn start(&mut self, job: &Job) {
        for pod in job.pods() {
            entry(&mut self.pods, pod).edit_pending(|pending| {
                // A deadline's delete can overtake other writes.
                pending.retain(|_| job.is_follow_up);
                pending.push(Pending { write: job.guarded.write.clone(), ticket: Some(job.ticket) });
            });
        }
    }

    pub(super) fn answered(
        &mut self,
        index: &Index,
        job: &Job,
        pod: &v1::ObjectRef,
        reply: &Reply,
        now: Timestamp,
    ) {
        let Some(History { message: history, .. }) = self.of(pod) else { return };
        let write = &job.guarded.write;
        // The API server works on a request for a minute, so no floor may count the pod for that long.
        if reply.may_land_late() && write.effect() == v1::Effect::TakesOutOfService {
            history.unanswered_time = Some(to_message(now));
        }
        // If the pod turns ready again, its room is confirmed afresh, since the budget may have changed unseen.
        if matches!(write.action, Some(Action::SetUnready(_))) && reply.kind() == Answer::Accepted {
            history.reserved_time = None;
        }
        let failure = match &write.action {
            Some(Action::Evict(_)) => {
                return history.eviction = Some(reply.after(history.eviction.take(), now));
            }
            Some(Action::Reserve(reservation)) if reply.kind() == Answer::Accepted => {
                // The status write that follows may be the one that is refused, so its count must go on.
                return history.reserved_time = reservation.time;
            }
            Some(Action::Reserve(_) | Action::SetUnready(_)) => &mut history.unready_write,
            _ => &mut history.refused_write,
        };
        match reply.kind() {
            Answer::Accepted => *failure = None,
            Answer::Conflict => {}
            // It has landed or never will, so the silence says nothing about whether the pod can be patched.
            Answer::Unknown
                if matches!(write.action, Some(Action::Patch(_))) && !index.still_shows_target(write) =>
            {
                *failure = None
            }
            _ => *failure = Some(reply.after(failure.take(), now)),
        }
    }

    pub(super) fn settle(&mut self, job: &Job, effect: Effect) {
        for pod in job.pods() {
            let Some(history) = self.of(pod) else { continue };
            let Some(place) = history.pending.iter().position(|it| it.ticket == Some(job.ticket)) else {
                continue;
            };
            history.edit_pending(|pending| match effect {
                // A follow-up names its version only now.
                Effect::Changed => {
                    pending[place] = Pending { write: job.guarded.write.clone(), ticket: None }
                }
                _ => drop(pending.remove(place)),
            });
        }
    }

    /// The watch shows the pod without its annotations. Unless a patch of ours removed them, somebody else did.
    pub(super) fn lost_marks(&mut self, name: &str) {
        let removes = |write: &v1::TerminationWrite| matches!(&write.action, Some(Action::Patch(patch)) if !patch.remove_annotations.is_empty());
        if let Some(history) = self.pods.get_mut(name) {
            history.has_lost_marks |= !history.message.pending_write.as_ref().is_some_and(removes);
        }
    }

    /// Drops the pending writes that have landed and that the watches have moved past.
    pub(super) fn catch_up(&mut self, index: &Index, now: Timestamp) {
        for History { message, has_lost_marks, .. } in self.pods.values_mut() {
            if std::mem::take(has_lost_marks) {
                message.last_marks_lost_time = Some(to_message(now));
                message.first_marks_lost_time.get_or_insert(to_message(now));
            }
        }
        // In order, since the watch cannot be past a follow-up before it is past the write that it followed.
        let is_seen = |it: &&Pending| it.ticket.is_none() && !index.still_shows_target(&it.write);
        for history in self.pods.values_mut() {
            let seen = history.pending.iter().take_while(is_seen).count();
            if seen > 0 {
                history.edit_pending(|pending| drop(pending.drain(..seen)));
            }
        }
    }

    /// Takes the withdrawals of a new plan.
    pub(super) fn expect(&mut self, withdrawals: Vec<v1::Withdrawal>) {
        let named: BTreeSet<_> = withdrawals.iter().filter_map(|it| Some(&it.pod.as_ref()?.uid)).collect();
        for history in self.pods.values_mut().filter(|history| !named.contains(&history.message.uid)) {
            history.message.withdrawal_shown_time = None;
        }
        self.withdrawals = withdrawals;
    }

    pub(super) fn expects_any(&self) -> bool {
        !self.withdrawals.is_empty()
    }

    pub(super) fn awaits_slices(&self) -> bool {
        let mut pods = self.withdrawals.iter().filter_map(|it| it.pod.as_ref());
        pods.any(|pod| self.get(&pod.name, &pod.uid).is_none_or(|it| it.withdrawal_shown_time.is_none()))
    }

    /// Starts the delay afresh for each pod that this slice lists as ready. A later event may have undone that by
    /// the time of the next look.
    pub(super) fn slice_seen(&mut self, service: &str, slice: &Slice) {
        self.forget_shown_in(service, |pod| {
            slice.endpoints_of(pod).any(|it| it.message().ready != Some(false))
        });
    }

    /// Starts every delay afresh.
    pub(super) fn forget_shown(&mut self) {
        self.pods.values_mut().for_each(|it| it.message.withdrawal_shown_time = None);
    }

    /// Starts the delay afresh for those of the Service's pods that may have been listed as ready.
    pub(super) fn forget_shown_in(&mut self, service: &str, may_be_ready: impl Fn(&str) -> bool) {
        let of_service = self.withdrawals.iter().filter(|it| it.services.iter().any(|it| it == service));
        for pod in of_service.filter_map(|it| it.pod.as_ref()).filter(|pod| may_be_ready(&pod.name)) {
            entry(&mut self.pods, pod).message.withdrawal_shown_time = None;
        }
    }

    /// Looks for the withdrawals in the slices. Returns whether anything is new.
    pub(super) fn look_at_slices(&mut self, index: &Index, now: Now) -> bool {
        let mut changed = false;
        for v1::Withdrawal { pod, services } in &self.withdrawals {
            let Some(pod) = pod else { continue };
            let gets_traffic = services.iter().any(|service| {
                index.slices.may_show_ready(&Key::new(&pod.namespace, service), &pod.name, now.instant)
            });
            let shown = &mut entry(&mut self.pods, pod).message.withdrawal_shown_time;
            if gets_traffic == shown.is_some() {
                *shown = (!gets_traffic).then(|| to_message(now.wall));
                changed = true;
            }
        }
        changed
    }

    /// Forgets the pods that have no departure. An accepted eviction, or a write that may yet land, is kept for
    /// as long as its pod, since the watch may still show that pod as serving.
    pub(super) fn retain(&mut self, is_leaving: impl Fn(&str) -> bool, exists: impl Fn(&str) -> bool) {
        self.pods.retain(|name, History { message, .. }| {
            if is_leaving(name) || message.pending_write.is_some() {
                return true;
            }
            let eviction =
                message.eviction.take().filter(|it| !it.dry_run && Answer::of(it) == Answer::Accepted);
            let (uid, unanswered_time) = (std::mem::take(&mut message.uid), message.unanswered_time);
            *message = v1::PodHistory { uid, eviction, unanswered_time, ..Default::default() };
            (message.eviction.is_some() || unanswered_time.is_some()) && exists(name)
        });
    }

    fn of(&mut self, pod: &v1::ObjectRef) -> Option<&mut History> {
        self.pods.get_mut(&pod.name).filter(|history| history.message.uid == pod.uid)
    }
}

fn entry<'h>(pods: &'h mut BTreeMap<String, History>, pod: &v1::ObjectRef) -> &'h mut History {
    let history = pods.entry(pod.name.clone()).or_default();
    if history.message.uid != pod.uid {
        *history = History {
            message: v1::PodHistory { uid: pod.uid.clone(), ..Default::default() },
            ..Default::default()
        };
    }
    history
}
