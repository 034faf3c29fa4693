//! What else a departure says to people: notes, and the answers to other callers' evictions.

use sluice_names::{self as names, syntax::quoted};
use sluice_proto::planner::v1::{self, Note, Severity};

use super::{blocker::budget, budgets::NoRoom, ladder::NoRung, pod::Pod, service::Service, surge::Obstacle};
use crate::view::wording::{self, listed, short, title};

fn about(pod: &Pod, reason: &str, predicate: &str) -> Note {
    wording::about(pod.reference(), reason, predicate)
}

/// Why a pod no longer waits for others. `None` where it never had cause to.
pub(super) fn going_on(
    pod: &Pod,
    service: Option<&Service>,
    waited: bool,
    obstacle: Option<&Obstacle>,
) -> Option<Note> {
    let effect =
        service.map(|it| format!("{} below its floor of {} ready endpoint(s)", it.title(), it.floor));
    let why = obstacle.map_or("nothing more is coming", Obstacle::describe);
    Some(match (waited, effect) {
        (true, Some(effect)) => about(
            pod,
            "ReplacementTimeout",
            &format!("was not replaced in time, and its leaving takes {effect}"),
        ),
        (true, None) => about(pod, "ReplacementTimeout", "was not replaced in time"),
        (false, Some(effect)) => about(
            pod,
            "FloorNotKept",
            &format!("takes {effect} when it leaves. It cannot be replaced first: {why}"),
        ),
        (false, None) => {
            let mut note = about(
                pod,
                "NotReplacedFirst",
                &format!("cannot be replaced first: {}", obstacle?.describe()),
            );
            if pod.replace_first() != Some(true) {
                note.set_severity(Severity::Detail);
            }
            note
        }
    })
}

/// One note for all of the pod's Services, with the most pressing cause.
pub(super) fn cannot_withdraw(pod: &Pod, unprotected: &[(&Service, NoRung)]) -> Option<Note> {
    let cause = unprotected.iter().map(|(_, cause)| *cause).min()?;
    let sleep = "give its containers a preStop sleep";
    let why = match cause {
        NoRung::PatchesRefused => "patches of the pod are refused. Allow Sluice to patch it".into(),
        NoRung::StatusRefused => {
            "status writes are refused. Allow Sluice to patch pods/status and poddisruptionbudgets/status"
                .into()
        }
        NoRung::AdmissionOff => format!("Sluice does not publish its slices. Turn admission on, or {sleep}"),
        NoRung::LeftAlone => format!("admission leaves it alone. To protect it, {sleep}"),
        NoRung::LastPod => "no other ready pod would be left. Add a replica".into(),
        NoRung::PublishesUnready => "it publishes pods that are not ready".into(),
    };
    let services =
        listed(unprotected.iter().filter(|(_, its)| *its == cause).map(|(service, _)| service.title()));
    let mut note = about(
        pod,
        "RequestsMayBeLost",
        &format!("is not withdrawn from {services}, so requests may be lost: {why}"),
    );
    if cause == NoRung::PublishesUnready {
        note.set_severity(Severity::Detail);
    }
    Some(note)
}

pub(super) fn not_safe_to_evict(pod: &Pod) -> Note {
    let predicate = format!(
        "has {}: \"false\", and is evicted all the same. --honor-safe-to-evict makes that hold",
        names::SAFE_TO_EVICT
    );
    about(pod, "NotSafeToEvict", &predicate)
}

pub(super) fn invalid_replace_first(pod: &Pod, value: &str) -> Note {
    let predicate =
        format!("has {}: {}, which is ignored: it is not true or false", names::REPLACE_FIRST, quoted(value));
    about(pod, "InvalidAnnotation", &predicate)
}

pub(super) fn withdrawal_not_shown(pod: &Pod) -> Note {
    about(pod, "RequestsMayBeLost", "goes although the slices never showed it out of service")
}

pub(super) fn deleted_for_deadline(pod: &Pod) -> Note {
    about(pod, "DeletedForDeadline", "is deleted so that it stops by the node's deadline")
}

pub(super) fn stood_aside(pod: &Pod, answer: &v1::Answer) -> Note {
    about(
        pod,
        "EvictionLeftToCaller",
        &format!("is left to its requesters, since Sluice may not evict it: {}", short(&answer.message)),
    )
}

pub(super) fn request_dropped(pod: &Pod, no_room: &NoRoom) -> Note {
    let message =
        format!("{}. It is not evicted unless its requester asks again", budget(pod, no_room).message);
    Note {
        severity: Severity::Normal.into(),
        ..wording::warning("EvictionDropped", pod.reference(), message)
    }
}

pub(super) fn review_begun(pod: &Pod) -> String {
    format!("{} is being moved without losing requests, and will then be evicted", title(&pod.reference()))
}

pub(super) fn review_withdrawing(pod: &Pod) -> String {
    format!(
        "{} is being taken out of service, and will be evicted once proxies have followed",
        title(&pod.reference())
    )
}

pub(super) fn review_too_fast(pod: &Pod) -> String {
    let pod = title(&pod.reference());
    format!(
        "{pod} stays, since Sluice is already moving other pods for this caller. Ask again in a minute, or cordon the node"
    )
}
