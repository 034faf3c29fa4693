//! Everything that a departure says to people: blockers, then notes, then the answers to evictions.

use jiff::Timestamp;
use sluice_names::{self as names, syntax::quoted};
use sluice_proto::planner::v1::{self, Blocker, Note, ObjectRef, Severity};

use super::{
    answer::{Answer, Refuser},
    budgets::NoRoom,
    ladder::NoRung,
    pod::Pod,
    service::Service,
    snapshot::Snapshot,
    surge::Obstacle,
};
use crate::view::{
    clock,
    wording::{self, lasting, listed, reference, short, title, waiting},
};

/// Makes a blocker the pod's. Its message continues a sentence that starts with the pod.
fn holding(pod: &Pod, since: Option<Timestamp>, blocker: Blocker) -> Blocker {
    let pod = pod.reference();
    let message = format!("{} {}", title(&pod), blocker.message);
    Blocker { pod: Some(pod), since: since.map(clock::message), message, ..blocker }
}

pub(super) fn do_not_disrupt(pod: &Pod, key: &str, value: &str, end: Option<Timestamp>) -> Blocker {
    let remedy = format!("Remove the annotation, or give the Node a {}", names::DEADLINE);
    let (reason, cause) = ("DoNotDisrupt", pod.reference());
    let blocker = match end {
        Some(end) => waiting(reason, Severity::Normal, cause, format!("has {key} until {end}"), &remedy),
        None => lasting(reason, cause, format!("has {key}: {}", quoted(value)), &remedy),
    };
    holding(pod, None, blocker)
}

pub(super) fn floor(pod: &Pod, service: &Service, since: Timestamp) -> Blocker {
    let message = format!("stays until {} has {} other ready endpoint(s)", service.title(), service.floor);
    let remedy = format!(
        "See why the Service's other pods are not ready, or lower its {}",
        names::MIN_READY_ENDPOINTS
    );
    holding(
        pod,
        Some(since),
        waiting("EndpointFloor", Severity::Normal, service.reference(), message, &remedy),
    )
}

pub(super) fn replacing<'a>(snapshot: &Snapshot<'a>, pod: &Pod<'a>, since: Timestamp) -> Blocker {
    let owner = workload(snapshot, pod);
    let message = format!("keeps serving until {} has a replacement ready", title(&owner));
    let remedy = "If it takes long, see why the new pod is not scheduled or not ready";
    holding(pod, Some(since), waiting("AwaitingReplacement", Severity::Normal, owner, message, remedy))
}

pub(super) fn replacement_failed<'a>(snapshot: &Snapshot<'a>, pod: &Pod<'a>) -> Blocker {
    let set = pod.marks.release.as_ref().and_then(|it| snapshot.workload(it.replica_set()?));
    let owners = set.into_iter().chain(snapshot.workload_of(pod));
    let failure = owners.filter_map(|owner| owner.replica_failure.as_deref()).next().unwrap_or_default();
    let message =
        format!("goes back to its ReplicaSet, which cannot create a replacement: {}", short(failure));
    let remedy = "Make room for one more pod, in the namespace's quota for example";
    holding(pod, pod.marks.held_since, lasting("ReplacementFailed", workload(snapshot, pod), message, remedy))
}

fn workload<'a>(snapshot: &Snapshot<'a>, pod: &Pod<'a>) -> ObjectRef {
    let owner = snapshot.workload_of(pod);
    owner.map_or_else(
        || pod.reference(),
        |it| reference("apps/v1", &it.kind, &it.namespace, &it.name, &it.uid),
    )
}

pub(super) fn budget_reference(budget: &v1::Budget) -> ObjectRef {
    reference("policy/v1", "PodDisruptionBudget", &budget.namespace, &budget.name, &budget.uid)
}

pub(super) fn budget(pod: &Pod, no_room: &NoRoom) -> Blocker {
    let refer = budget_reference;
    let name = |budget: &v1::Budget| title(&refer(budget));
    let blocker = match no_room {
        NoRoom::Promised(budget) | NoRoom::Spent(budget) => waiting(
            "BudgetSpent",
            Severity::Normal,
            refer(budget),
            format!("waits for room in {}", name(budget)),
            "If it takes long, see why the budget's other pods are not ready",
        ),
        NoRoom::Stale(budget) => waiting(
            "BudgetStale",
            Severity::Normal,
            refer(budget),
            format!("waits for the status of {} to catch up with its spec", name(budget)),
            "If it takes long, check that kube-controller-manager runs its disruption controller",
        ),
        NoRoom::NeverAllows(budget) => lasting(
            "BudgetNeverAllows",
            refer(budget),
            format!("is held by {}, which allows no disruption even with every pod ready", name(budget)),
            "Add a replica, or loosen the budget",
        ),
        NoRoom::Unhealthy(budget) => lasting(
            "UnhealthyPod",
            refer(budget),
            format!("is not ready, and {} has no room for it", name(budget)),
            "Set unhealthyPodEvictionPolicy: AlwaysAllow on the budget, or mend the pod",
        ),
        NoRoom::Several(budgets) => lasting(
            "SeveralBudgets",
            budgets.first().map_or_else(|| pod.reference(), |budget| refer(budget)),
            format!(
                "cannot be evicted while more than one budget selects it: {}",
                listed(budgets.iter().map(|budget| name(budget)))
            ),
            "Change the budgets' selectors so that only one selects the pod",
        ),
    };
    holding(pod, pod.history.eviction.as_ref().and_then(|it| clock::read(it.first_refusal_time)), blocker)
}

