//! Pods, Services and Nodes come, go and change, and people meddle with slices.

use std::collections::BTreeSet;

use fastrand::Rng;
use serde_json::{Value, json};
use sluice_tests::{node, pod, service};

use crate::simulation::{
    published::{self, targets},
    server::Write,
    store::{Fields, Object, Store},
    world::{Scenario, Violation, World},
};

const APPS: [&str; 2] = ["a", "b"];

#[derive(Default)]
pub(crate) struct Churn {
    flapping: bool,
    /// UIDs of pods whose slice somebody meddled with, perhaps between two writes of a plan.
    meddled: BTreeSet<String>,
    departed_nodes: BTreeSet<String>,
}

impl Churn {
    pub(crate) fn start(store: &mut Store, rng: &mut Rng) -> Self {
        let mut churn = Self::default();
        for _ in 0..25 {
            churn.disturb(store, rng);
        }
        churn
    }

    /// Most changes are of a target port, so that plans which move the same endpoints overlap.
    pub(crate) fn flapping(store: &mut Store, rng: &mut Rng) -> Self {
        Self { flapping: true, ..Self::start(store, rng) }
    }

    fn change_node(&mut self, store: &mut Store, rng: &mut Rng) {
        let (name, zone) = (format!("n{}", rng.u8(..4)), format!("z{}", rng.u8(..2)));
        if store.get("nodes", &name).is_none() {
            store.create("nodes", node(&name).into_json());
        } else if rng.u8(..4) == 0 {
            store.remove("nodes", &name);
            self.departed_nodes.insert(name);
        } else {
            store.patch(
                "nodes",
                &name,
                &json!({"metadata": {"labels": {"topology.kubernetes.io/zone": zone}}}),
            );
        }
    }

    fn meddle(&mut self, store: &mut Store, rng: &mut Rng) {
        let Some(slice) = rng.choice(store.list("endpointslices")) else { return };
        self.meddled.extend(targets(&slice).map(|target| target["uid"].text().into()));
        let patch = match rng.u8(..4) {
            0 => return drop(store.remove("endpointslices", slice.name())),
            1 => json!({"endpoints": slice["endpoints"].items().iter().skip(1).collect::<Vec<_>>()}),
            2 => json!({"metadata": {"labels": {"kubernetes.io/service-name": null}}}),
            _ => json!({"metadata": {"annotations": {"example.com/note": rng.u8(..).to_string()}}}),
        };
        store.patch("endpointslices", slice.name(), &patch);
    }
}

/// Names are reused, as a StatefulSet's are.
fn change_pod(store: &mut Store, rng: &mut Rng) {
    let (name, app) = (format!("p{}", rng.u8(..14)), APPS[usize::from(rng.u8(..4) == 0)]);
    let running = json!({"phase": "Running", "podIP": format!("10.1.{}.{}", rng.u8(..), rng.u8(1..))});
    let ready =
        json!({"conditions": [{"type": "Ready", "status": if rng.bool() { "True" } else { "False" }}]});
    let Some(old) = store.get("pods", &name) else {
        let new =
            pod(&name).label("app", app).on(&format!("n{}", rng.u8(..4))).port("http", 80 + rng.u16(..2));
        let new = if rng.u8(..4) == 0 { new } else { new.status(running).status(ready) };
        return drop(store.create("pods", new.into_json()));
    };
    let patch = match rng.u8(..10) {
        _ if old["status"].is_null() => json!({"status": running}),
        0 | 1 => return drop(store.remove("pods", &name)),
        2 => return store.terminate("pods", &name, 30),
        3 => json!({"metadata": {"labels": {"app": app}}}),
        4 if rng.bool() => json!({"status": {"phase": "Failed"}}),
        _ => json!({"status": ready}),
    };
    store.patch("pods", &name, &patch);
}

fn change_service(store: &mut Store, rng: &mut Rng) {
    let (name, app) = (format!("s{}", rng.u8(..2)), APPS[usize::from(rng.u8(..4) == 0)]);
    let target: Value = if rng.bool() { "http".into() } else { (80 + rng.u16(..2)).into() };
    let new = service(&name).selects("app", app).target_port(target).spec(json!({"clusterIP": "10.96.0.9"}));
    let new = new.into_json();
    let patch = match rng.u8(..20) {
        _ if store.get("services", &name).is_none() => return drop(store.create("services", new)),
        0 => return drop(store.remove("services", &name)),
        1 => json!({"spec": {"selector": null}}),
        2..5 => json!({"spec": {"selector": new["spec"]["selector"]}}),
        5 => json!({"metadata": {"labels": {"team": rng.u8(..).to_string()}}}),
        _ => json!({"spec": {"ports": new["spec"]["ports"]}}),
    };
    store.patch("services", &name, &patch);
}

/// By number all pods share one port. By name they have two, and so need separate slices.
fn flip_port(store: &mut Store, rng: &mut Rng) {
    let Some(service) = rng.choice(store.list("services")) else { return };
    let mut port = service["spec"]["ports"][0].clone();
    port["targetPort"] =
        if port["targetPort"].is_string() { (80 + rng.u16(..2)).into() } else { "http".into() };
    store.patch("services", service.name(), &json!({"spec": {"ports": [port]}}));
}

impl Scenario for Churn {
    fn disturb(&mut self, store: &mut Store, rng: &mut Rng) {
        match rng.u8(..20) {
            2.. if self.flapping => flip_port(store, rng),
            0..13 => change_pod(store, rng),
            13..17 => change_service(store, rng),
            17..19 => self.change_node(store, rng),
            _ => self.meddle(store, rng),
        }
    }

    /// Pod garbage collection. Until it has run, the right slices depend on who saw the Node leave.
    fn reconcile(&mut self, store: &mut Store, _: &mut Rng, all: bool) {
        for pod in store.list("pods").iter().filter(|_| all) {
            if self.departed_nodes.contains(pod.node()) && store.get("nodes", pod.node()).is_none() {
                store.remove("pods", pod.name());
            }
        }
    }

    fn judge(&self, world: &World, write: &Write, before: Option<&Object>) -> Result<(), Violation> {
        let is_excused =
            |pod: &Value| self.meddled.contains(pod.uid()) || self.departed_nodes.contains(pod.node());
        published::judge(&world.store, write, before, is_excused)
    }

    fn judge_end(&self, store: &Store) -> Result<(), Violation> {
        published::judge_end(store)
    }
}
