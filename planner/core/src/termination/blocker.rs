//! Everything that a plan says to people: blockers first, then notes.
//!
//! Messages hold no running clock or count, so that Events made from them can be deduplicated.

use jiff::Timestamp;
use sluice_names as names;
use sluice_proto::planner::v1::{self, Blocker, Note, ObjectRef, Severity};

use super::{
    budgets::Hold,
    clock,
    eviction::Refusal,
    floor::Service,
    node::Node,
    pod::{Pod, reference},
    release::Obstacle,
    snapshot::Snapshot,
};

/// Such as "Service shop/web".
pub(super) fn title(object: &ObjectRef) -> String {
    match object.namespace.as_str() {
        "" => format!("{} {}", object.kind, object.name),
        namespace => format!("{} {namespace}/{}", object.kind, object.name),
    }
}

/// A blocker that clears by itself.
fn waiting(reason: &str, severity: Severity, cause: ObjectRef, message: String, remedy: &str) -> Blocker {
    Blocker {
        reason: reason.into(),
        severity: severity.into(),
        cause: Some(cause),
        waiting_helps: true,
        message,
        remedy: remedy.into(),
        ..Default::default()
    }
}

/// A blocker that needs someone to act.
fn lasting(reason: &str, cause: ObjectRef, message: String, remedy: &str) -> Blocker {
    Blocker { waiting_helps: false, ..waiting(reason, Severity::Warning, cause, message, remedy) }
}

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
        None => lasting(reason, cause, format!("has {key}: {value:?}"), &remedy),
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
    let set =
        pod.marks.release.as_ref().and_then(|it| snapshot.workloads.get(it.replica_set()?.uid.as_str()));
    let owners = set.copied().into_iter().chain(snapshot.workload_of(pod));
    let failure = owners.filter_map(|owner| owner.replica_failure.as_deref()).next().unwrap_or_default();
    let message = format!("goes back to its ReplicaSet, which cannot create a replacement: {failure}");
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

pub(super) fn budget(pod: &Pod, hold: &Hold) -> Blocker {
    let refer =
        |it: &v1::Budget| reference("policy/v1", "PodDisruptionBudget", &it.namespace, &it.name, &it.uid);
    let name = |budget: &v1::Budget| title(&refer(budget));
    let blocker = match hold {
        Hold::Reserved(budget) | Hold::Spent(budget) => waiting(
            "BudgetSpent",
            Severity::Normal,
            refer(budget),
            format!("waits for room in {}", name(budget)),
            "If it takes long, see why the budget's other pods are not ready",
        ),
        Hold::Stale(budget) => waiting(
            "BudgetStale",
            Severity::Normal,
            refer(budget),
            format!("waits for the status of {} to catch up with its spec", name(budget)),
            "If it takes long, check that kube-controller-manager runs its disruption controller",
        ),
        Hold::NeverAllows(budget) => lasting(
            "BudgetNeverAllows",
            refer(budget),
            format!("is held by {}, which allows no disruption even with every pod ready", name(budget)),
            "Add a replica, or loosen the budget",
        ),
        Hold::Unhealthy(budget) => lasting(
            "UnhealthyPod",
            refer(budget),
            format!("is not ready, and {} has no room for it", name(budget)),
            "Set unhealthyPodEvictionPolicy: AlwaysAllow on the budget, or mend the pod",
        ),
        Hold::Several(budgets) => lasting(
            "SeveralBudgets",
            budgets.first().map_or_else(|| pod.reference(), |budget| refer(budget)),
            format!(
                "cannot be evicted while more than one budget selects it: {}",
                budgets.iter().map(|budget| name(budget)).collect::<Vec<_>>().join(", ")
            ),
            "Change the budgets' selectors so that only one selects the pod",
        ),
    };
    holding(pod, pod.history.eviction.as_ref().and_then(|it| clock::read(it.first_refusal_time)), blocker)
}

pub(super) fn eviction_refused(pod: &Pod, refusal: Refusal, answer: &v1::Answer) -> Blocker {
    let (severity, reason, remedy) = match refusal {
        Refusal::Budget => (Severity::Normal, "BudgetSpent", "If it takes long, look at the budget's status"),
        Refusal::Webhook => (
            Severity::Warning,
            "WebhookRefused",
            "The webhook's operator may be moving the pod. If not, do as its message says",
        ),
        Refusal::NamespaceTerminating => {
            (Severity::Normal, "NamespaceTerminating", "If it takes long, look at the Namespace's conditions")
        }
        Refusal::Outdated => (Severity::Detail, "PodChanged", "None is needed"),
        Refusal::Other => {
            (Severity::Warning, "EvictionFailed", "Check the API server, its webhooks and Sluice's rights")
        }
    };
    let cause = match (refusal, answer.message.split('"').nth(1)) {
        (Refusal::Webhook, Some(webhook)) => reference("", "Webhook", "", webhook, ""),
        (Refusal::NamespaceTerminating, _) => reference("v1", "Namespace", "", pod.namespace(), ""),
        _ => pod.reference(),
    };
    let message = match refusal {
        Refusal::NamespaceTerminating => "goes with its namespace, which is being deleted".into(),
        _ => format!("was not evicted: {}", answer.message),
    };
    let blocker = waiting(reason, severity, cause, message, remedy);
    let waiting_helps = refusal != Refusal::Other || !matches!(answer.code, 400..=403);
    holding(pod, clock::read(answer.first_refusal_time), Blocker { waiting_helps, ..blocker })
}

