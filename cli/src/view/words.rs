//! How the views name things.

use jiff::Timestamp;
use sluice_objects::time;
use sluice_proto::planner::v1::{self, PodStep, Stage};

use crate::output::Tone;

/// "namespace/name", or the name alone.
pub(crate) fn name(object: Option<&v1::ObjectRef>) -> String {
    match object {
        Some(object) if object.namespace.is_empty() => object.name.clone(),
        Some(object) => format!("{}/{}", object.namespace, object.name),
        None => String::new(),
    }
}

/// The kind and the name.
pub(super) fn title(object: &v1::ObjectRef) -> String {
    format!("{} {}", object.kind, name(Some(object)))
}

pub(super) fn stage(stage: Stage) -> &'static str {
    match stage {
        Stage::Unspecified => "draining",
        Stage::Queued => "queued behind other drains",
        Stage::Cordoning => "cordoning",
        Stage::DrainingWorkloads => "draining workloads",
        Stage::DrainingDaemons => "draining daemons",
        Stage::DrainingCriticalWorkloads => "draining critical workloads",
        Stage::DrainingCriticalDaemons => "draining critical daemons",
        Stage::Settling => "empty, waiting for the scheduler to see the taint",
        Stage::DetachingVolumes => "waiting for volumes to detach",
        Stage::Drained => "drained",
        Stage::TerminatingInstance => "ending the instance",
        Stage::Finalizing => "removing the finalizer",
        Stage::Cancelling => "being cancelled",
    }
}

pub(super) fn step(step: PodStep) -> (Tone, &'static str) {
    match step {
        PodStep::Unspecified | PodStep::Queued => (Tone::Quiet, "queued"),
        PodStep::Blocked => (Tone::Caution, "waiting"),
        PodStep::Replacing => (Tone::Plain, "replacing"),
        PodStep::Withdrawing => (Tone::Plain, "withdrawing"),
        PodStep::Evicting => (Tone::Plain, "evicting"),
        PodStep::Deleting => (Tone::Caution, "deleting"),
        PodStep::Terminating => (Tone::Plain, "terminating"),
    }
}

pub(super) fn outlook(blocker: &v1::Blocker) -> (Tone, &'static str) {
    match (blocker.waiting_helps, blocker.severity()) {
        (false, _) => (Tone::Bad, "waiting will not help"),
        (true, v1::Severity::Detail) => (Tone::Quiet, "waiting should help"),
        (true, _) => (Tone::Caution, "waiting should help"),
    }
}

/// The time from `from` to `to` in its two largest units, as kubectl writes ages.
pub(crate) fn span(from: Timestamp, to: Timestamp) -> String {
    match to.duration_since(from).as_secs().max(0) {
        seconds @ ..60 => format!("{seconds}s"),
        seconds @ ..3600 => format!("{}m{}s", seconds / 60, seconds % 60),
        seconds @ ..86_400 => format!("{}h{}m", seconds / 3600, seconds % 3600 / 60),
        seconds => format!("{}d{}h", seconds / 86_400, seconds % 86_400 / 3600),
    }
}

pub(super) fn instant(time: Option<&sluice_proto::Timestamp>) -> Option<Timestamp> {
    time::from_message(time?)
}

/// The first few of the names, parted by commas.
pub(crate) fn some_of(mut names: Vec<String>) -> String {
    const MOST_NAMED: usize = 20;
    if names.len() > MOST_NAMED {
        let more = names.drain(MOST_NAMED..).count();
        names.push(format!("and {more} more (--dry-run lists them)"));
    }
    names.join(", ")
}
