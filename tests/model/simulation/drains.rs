//! Nodes are drained, deleted and reprieved under Deployments, a StatefulSet and daemons.
//!
//! No deadline is set, so a broken floor is Sluice's doing unless somebody else deleted a pod after the plan.

use std::collections::BTreeMap;

use fastrand::Rng;
use serde_json::{Value, json};
use sluice_tests::{node, pod, service};

use crate::simulation::{
    controllers::{self, TEMPLATE_HASH, owner, owner_kind, pods_of},
    published::{self, is_in_service},
    server::Write,
    store::{Fields, Object, Store},
    world::{Scenario, Violation, World},
};

const DRAIN: &str = "sluice.dev/drain";
const FINALIZER: &str = "sluice.dev/termination";
const VICTIMS: [&str; 3] = ["n0", "n1", "n2"];
const APPS: [&str; 2] = ["web", "api"];

#[derive(Default)]
pub(crate) struct Drains {
    /// For each app, how long the store's log was after somebody else last deleted one of its pods.
    last_loss: BTreeMap<&'static str, usize>,
}

impl Drains {
    pub(crate) fn start(store: &mut Store, rng: &mut Rng) -> Self {
        for name in VICTIMS {
            store.create("nodes", node(name).finalizer(FINALIZER).into_json());
            let daemons = json!({"metadata": {"name": "agent", "uid": "agent"}});
            let daemon = pod(&format!("agent-{name}")).on(name).phase("Pending");
            let owners = json!({"metadata": {"ownerReferences": owner("DaemonSet", &daemons)}});
            store.create("pods", daemon.with(owners).into_json());
        }
        APPS.iter().for_each(|app| deploy(store, rng, app));
        let selector = json!({"matchLabels": {"app": "db"}});
        store.create("statefulsets", json!({"metadata": {"name": "db"}, "spec": {"selector": selector}}));
        let claim = json!({"volumeName": "db", "accessModes": ["ReadWriteOnce"]});
        store.create("persistentvolumeclaims", json!({"metadata": {"name": "db"}, "spec": claim}));
        (0..4).for_each(|_| controllers::reconcile(store, rng, true));
        store.create("nodes", node("spare").into_json());
        Self::default()
    }

    fn delete_a_pod(&mut self, store: &mut Store, rng: &mut Rng) {
        let app = APPS[rng.usize(..APPS.len())];
        if let Some(pod) = rng.choice(pods_of(store, app)) {
            store.terminate("pods", pod.name(), 30);
            self.last_loss.insert(app, store.log.len());
        }
    }
}

fn deploy(store: &mut Store, rng: &mut Rng, app: &str) {
    let replicas = rng.u8(1..4);
    let metadata = json!({
        "name": app,
        "generation": 1,
        "labels": {"app": app},
        "annotations": {"deployment.kubernetes.io/revision": "1"},
    });
    let selector = json!({"matchLabels": {"app": app}});
    let mut object = json!({"metadata": metadata, "spec": {"replicas": replicas, "selector": selector}});
    let deployment = store.create("deployments", object.clone());
    object["metadata"]["ownerReferences"] = owner("Deployment", &deployment);
    object["spec"]["selector"]["matchLabels"][TEMPLATE_HASH] = "1".into();
    store.create("replicasets", object);
    store.create(
        "services",
        service(app).selects("app", app).spec(json!({"clusterIP": "10.96.0.9"})).into_json(),
    );
    if rng.bool() {
        let spec = json!({"selector": selector, "minAvailable": rng.u8(1..=replicas)});
        store.create("poddisruptionbudgets", json!({"metadata": metadata, "spec": spec}));
    }
}

fn require(holds: bool, violation: impl FnOnce() -> String) -> Result<(), Violation> {
    if holds { Ok(()) } else { Err(violation()) }
}

fn pods_on(store: &Store, node: &str) -> Vec<Object> {
    store.list("pods").into_iter().filter(|pod| pod.node() == node).collect()
}