pub(super) fn write_refused(pod: &Pod, answer: &v1::Answer) -> Blocker {
    let message = format!("could not be changed: {}", answer.message);
    let blocker =
        lasting("WriteRefused", pod.reference(), message, "Allow Sluice to patch and delete the pod");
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

pub(super) fn terminating(pod: &Pod, now: Timestamp) -> Blocker {
    let granted = pod.lifecycle.deletion_grace_seconds.unwrap_or(0).max(0);
    let since = pod.deletion_time().map(|end| clock::after_seconds(end, -granted)).or(pod.eviction_time());
    let finalizers = &pod.lifecycle.finalizers;
    let (reason, severity, message, remedy) = match pod.deletion_time() {
        Some(end) if end <= now && !finalizers.is_empty() => (
            "PodFinalizer",
            Severity::Warning,
            format!("is kept by the finalizers {}", finalizers.join(", ")),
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

pub(super) fn queued(node: &Node, limit: usize) -> Blocker {
    let message = format!("The drain waits its turn: at most {limit} node(s) may drain at once");
    let remedy = "See what holds the other drains, or raise --max-draining-nodes";
    let blocker = waiting("DrainQueued", Severity::Normal, node.reference(), message, remedy);
    Blocker { since: node.record.queued.map(clock::message), ..blocker }
}

pub(super) fn attachment(
    attachment: &v1::VolumeAttachment,
    since: Option<sluice_proto::Timestamp>,
) -> Blocker {
    let cause = reference("storage.k8s.io/v1", "VolumeAttachment", "", &attachment.name, "");
    let volume = if attachment.volume_name.is_empty() { &attachment.name } else { &attachment.volume_name };
    let (severity, message) = match attachment.detach_error.as_str() {
        "" => (Severity::Normal, format!("Volume {volume} is still attached")),
        error => (Severity::Warning, format!("Volume {volume} fails to detach: {error}")),
    };
    let remedy = "If it takes long, check the volume's CSI driver";
    Blocker { since, ..waiting("AwaitingVolumeDetachment", severity, cause, message, remedy) }
}

pub(super) fn instance(node: &Node, instance: &v1::Instance) -> Blocker {
    let id = &node.lifecycle.provider_id;
    let (reason, severity, message) = match instance.error.as_str() {
        "" => ("InstanceTerminating", Severity::Detail, format!("Instance {id} is not gone yet")),
        error => {
            ("ProviderError", Severity::Warning, format!("The provider failed on instance {id}: {error}"))
        }
    };
    let since = [names::INSTANCE_TERMINATING, names::DRAINED]
        .iter()
        .find_map(|it| node.condition(it)?.transition_time);
    Blocker {
        since,
        ..waiting(reason, severity, node.reference(), message, "If it takes long, check the provider")
    }
}

pub(super) fn no_provider_id(node: &Node) -> Blocker {
    let message = "The Node has no spec.providerID, so its instance cannot be ended".into();
    lasting(
        "NoProviderID",
        node.reference(),
        message,
        "Switch the machine off, then remove the finalizer by hand",
    )
}

pub(super) fn into_note(blocker: Blocker) -> Note {
    Note { reason: blocker.reason, severity: blocker.severity, object: blocker.pod, message: blocker.message }
}

pub(super) fn warning(reason: &str, object: ObjectRef, message: String) -> Note {
    Note { reason: reason.into(), severity: Severity::Warning.into(), object: Some(object), message }
}

fn about(pod: &Pod, reason: &str, predicate: &str) -> Note {
    let pod = pod.reference();
    let message = format!("{} {predicate}", title(&pod));
    warning(reason, pod, message)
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

pub(super) fn cannot_withdraw(pod: &Pod, service: &Service, can_patch: bool) -> Note {
    let (severity, why) = match () {
        () if service.message.publish_not_ready_addresses => {
            (Severity::Detail, "it publishes pods that are not ready")
        }
        () if !can_patch => (Severity::Warning, "patches of the pod are refused"),
        () => (Severity::Normal, "Sluice does not publish its slices"),
    };
    let message = format!("is not withdrawn from {}, so requests may be lost: {why}", service.title());
    Note { severity: severity.into(), ..about(pod, "RequestsMayBeLost", &message) }
}

pub(super) fn withdrawal_not_shown(pod: &Pod) -> Note {
    about(pod, "RequestsMayBeLost", "goes although the slices never showed it out of service")
}

pub(super) fn deleted_for_deadline(pod: &Pod) -> Note {
    about(pod, "DeletedForDeadline", "is deleted so that it stops by the node's deadline")
}

pub(super) fn stuck(pod: &Pod) -> Note {
    let kept = match pod.lifecycle.finalizers.as_slice() {
        [] => String::new(),
        finalizers => format!(", kept by the finalizers {},", finalizers.join(", ")),
    };
    about(
        pod,
        "StuckPod",
        &format!("is still terminating long after its grace{kept} and is no longer waited for"),
    )
}

pub(super) fn unconfirmed_shutdown(pod: &Pod) -> Note {
    let message = "may still be running. Its StatefulSet starts a second copy once the Node is gone, so the machine must be off";
    about(pod, "UnconfirmedShutdown", message)
}

pub(super) fn incomplete_node(name: &str) -> Note {
    let message =
        format!("Node {name:?} is left out: it has no name, UID or resourceVersion in the snapshot");
    warning("IncompleteObject", reference("v1", "Node", "", name, ""), message)
}