pub(super) fn eviction_failed(pod: &Pod, kind: Answer, answer: &v1::Answer) -> Blocker {
    let (severity, reason, remedy) = match kind {
        Answer::Refused(Refuser::Budget) => {
            (Severity::Normal, "BudgetSpent", "If it takes long, look at the budget's status")
        }
        Answer::Refused(Refuser::Webhook) => (
            Severity::Warning,
            "WebhookRefused",
            "The webhook's operator may be moving the pod. If not, do as its message says",
        ),
        Answer::Refused(Refuser::NamespaceTerminating) => {
            (Severity::Normal, "NamespaceTerminating", "If it takes long, look at the Namespace's conditions")
        }
        Answer::Conflict => (Severity::Detail, "PodChanged", "None is needed"),
        _ => (Severity::Warning, "EvictionFailed", "Check the API server, its webhooks and Sluice's rights"),
    };
    let usual = || format!("was not evicted: {}", short(&answer.message));
    let (cause, message) = match (kind, answer.message.split('"').nth(1)) {
        (Answer::Refused(Refuser::Webhook), Some(webhook)) => {
            (reference("", "Webhook", "", &short(webhook), ""), usual())
        }
        (Answer::Refused(Refuser::NamespaceTerminating), _) => (
            reference("v1", "Namespace", "", pod.namespace(), ""),
            "goes with its namespace, which is being deleted".into(),
        ),
        _ => (pod.reference(), usual()),
    };
    let waiting_helps = !matches!(kind, Answer::Refused(refuser) if refuser.is_for_good());
    let blocker = Blocker { waiting_helps, ..waiting(reason, severity, cause, message, remedy) };
    holding(pod, clock::read(answer.first_refusal_time), blocker)
}

pub(super) fn write_failed(pod: &Pod, answer: &v1::Answer) -> Blocker {
    let message = format!("could not be changed: {}", short(&answer.message));
    let blocker = match Answer::of(answer).is_refusal() {
        true => lasting("WriteRefused", pod.reference(), message, "Allow Sluice to patch and delete the pod"),
        false => {
            let remedy = "If it takes long, check the API server and its webhooks";
            waiting("WriteFailed", Severity::Warning, pod.reference(), message, remedy)
        }
    };
    holding(pod, clock::read(answer.first_refusal_time), blocker)
}

pub(super) fn incomplete_pod(pod: &Pod) -> Blocker {
    let message = "has no UID or resourceVersion in the snapshot".into();
    holding(
        pod,
        None,
        lasting("IncompleteObject", pod.reference(), message, "Send the pod's uid and lifecycle"),
    )
}

pub(super) fn withdrawing(pod: &Pod, service: &Service, since: Timestamp, shown: bool) -> Blocker {
    let (reason, message, remedy) = match shown {
        true => {
            ("WithdrawDelay", "is out of service, and waits for proxies to follow".into(), "None is needed")
        }
        false => (
            "AwaitingWithdrawal",
            format!("waits for the slices of {} to show it out of service", service.title()),
            "If it takes long, look at the Service's Events",
        ),
    };
    holding(pod, Some(since), waiting(reason, Severity::Detail, service.reference(), message, remedy))
}

pub(super) fn awaiting_caller(pod: &Pod, since: Timestamp) -> Blocker {
    let message = "is ready to go, and waits for its requester to evict it again".into();
    holding(
        pod,
        Some(since),
        waiting("AwaitingEviction", Severity::Detail, pod.reference(), message, "None is needed"),
    )
}

pub(super) fn returning(pod: &Pod, since: Timestamp) -> Blocker {
    let message = "goes back into service, and waits for its kubelet to make it ready".into();
    let remedy = "If it takes long, check the kubelet";
    holding(
        pod,
        Some(since),
        waiting("AwaitingReadiness", Severity::Detail, pod.reference(), message, remedy),
    )
}

pub(super) fn terminating(pod: &Pod, now: Timestamp) -> Blocker {
    let granted = pod.lifecycle.deletion_grace_seconds.unwrap_or(0).max(0);
    let since = pod.deletion_time().map(|end| clock::after_seconds(end, -granted)).or(pod.eviction_time());
    let finalizers = &pod.lifecycle.finalizers;
    let (reason, severity, message, remedy) = match pod.deletion_time() {
        Some(end) if end <= now && !finalizers.is_empty() => (
            "PodFinalizer",
            Severity::Warning,
            format!("is kept by the finalizers {}", listed(finalizers.iter())),
            "See why their controllers do not remove them",
        ),
        _ => (
            "PodTerminating",
            Severity::Detail,
            "is shutting down".into(),
            "If it takes long, check the kubelet",
        ),
    };
    holding(pod, since, waiting(reason, severity, pod.reference(), message, remedy))
}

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

pub(super) fn withdrawal_not_shown(pod: &Pod) -> Note {
    about(pod, "RequestsMayBeLost", "goes although the slices never showed it out of service")
}

pub(super) fn deleted_for_deadline(pod: &Pod) -> Note {
    about(pod, "DeletedForDeadline", "is deleted so that it stops by the node's deadline")
}

pub(super) fn deleted_as_surplus(pod: &Pod) -> Note {
    let predicate = "is deleted, since it is replaced and no longer needed but cannot be evicted";
    Note { severity: Severity::Normal.into(), ..about(pod, "DeletedAsSurplus", predicate) }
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