impl Scenario for Drains {
    fn disturb(&mut self, store: &mut Store, rng: &mut Rng) {
        let name = VICTIMS[rng.usize(..VICTIMS.len())];
        let drain = match rng.u8(..20) {
            0 => return store.terminate("nodes", name, 0),
            1..4 => json!("true"),
            4 => Value::Null,
            5 | 6 => return self.delete_a_pod(store, rng),
            _ => return,
        };
        store.patch("nodes", name, &json!({"metadata": {"annotations": {DRAIN: drain}}}));
    }

    fn reconcile(&mut self, store: &mut Store, rng: &mut Rng, all: bool) {
        let before = APPS.map(|app| pods_of(store, app));
        controllers::reconcile(store, rng, all);
        // A ReplicaSet that gets a pod back just as its replacement turns ready deletes one of the two.
        for (app, pods) in APPS.into_iter().zip(before) {
            let is_lost = |pod: &Object| store.get("pods", pod.name()).is_none_or(|now| now.is_deleting());
            if pods.iter().any(|pod| is_in_service(pod) && is_lost(pod)) {
                self.last_loss.insert(app, store.log.len());
            }
        }
    }

    fn judge(&self, world: &World, write: &Write, before: Option<&Object>) -> Result<(), Violation> {
        let (store, name) = (&world.store, &write.name);
        published::judge(store, write, before, |_| false)?;
        require(write.delete_options()["gracePeriodSeconds"] != 0, || format!("grace 0 for {name}"))?;

        let app = before.filter(|_| write.resource == "pods").and_then(|pod| pod.label("app"));
        let could_know = |app: &str| self.last_loss.get(app).is_none_or(|loss| *loss <= write.planned_at);
        if let Some(app) = app.filter(|app| APPS.contains(app) && could_know(app) && !world.two_leaders) {
            let serves = pods_of(store, app).iter().any(|pod| is_in_service(pod));
            let served = before.is_some_and(|pod| is_in_service(pod));
            require(serves || !served, || format!("the floor of {app} broke at {name}"))?;
            let stopped = served && store.get("pods", name).is_some_and(|pod| pod.is_deleting());
            require(!stopped, || format!("{name} was evicted in service"))?;
        }
        if write.resource == "nodes" && store.get("nodes", name).is_none() {
            let attached = store.list("volumeattachments").iter().any(|volume| volume.node() == name);
            // A pod that is still terminating long after its grace is not waited for.
            let in_time = |pod: &Object| {
                let end = pod["metadata"]["deletionTimestamp"].text().parse::<jiff::Timestamp>();
                !end.is_ok_and(|end| store.now.as_second() >= end.as_second() + 60)
            };
            let pods = pods_on(store, name);
            let is_clear = !pods.iter().any(in_time) && (!attached || !pods.is_empty());
            require(is_clear, || format!("the finalizer of {name} went early"))?;
        }
        Ok(())
    }

    fn judge_end(&self, store: &Store) -> Result<(), Violation> {
        published::judge_end(store)?;
        for node in store.list("nodes") {
            let (name, drains) = (node.name(), node.annotation(DRAIN).is_some());
            require(!node.is_deleting(), || format!("{name} never went"))?;
            let marks = [
                node.has_condition("Drained"),
                node["spec"]["unschedulable"] == true,
                !node["spec"]["taints"].items().is_empty(),
            ];
            require(marks == [drains; 3], || format!("{name} ended as {node}"))?;
            let empty = pods_on(store, name).iter().all(|pod| owner_kind(pod) == "DaemonSet");
            require(empty || !drains, || format!("{name} is called drained but has pods"))?;
        }
        for pod in store.list("pods") {
            let annotated = pod["metadata"]["annotations"].as_object().is_some_and(|map| !map.is_empty());
            require(!annotated && owner_kind(&pod) != "Deployment", || format!("a pod was left as {pod}"))?;
        }
        Ok(())
    }
}
