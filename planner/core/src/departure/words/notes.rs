//! What else a departure says to people: what each waiver costs and how to do without it, and odd annotations.

use sluice_names::{self as names, syntax::quoted};
use sluice_proto::planner::v1::{Note, Severity, Waiver};

use crate::{
    departure::{
        facts::{pod::Pod, service::Service},
        ledger::surge::Obstacle,
    },
    view::wording::{self, listed, title},
};

fn about(pod: &Pod, reason: &str, predicate: &str) -> Note {
    wording::about(pod.reference(), reason, predicate)
}

fn below_floor(service: &Service) -> String {
    format!("{} below its floor of {} ready endpoint(s)", service.title(), service.floor)
}

pub(crate) fn replacement_timeout(pod: &Pod, short: Option<&Service>) -> Note {
    let effect = short.map(|it| format!(", and its leaving takes {}", below_floor(it))).unwrap_or_default();
    about(pod, "ReplacementTimeout", &format!("was not replaced in time{effect}"))
}

pub(crate) fn floor_not_kept(pod: &Pod, short: &Service, obstacle: Option<&Obstacle>) -> Note {
    let why = obstacle.map_or("nothing more is coming", Obstacle::describe);
    let predicate =
        format!("takes {} when it leaves. It cannot be replaced first: {why}", below_floor(short));
    about(pod, "FloorNotKept", &predicate)
}

pub(crate) fn not_replaced_first(pod: &Pod, obstacle: &Obstacle) -> Note {
    let severity = if pod.replace_first() == Some(true) { Severity::Warning } else { Severity::Detail };
    let predicate = format!("cannot be replaced first: {}", obstacle.describe());
    Note { severity: severity.into(), ..about(pod, "NotReplacedFirst", &predicate) }
}

pub(crate) fn still_busy(pod: &Pod, service: &Service) -> Note {
    about(
        pod,
        "StillBusy",
        &format!("of {} may lose requests: {}", service.title(), explain_waiver(Waiver::StillBusy)),
    )
}

/// Why requests may be lost under a waiver, with the remedy if there is one.
pub fn explain_waiver(waiver: Waiver) -> &'static str {
    match waiver {
        Waiver::Unspecified => "no reason is known",
        Waiver::NoReplacement => "no other pod could take its place first. kubectl sluice check says why",
        Waiver::ReplacementTimeout => "no other pod was ready in time. See why the new pod does not start",
        Waiver::LastEndpoint => "no other ready pod would be left. kubectl sluice check says why",
        Waiver::PublishesUnready => "it publishes pods that are not ready",
        Waiver::AdmissionOff => {
            "Sluice does not publish its slices. Turn admission on, or give its containers a preStop sleep"
        }
        Waiver::OptedOut => {
            "admission leaves it or its namespace alone. To protect it, take it in, or give its containers a preStop sleep"
        }
        Waiver::PatchesRefused => "patches of the pod are refused or undone. Allow Sluice to annotate it",
        Waiver::StatusRefused => {
            "status writes are refused. Allow Sluice to patch pods/status and poddisruptionbudgets/status"
        }
        Waiver::BudgetChargesUnready => {
            "its budget would refuse to evict it once unready. Set unhealthyPodEvictionPolicy: AlwaysAllow"
        }
        Waiver::WithdrawalNotShown => "the slices never showed it out of service",
        Waiver::OutOfTime => "the time for its eviction is over",
        Waiver::StillBusy => {
            "it still got traffic when its time was over. Raise the Service's sluice.dev/quiet-timeout for a drain, or \
             run kubectl sluice measure and restart it"
        }
        Waiver::Deadline => "its node's deadline has come",
        Waiver::OtherWebhook => "another webhook has a say in its eviction. Cordon the node before evicting",
        Waiver::CallersOptions => {
            "the eviction names a grace or a resourceVersion. Cordon the node before evicting"
        }
        Waiver::CannotPromise => {
            "Sluice could not evict it later. Allow Sluice to, or cordon the node before evicting"
        }
        Waiver::Unavailable => "Sluice could not decide in time",
        Waiver::AttemptAccepted => "an eviction that its budget should have refused may be accepted",
        Waiver::ReplacementDeleted => {
            "its ReplicaSet deletes its replacement. Give its containers a preStop sleep"
        }
        Waiver::NeedsStopDelay => {
            "only a stop delay protects it here, and it has none that is long enough. Restart it once if it is older \
             than Sluice. For any other pod, such as one with its own preStop hook, kubectl sluice check has the remedy"
        }
        Waiver::HoldOff => {
            "it has no stop delay that is long enough, and --hold-unready is off. Restart it once. \
             If that gives it none, kubectl sluice check says why"
        }
        Waiver::Observing => {
            "Sluice only observes. kubectl sluice check --admission says what protect mode would do"
        }
        Waiver::NoNotice => "it ended by itself, its node failed, or it was deleted with too short a grace",
    }
}

/// One note for all of the Services that share the waiver.
pub(crate) fn not_withdrawn<'s>(
    pod: &Pod,
    waiver: Waiver,
    services: impl Iterator<Item = &'s Service<'s>>,
) -> Note {
    let severity = if waiver == Waiver::PublishesUnready { Severity::Detail } else { Severity::Warning };
    let (services, why) = (listed(services.map(Service::title)), explain_waiver(waiver));
    let predicate = format!("is not withdrawn from {services}, so requests may be lost: {why}");
    Note { severity: severity.into(), ..about(pod, "RequestsMayBeLost", &predicate) }
}

pub(crate) fn replacement_deleted(pod: &Pod) -> Note {
    let predicate = "stays, since nobody asks for it and Sluice may not evict it. Its ReplicaSet deletes its \
                     replacement, so requests may be lost";
    about(pod, "RequestsMayBeLost", predicate)
}

pub(crate) fn not_safe_to_evict(pod: &Pod) -> Note {
    let predicate = format!(
        "has {}: \"false\", and is evicted all the same. --honor-safe-to-evict keeps it",
        names::SAFE_TO_EVICT
    );
    about(pod, "NotSafeToEvict", &predicate)
}

pub(crate) fn invalid_replace_first(pod: &Pod, value: &str) -> Note {
    let predicate =
        format!("has {}: {}, which is ignored: it is not true or false", names::REPLACE_FIRST, quoted(value));
    about(pod, "InvalidAnnotation", &predicate)
}

pub(crate) fn deleted_for_deadline(pod: &Pod) -> Note {
    about(pod, "DeletedForDeadline", "is deleted so that it stops by the node's deadline")
}

pub(crate) fn promise_dropped(pod: &Pod) -> Note {
    let message = format!(
        "The promised eviction of {} is dropped: it is refused, and Sluice is being uninstalled or only observes",
        title(&pod.reference())
    );
    wording::warning("EvictionDropped", pod.reference(), message)
}
