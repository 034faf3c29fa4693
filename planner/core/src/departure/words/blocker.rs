//! What a departure says of whatever its pod waits for.

use jiff::Timestamp;
use sluice_names::{self as names, syntax::quoted};
use sluice_proto::planner::v1::{self, Blocker, ObjectRef, Severity};

use crate::{
    departure::{
        facts::{
            answer::{self, Answer, Refuser},
            pod::{DoNotDisrupt, Pod},
            service::Service,
            snapshot::Snapshot,
        },
        ledger::budgets::NoRoom,
    },
    view::{
        clock,
        wording::{lasting, listed, reference, short, title, waiting},
    },
};

/// Makes a blocker the pod's. Its message continues a sentence that starts with the pod.
fn of_pod(pod: &Pod, since: Option<Timestamp>, blocker: Blocker) -> Blocker {
    let pod = pod.reference();
    let message = format!("{} {}", title(&pod), blocker.message);
    Blocker { pod: Some(pod), since: since.map(clock::message), message, ..blocker }
}

pub(crate) fn do_not_disrupt(pod: &Pod, DoNotDisrupt { key, value, end }: DoNotDisrupt) -> Blocker {
    let remedy = format!("Remove the annotation, or give the Node a {}", names::DEADLINE);
    let (reason, cause) = ("DoNotDisrupt", pod.reference());
    let blocker = match end {
        Some(end) => waiting(reason, Severity::Normal, cause, format!("has {key} until {end}"), &remedy),
        None => lasting(reason, cause, format!("has {key}: {}", quoted(value)), &remedy),
    };
    of_pod(pod, None, blocker)
}

pub(crate) fn floor(pod: &Pod, service: &Service, since: Timestamp) -> Blocker {
    let message = format!("stays until {} has {} other ready endpoint(s)", service.title(), service.floor);
    let remedy = format!(
        "See why the Service's other pods are not ready, or lower its {}",
        names::MIN_READY_ENDPOINTS
    );
    of_pod(
        pod,
        Some(since),
        waiting("EndpointFloor", Severity::Normal, service.reference(), message, &remedy),
    )
}

pub(crate) fn replacing<'a>(snapshot: &Snapshot<'a>, pod: &Pod<'a>, since: Timestamp) -> Blocker {
    let owner = workload(snapshot, pod);
    let message = format!("keeps serving until {} has a replacement ready", title(&owner));
    let remedy = "If it takes long, see why the new pod is not scheduled or not ready";
    of_pod(pod, Some(since), waiting("AwaitingReplacement", Severity::Normal, owner, message, remedy))
}

/// Adds why the pod that is waited for does not come, where there is such a pod.
pub(crate) fn delayed_by(blocker: Blocker, awaited: Option<&Pod>) -> Blocker {
    let Some(awaited) = awaited else { return blocker };
    let (state, remedy) = match &awaited.lifecycle.holdup {
        Some(holdup) if awaited.message.node_name.is_empty() => (
            format!("is not scheduled ({}): {}", short(&holdup.reason), short(&holdup.message)),
            "Give that pod a node, unless an autoscaler is adding one",
        ),
        Some(holdup) => {
            (format!("does not start: {}", short(&holdup.reason)), "Look at that pod's Events and logs")
        }
        None => ("has been unready for long".into(), "Look at that pod's Events and logs"),
    };
    let message = format!("{}. {} {state}", blocker.message, title(&awaited.reference()));
    Blocker {
        message,
        remedy: remedy.into(),
        waiting_helps: false,
        severity: Severity::Warning.into(),
        ..blocker
    }
}

pub(crate) fn replacement_failed<'a>(snapshot: &Snapshot<'a>, pod: &Pod<'a>) -> Blocker {
    let owners = pod.home.into_iter().chain(snapshot.workload_of(pod));
    let failure = owners.filter_map(|owner| owner.replica_failure.as_deref()).next().unwrap_or_default();
    let message =
        format!("goes back to its ReplicaSet, which cannot create a replacement: {}", short(failure));
    let remedy = "Make room for one more pod, in the namespace's quota for example";
    of_pod(
        pod,
        pod.marks.waiting_since,
        lasting("ReplacementFailed", workload(snapshot, pod), message, remedy),
    )
}

