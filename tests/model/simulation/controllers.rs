//! Just enough of Kubernetes' own controllers for a drain. Each does a step when `acts` says so.

use fastrand::Rng;
use serde_json::{Value, json};
use sluice_tests::pod;

use crate::simulation::store::{Fields, Object, Store};

pub(crate) const TEMPLATE_HASH: &str = "pod-template-hash";

pub(crate) fn reconcile(store: &mut Store, rng: &mut Rng, all: bool) {
    let controllers = [replica_sets, stateful_sets, kubelets, budgets, attachments, orphans];
    for controller in controllers {
        if all || rng.bool() {
            controller(store, rng);
        }
    }
}

pub(crate) fn owner(kind: &str, object: &Value) -> Value {
    let (name, uid) = (object.name(), object.uid());
    json!([{"apiVersion": "apps/v1", "kind": kind, "name": name, "uid": uid, "controller": true}])
}

pub(crate) fn owner_kind(pod: &Value) -> &str {
    pod["metadata"]["ownerReferences"][0]["kind"].text()
}

pub(crate) fn pods_of(store: &Store, app: &str) -> Vec<Object> {
    store.list("pods").into_iter().filter(|pod| pod.label("app") == Some(app)).collect()
}

/// Creates a pod on a node that takes pods.
fn start(store: &mut Store, rng: &mut Rng, pod: sluice_tests::Builder<k8s_openapi::api::core::v1::Pod>) {
    let mut nodes = store.list("nodes");
    nodes.retain(|node| node["spec"]["unschedulable"] != true && !node.is_deleting());
    if let Some(node) = rng.choice(nodes) {
        store.create("pods", pod.on(node.name()).phase("Pending").into_json());
    }
}

fn replica_sets(store: &mut Store, rng: &mut Rng) {
    for set in store.list("replicasets") {
        let (app, wanted) =
            (set.label("app").unwrap_or_default(), set["spec"]["replicas"].as_u64().unwrap_or(1));
        let mut pods = pods_of(store, app);
        pods.retain(|pod| pod.label(TEMPLATE_HASH).is_some() && !pod.is_deleting());
        if (pods.len() as u64) < wanted {
            let new = pod(&format!("{app}-{}", store.log.len())).label("app", app).label(TEMPLATE_HASH, "1");
            start(store, rng, new.with(json!({"metadata": {"ownerReferences": owner("ReplicaSet", &set)}})));
        } else if (pods.len() as u64) > wanted {
            // Unready pods go first. Which ready one goes is the controller's choice, so any may.
            rng.shuffle(&mut pods);
            pods.sort_by_key(|pod| pod.has_condition("Ready"));
            store.terminate("pods", pods[0].name(), 30);
        }
    }
}

fn stateful_sets(store: &mut Store, rng: &mut Rng) {
    for set in store.list("statefulsets") {
        let name = format!("{}-0", set.name());
        if store.get("pods", &name).is_none() {
            let new = pod(&name).label("app", set.name()).claim(set.name());
            start(store, rng, new.with(json!({"metadata": {"ownerReferences": owner("StatefulSet", &set)}})));
        }
    }
}

fn kubelets(store: &mut Store, rng: &mut Rng) {
    for pod in store.list("pods") {
        if pod.is_deleting() {
            store.remove("pods", pod.name());
        } else if pod["status"]["phase"] == "Pending" {
            let ip = format!("10.1.{}.{}", rng.u8(..), rng.u8(1..));
            let status =
                json!({"phase": "Running", "podIP": ip, "conditions": [{"type": "Ready", "status": "True"}]});
            store.patch("pods", pod.name(), &json!({"status": status}));
        }
    }
}

fn budgets(store: &mut Store, _: &mut Rng) {
    for budget in store.list("poddisruptionbudgets") {
        let pods = pods_of(store, budget.name());
        let healthy =
            pods.iter().filter(|pod| pod.has_condition("Ready") && !pod.is_deleting()).count() as u64;
        let desired = budget["spec"]["minAvailable"].as_u64().unwrap_or(0);
        let status = json!({
            "observedGeneration": 1,
            "expectedPods": pods.len(),
            "currentHealthy": healthy,
            "desiredHealthy": desired,
            "disruptionsAllowed": healthy.saturating_sub(desired),
            "disruptedPods": null,
        });
        store.patch("poddisruptionbudgets", budget.name(), &json!({"status": status}));
    }
}

/// A StatefulSet's volume follows its pod, one step behind.
fn attachments(store: &mut Store, _: &mut Rng) {
    for set in store.list("statefulsets") {
        let user = store.get("pods", &format!("{}-0", set.name()));
        match (store.get("volumeattachments", set.name()), user) {
            (Some(attached), user) if user.as_ref().is_none_or(|pod| pod.node() != attached.node()) => {
                store.remove("volumeattachments", set.name());
            }
            (None, Some(pod)) => {
                let spec = json!({"nodeName": pod.node(), "source": {"persistentVolumeName": set.name()}});
                store.create("volumeattachments", json!({"metadata": {"name": set.name()}, "spec": spec}));
            }
            _ => {}
        }
    }
}

fn orphans(store: &mut Store, _: &mut Rng) {
    for pod in store.list("pods") {
        if store.get("nodes", pod.node()).is_none() {
            store.remove("pods", pod.name());
        }
    }
}
