//! Reads the API server's answers, and says when to ask again.

use jiff::Timestamp;
use sluice_proto::planner::v1::{self, termination_write::Action};

use super::{clock, pod::Pod, snapshot::Snapshot};

const MAX_BACK_OFF_SECONDS: i64 = 30;
/// A timeout or two, however far apart, must not cost a pod its withdrawal.
const REFUSALS_TO_GIVE_UP: u32 = 5;
/// A webhook's own Retry-After is honoured up to this.
const MAX_RETRY_AFTER_SECONDS: i64 = 300;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Refusal {
    Budget,
    Webhook,
    /// The namespace's own deletion will remove the pod.
    NamespaceTerminating,
    /// The pod is gone or is another pod by now, and the snapshot is behind.
    Outdated,
    /// Throttling, a server error, missing rights or no answer.
    Other,
}

/// The pod's last eviction, if it was refused.
pub(super) fn refusal<'a>(pod: &Pod<'a>) -> Option<(Refusal, &'a v1::Answer)> {
    let answer = pod.history.eviction.as_ref()?;
    let has_cause = |wanted: &str| answer.causes.iter().any(|cause| cause == wanted);
    let refusal = match answer.code {
        200..300 => return None,
        // A webhook picks its own code, so only the API server's prefix tells it apart.
        _ if answer.message.starts_with("admission webhook ") => Refusal::Webhook,
        _ if has_cause("DisruptionBudget") => Refusal::Budget,
        _ if has_cause("NamespaceTerminating") => Refusal::NamespaceTerminating,
        404 | 409 => Refusal::Outdated,
        _ => Refusal::Other,
    };
    Some((refusal, answer))
}

/// Doubles from one second with each refusal.
pub(super) fn retry_time(answer: &v1::Answer) -> Option<Timestamp> {
    let back_off = (1 << answer.refusals.saturating_sub(1).min(8)).min(MAX_BACK_OFF_SECONDS);
    let asked = i64::from(answer.retry_after_seconds).min(MAX_RETRY_AFTER_SECONDS);
    Some(clock::after_seconds(clock::read(answer.time)?, back_off.max(asked)))
}

/// Whether patches have been refused so often, and for so long, that the pod must go without them.
pub(super) fn is_unpatchable(snapshot: &Snapshot, pod: &Pod) -> bool {
    pod.history.refused_write.as_ref().is_some_and(|answer| {
        let span = clock::read(answer.first_refusal_time).zip(clock::read(answer.time));
        answer.refusals >= REFUSALS_TO_GIVE_UP
            && span
                .is_some_and(|(first, last)| clock::after(first, snapshot.policy.replacement_timeout) <= last)
    })
}

pub(super) fn request(pod: &Pod, dry_run: bool) -> (&'static str, Action) {
    // Grace 0 frees the pod's name while a partitioned kubelet may still be running it.
    let grace_seconds = (pod.grace_seconds() <= 0).then_some(1);
    (if dry_run { "Probe" } else { "Evict" }, Action::Evict(v1::Eviction { dry_run, grace_seconds }))
}