fn workload<'a>(snapshot: &Snapshot<'a>, pod: &Pod<'a>) -> ObjectRef {
    let owner = snapshot.workload_of(pod);
    owner.map_or_else(
        || pod.reference(),
        |it| reference("apps/v1", &it.kind, &it.namespace, &it.name, &it.uid),
    )
}

pub(crate) fn budget_reference(budget: &v1::Budget) -> ObjectRef {
    reference("policy/v1", "PodDisruptionBudget", &budget.namespace, &budget.name, &budget.uid)
}

pub(crate) fn budget(pod: &Pod, no_room: &NoRoom) -> Blocker {
    let refer = budget_reference;
    let name = |budget: &v1::Budget| title(&refer(budget));
    let blocker = match no_room {
        NoRoom::Claimed(budget) | NoRoom::Spent(budget) => waiting(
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
        NoRoom::Failing(budget) => lasting(
            "BudgetSyncFailed",
            refer(budget),
            format!(
                "is blocked by {}, whose status cannot be worked out: {}",
                name(budget),
                short(budget.sync_failure())
            ),
            "Give the budget a fixed minAvailable, or have it select only pods whose controller can be scaled",
        ),
        NoRoom::NeverAllows(budget) => lasting(
            "BudgetNeverAllows",
            refer(budget),
            format!("is blocked by {}, which allows no disruption even with every pod ready", name(budget)),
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
    of_pod(pod, pod.history.eviction.as_ref().and_then(|it| clock::read(it.first_refusal_time)), blocker)
}

pub(crate) fn eviction_failed(pod: &Pod, kind: Answer, answer: &v1::Answer) -> Blocker {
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
    let waiting_helps = match kind {
        Answer::Refused(Refuser::Webhook) => answer::says_not_yet(answer),
        Answer::Refused(refuser) => !refuser.is_for_good(),
        _ => true,
    };
    let blocker = Blocker { waiting_helps, ..waiting(reason, severity, cause, message, remedy) };
    of_pod(pod, clock::read(answer.first_refusal_time), blocker)
}

pub(crate) fn write_failed(pod: &Pod, answer: &v1::Answer) -> Blocker {
    let message = format!("could not be changed: {}", short(&answer.message));
    let blocker = match Answer::of(answer).is_refusal() {
        true => lasting("WriteRefused", pod.reference(), message, "Allow Sluice to patch and delete the pod"),
        false => {
            let remedy = "If it takes long, check the API server and its webhooks";
            waiting("WriteFailed", Severity::Warning, pod.reference(), message, remedy)
        }
    };
    of_pod(pod, clock::read(answer.first_refusal_time), blocker)
}

pub(crate) fn incomplete_pod(pod: &Pod) -> Blocker {
    let message = "has no UID or resourceVersion in the snapshot".into();
    of_pod(
        pod,
        None,
        lasting("IncompleteObject", pod.reference(), message, "Send the pod's uid and lifecycle"),
    )
}

pub(crate) fn withdrawing(pod: &Pod, service: &Service, since: Timestamp, shown: bool) -> Blocker {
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
    of_pod(pod, Some(since), waiting(reason, Severity::Detail, service.reference(), message, remedy))
}

pub(crate) fn still_busy(pod: &Pod, service: &Service, since: Timestamp) -> Blocker {
    let message = "is out of service, and its gauge shows that it still gets traffic".into();
    let remedy = format!("None is needed. The Service's {} limits the wait", names::QUIET_TIMEOUT);
    of_pod(
        pod,
        Some(since),
        waiting("AwaitingQuiet", Severity::Detail, service.reference(), message, &remedy),
    )
}

pub(crate) fn awaiting_caller(pod: &Pod, since: Timestamp) -> Blocker {
    let message = "is ready to go, and waits for its caller to evict it again".into();
    of_pod(
        pod,
        Some(since),
        waiting("AwaitingEviction", Severity::Detail, pod.reference(), message, "None is needed"),
    )
}

pub(crate) fn refused_by_another(pod: &Pod) -> Blocker {
    let message =
        "stays in service for now, since somebody else refused the eviction that Sluice let through".into();
    let remedy = "Look at the answer that the caller got";
    of_pod(pod, None, waiting("EvictionRefused", Severity::Normal, pod.reference(), message, remedy))
}

pub(crate) fn sibling_leaving(pod: &Pod, since: Timestamp) -> Blocker {
    let message = "was not replaced in time, and goes once its Service's other leaving pods have gone".into();
    of_pod(
        pod,
        Some(since),
        waiting("OneAtATime", Severity::Normal, pod.reference(), message, "None is needed"),
    )
}

pub(crate) fn last_on_node(pod: &Pod) -> Blocker {
    let message =
        "is its node's last pod under a Local traffic policy, and goes once the others there have gone"
            .into();
    of_pod(pod, None, waiting("OneAtATime", Severity::Normal, pod.reference(), message, "None is needed"))
}

pub(crate) fn too_many_held(pod: &Pod) -> Blocker {
    let message = "waits its turn, since many pods are being taken out of service".into();
    of_pod(pod, None, waiting("AwaitingTurn", Severity::Detail, pod.reference(), message, "None is needed"))
}

pub(crate) fn status_behind(pod: &Pod, budget: &v1::Budget) -> Blocker {
    let cause = budget_reference(budget);
    let message = format!("waits for the status of {} to count its other pods", title(&cause));
    let remedy = "If it takes long, check that kube-controller-manager runs its disruption controller";
    of_pod(pod, None, waiting("BudgetStale", Severity::Detail, cause, message, remedy))
}

pub(crate) fn awaiting_deadline(pod: &Pod) -> Blocker {
    let message = "is about to be deleted for its node's deadline".into();
    of_pod(
        pod,
        None,
        waiting("AwaitingDeadline", Severity::Detail, pod.reference(), message, "None is needed"),
    )
}

pub(crate) fn awaiting_replica_set<'a>(snapshot: &Snapshot<'a>, pod: &Pod<'a>) -> Blocker {
    let owner = workload(snapshot, pod);
    let message = format!("goes back to {}, which has a pod too many", title(&owner));
    let remedy = "If it takes long, check that kube-controller-manager runs";
    of_pod(pod, pod.marks.given_back, waiting("AwaitingReplicaSet", Severity::Detail, owner, message, remedy))
}

pub(crate) fn sibling_going_back(pod: &Pod) -> Blocker {
    let message = "stays until a ReplicaSet of its Service has deleted its surplus pod".into();
    let remedy = "If it takes long, check that kube-controller-manager runs";
    of_pod(pod, None, waiting("AwaitingReplicaSet", Severity::Detail, pod.reference(), message, remedy))
}

pub(crate) fn returning(pod: &Pod, since: Timestamp) -> Blocker {
    let message = "goes back into service, and waits for its kubelet to make it ready".into();
    let remedy = "If it takes long, check the kubelet";
    of_pod(pod, Some(since), waiting("AwaitingReadiness", Severity::Detail, pod.reference(), message, remedy))
}

pub(crate) fn terminating(pod: &Pod, now: Timestamp) -> Blocker {
    let granted = pod.lifecycle.deletion_grace_seconds.unwrap_or(0).max(0);
    let since = pod.deletion_time().map(|end| clock::after_seconds(end, -granted)).or(pod.eviction_time());
    let finalizers: Vec<_> = pod.lasting_finalizers().collect();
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
    of_pod(pod, since, waiting(reason, severity, pod.reference(), message, remedy))
}

pub(crate) fn node_unreachable(pod: &Pod) -> Blocker {
    let node = reference("v1", "Node", "", &pod.message.node_name, "");
    let message = format!("cannot be confirmed stopped, since {} is unreachable", title(&node));
    let remedy = format!(
        "Make sure that the machine is off, then taint the Node {}=nodeshutdown:NoExecute",
        names::OUT_OF_SERVICE_TAINT
    );
    of_pod(pod, None, lasting("NodeUnreachable", node, message, &remedy))
}
