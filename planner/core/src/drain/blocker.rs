//! What a drain says to people about its node.

use jiff::Timestamp;
use sluice_names::{self as names, syntax::quoted};
use sluice_proto::planner::v1::{self, Blocker, Note, Severity};

use super::node::Node;
use crate::{
    departure::Pod,
    view::{
        clock,
        wording::{about, lasting, listed, reference, short, title, waiting, warning},
    },
};

pub(super) fn queued(node: &Node, limit: usize) -> Blocker {
    let message = format!("The drain waits its turn: at most {limit} node(s) may drain at once");
    let remedy = "See what blocks the other drains, or raise --max-draining-nodes";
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
        error => (Severity::Warning, format!("Volume {volume} fails to detach: {}", short(error))),
    };
    let remedy = "If it takes long, check the volume's CSI driver";
    Blocker { since, ..waiting("AwaitingVolumeDetachment", severity, cause, message, remedy) }
}

pub(super) fn instance(node: &Node, instance: &v1::Instance) -> Blocker {
    let id = &node.lifecycle.provider_id;
    let (reason, severity, message) = match instance.error.as_str() {
        "" => ("InstanceTerminating", Severity::Detail, format!("Instance {id} is not gone yet")),
        error => (
            "ProviderError",
            Severity::Warning,
            format!("The provider failed on instance {id}: {}", short(error)),
        ),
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

pub(super) fn still_serving(pod: &Pod) -> Blocker {
    let message = format!("{} stays on the node, and is first taken out of service", title(&pod.reference()));
    waiting("AwaitingWithdrawal", Severity::Detail, pod.reference(), message, "None is needed")
}

pub(super) fn invalid_options(node: &Node, error: &str) -> Blocker {
    let message =
        format!("The drain does not go on, since {} cannot be read: {}", names::DRAIN_OPTIONS, short(error));
    lasting("InvalidAnnotation", node.reference(), message, "Correct the annotation, or remove it")
}

pub(super) fn invalid_request(node: &Node) -> Note {
    let value = quoted(node.annotation(names::DRAIN).unwrap_or_default());
    let predicate =
        format!("is not drained: {} is {value}, and only \"true\" asks for a drain", names::DRAIN);
    about(node.reference(), "InvalidAnnotation", &predicate)
}

pub(super) fn only_observing(node: &Node) -> Note {
    about(node.reference(), "Observing", "is not drained, since Sluice runs with --admission-mode=observe")
}

pub(super) fn past_deadline(node: &Node, deadline: Timestamp) -> Note {
    let predicate = format!(
        "has a deadline that had already passed, {deadline}. Its pods are deleted with a grace of 1 s, whatever their budgets say"
    );
    about(node.reference(), "DeadlineAlreadyPassed", &predicate)
}

pub(super) fn no_open_node(node: &Node) -> Note {
    let predicate =
        "is draining while every other node is cordoned or not ready, so its pods have nowhere to go";
    about(node.reference(), "NoOpenNode", predicate)
}

pub(super) fn came_back(pod: &Pod) -> Note {
    let predicate =
        "came back to the node in spite of the cordon, by its nodeName or its tolerations, and is left there";
    about(pod.reference(), "CameBack", predicate)
}

pub(super) fn stuck(pod: &Pod) -> Note {
    let kept = match pod.lifecycle.finalizers.as_slice() {
        [] => String::new(),
        finalizers => format!(", kept by the finalizers {},", listed(finalizers.iter())),
    };
    about(
        pod.reference(),
        "StuckPod",
        &format!("is still terminating long after its grace{kept} and is no longer waited for"),
    )
}

pub(super) fn unconfirmed_shutdown(pod: &Pod) -> Note {
    let message = "may still be running. Its StatefulSet starts a second copy once the Node is gone, so the machine must be off";
    about(pod.reference(), "UnconfirmedShutdown", message)
}

pub(super) fn incomplete_node(name: &str) -> Note {
    let message =
        format!("Node {name:?} is left out: it has no name, UID or resourceVersion in the snapshot");
    warning("IncompleteObject", reference("v1", "Node", "", name, ""), message)
}
