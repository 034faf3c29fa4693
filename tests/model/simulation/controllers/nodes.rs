//! What happens on and to nodes: pods start and stop, volumes attach, and machines end.

use fastrand::Rng;
use serde_json::{Value, json};
use sluice_actuator::admission;

use crate::simulation::{
    cluster::{Json, Kind, Object, Store},
    scenario::Round,
};

pub(crate) const GRACE_SECONDS: i64 = 30;
/// How often a kubelet writes a status again that a webhook has changed.
const STATUS_RETRY_SECONDS: i64 = 10;

/// A pod of `owner`'s application. Its probe's delay is how long it takes both to start and to stop.
pub(crate) fn new_pod(rng: &mut Rng, name: &str, node: &str, owner: &Object) -> Value {
    let kind = if owner.kind == Kind::Node { "DaemonSet".into() } else { format!("{:?}", owner.kind) };
    let owners = json!([{"apiVersion": "apps/v1", "kind": kind, "name": owner.name, "uid": owner.uid, "controller": true}]);
    let delay = if rng.u8(..8) == 0 { rng.u8(..25) } else { rng.u8(..3) };
    let lifecycle = &owner.spec()["template"]["spec"]["containers"][0]["lifecycle"];
    let container = json!({"readinessProbe": {"initialDelaySeconds": delay}, "lifecycle": lifecycle});
    json!({
        "metadata": {"name": name, "labels": {"app": owner.app}, "ownerReferences": owners},
        "spec": {"nodeName": node, "containers": [container], "terminationGracePeriodSeconds": GRACE_SECONDS},
        "status": {"phase": "Pending"},
    })
}

/// The scheduler's choice.
pub(super) fn open_node(round: &mut Round) -> Option<String> {
    let is_open = |node: &Object| {
        node.spec()["unschedulable"] != true && node.spec()["taints"].items().is_empty() && !node.is_deleting
    };
    let open: Vec<_> = round.store.all(Kind::Node).iter().filter(|node| is_open(node)).collect();
    round.rng.choice(open).map(|node| node.name.clone())
}

/// A patch that sets a pod's Ready condition.
pub(crate) fn readiness(store: &Store, is_ready: bool) -> Value {
    let status = if is_ready { "True" } else { "False" };
    json!({"status": {"conditions": [{"type": "Ready", "status": status, "lastTransitionTime": store.stamp(0)}]}})
}

pub(super) fn kubelets(round: &mut Round) {
    for pod in round.store.all(Kind::Pod).to_vec().iter().filter(|pod| !pod.is_healthy()) {
        let delay = pod.spec()["containers"][0]["readinessProbe"]["initialDelaySeconds"].number();
        if pod.is_deleting {
            let grace = pod.metadata()["deletionGracePeriodSeconds"].number();
            if round.has_waited(
                pod.metadata()["deletionTimestamp"].time(),
                (pod.stop_delay() + delay).min(grace) - grace,
            ) {
                round.store.remove(pod);
            }
        } else if pod.status()["phase"] == "Pending" {
            let (mut started, number) = (readiness(round.store, delay == 0), round.store.log.len());
            started["status"]["phase"] = "Running".into();
            started["status"]["startTime"] = json!(round.store.stamp(0));
            started["status"]["podIP"] = format!("10.1.{}.{}", number / 250, 1 + number % 250).into();
            round.store.patch(pod, started);
        } else if round
            .has_waited(pod.condition("Ready")["lastTransitionTime"].time(), until_ready(pod, delay))
            && !is_held(round, pod)
        {
            round.store.patch(pod, readiness(round.store, true));
        }
    }
}

/// The probes of a pod that Sluice made unready never failed, so its kubelet only has to write the status again.
fn until_ready(pod: &Object, probe_delay: i64) -> i64 {
    if pod.condition("Ready")["reason"] == "Withdrawn" {
        probe_delay.min(STATUS_RETRY_SECONDS)
    } else {
        probe_delay
    }
}

/// Whether the webhook on `pods/status` keeps the pod unready. In a storm it sometimes fails open.
fn is_held(round: &mut Round, pod: &Object) -> bool {
    let map = |field: &str| serde_json::from_value(pod.metadata()[field].clone()).unwrap_or_default();
    admission::is_held(&map("labels"), &map("annotations"), round.store.now())
        && (round.is_calm || round.rng.u8(..40) > 0)
        && !round.has_waited(Some(round.store.now()), STATUS_RETRY_SECONDS)
}

/// A claim's volume follows the first pod of the StatefulSet of its name, one step behind.
pub(super) fn attachments(Round { store, .. }: &mut Round) {
    for claim in store.all(Kind::Claim).to_vec() {
        let user = store.of_app(Kind::Pod, &claim).next().cloned();
        match (store.get(Kind::Attachment, "", &claim.name), user) {
            (Some(attached), user) if user.as_ref().is_none_or(|pod| pod.node != attached.node) => {
                store.remove(&attached);
            }
            (None, Some(pod)) => {
                let spec = json!({"nodeName": pod.node, "source": {"persistentVolumeName": claim.name}});
                store.create(Kind::Attachment, "", json!({"metadata": {"name": claim.name}, "spec": spec}));
            }
            _ => {}
        }
    }
}

/// A machine is off ten seconds after it was told to end, and pods go with their Node.
pub(super) fn instances(round: &mut Round) {
    for instance in round.store.all(Kind::Instance).to_vec().iter().filter(|it| it.is_deleting) {
        if round.has_waited(instance.metadata()["deletionTimestamp"].time(), -20) {
            round.store.remove(instance);
        }
    }
    for pod in round.store.all(Kind::Pod).to_vec() {
        if round.store.get(Kind::Node, "", &pod.node).is_none() {
            round.store.remove(&pod);
        }
    }
}
