//! Pods, Services and Nodes come, go and change, and people meddle with slices.

use std::{collections::BTreeSet, time::Duration};

use fastrand::Rng;
use serde_json::{Value, json};
use sluice_actuator::slices::Mode;

use crate::simulation::{
    cluster::{Json, Kind, Object, SERVICE_NAME, Store},
    controllers::readiness,
    judges::slices,
    scenario::{Flags, Landed, Round, Scenario, Violation},
};

#[derive(Default)]
struct Churn {
    flapping: bool,
    audits_often: bool,
    /// UIDs of pods whose slice somebody meddled with, perhaps between two writes of a plan.
    meddled: BTreeSet<String>,
    departed_nodes: BTreeSet<String>,
}

pub(crate) fn start(store: &mut Store, rng: &mut Rng) -> Box<dyn Scenario> {
    Box::new(Churn::new(store, rng))
}

/// Most changes are of a target port, so that plans which move the same endpoints overlap.
pub(crate) fn flapping(store: &mut Store, rng: &mut Rng) -> Box<dyn Scenario> {
    Box::new(Churn { flapping: true, ..Churn::new(store, rng) })
}

impl Churn {
    fn new(store: &mut Store, rng: &mut Rng) -> Self {
        let mut churn = Self { audits_often: rng.u8(..4) == 0, ..Self::default() };
        for _ in 0..25 {
            churn.disturb(store, rng);
        }
        churn
    }

    fn change_node(&mut self, store: &mut Store, rng: &mut Rng) {
        let (name, zone) = (format!("n{}", rng.u8(..4)), format!("z{}", rng.u8(..2)));
        match store.get(Kind::Node, "", &name) {
            None => drop(store.create(Kind::Node, "", json!({"metadata": {"name": name}}))),
            Some(node) if rng.u8(..4) == 0 => {
                store.remove(&node);
                self.departed_nodes.insert(name);
            }
            Some(node) => {
                store.patch(&node, json!({"metadata": {"labels": {"topology.kubernetes.io/zone": zone}}}));
            }
        }
    }

    fn meddle(&mut self, store: &mut Store, rng: &mut Rng) {
        let Some(slice) = rng.choice(store.all(Kind::Slice)).cloned() else { return };
        self.meddled.extend(slices::targets(&slice).map(|target| target["uid"].text().into()));
        let patch = match rng.u8(..4) {
            0 => return store.remove(&slice),
            1 => json!({"endpoints": slice.json["endpoints"].items().iter().skip(1).collect::<Vec<_>>()}),
            2 => json!({"metadata": {"labels": {SERVICE_NAME: null}}}),
            _ => json!({"metadata": {"annotations": {"example.com/note": rng.u8(..).to_string()}}}),
        };
        store.patch(&slice, patch);
    }
}

/// A second namespace with the same names shows up anything that is kept by name alone.
fn namespace(rng: &mut Rng) -> &'static str {
    if rng.u8(..8) == 0 { "b" } else { "a" }
}

fn app(rng: &mut Rng) -> &'static str {
    if rng.u8(..4) == 0 { "api" } else { "web" }
}

/// Names are reused, as a StatefulSet's are.
fn change_pod(store: &mut Store, rng: &mut Rng) {
    let (namespace, name) = (namespace(rng), format!("p{}", rng.u8(..14)));
    let mut running = readiness(store, rng.bool());
    running["status"]["phase"] = "Running".into();
    running["status"]["podIP"] = format!("10.1.{}.{}", rng.u8(..), rng.u8(1..)).into();
    let Some(pod) = store.get(Kind::Pod, namespace, &name) else {
        let mut new = if rng.u8(..4) == 0 { json!({}) } else { running };
        let container =
            json!({"ports": [{"name": "http", "containerPort": 80 + rng.u16(..2), "protocol": "TCP"}]});
        new["metadata"] = json!({"name": name, "labels": {"app": app(rng)}});
        new["spec"] = json!({"nodeName": format!("n{}", rng.u8(..4)), "containers": [container]});
        return drop(store.create(Kind::Pod, namespace, new));
    };
    let patch = match rng.u8(..10) {
        _ if pod.status().is_null() => running,
        0 | 1 => return store.remove(&pod),
        2 => return drop(store.terminate(&pod, 30)),
        3 => json!({"metadata": {"labels": {"app": app(rng)}}}),
        4 if rng.bool() => json!({"status": {"phase": "Failed"}}),
        _ => readiness(store, rng.bool()),
    };
    store.patch(&pod, patch);
}

fn ports(target: Value) -> Value {
    json!([{"name": "http", "port": 80, "protocol": "TCP", "targetPort": target}])
}

fn change_service(store: &mut Store, rng: &mut Rng) {
    let (namespace, name) = (namespace(rng), format!("s{}", rng.u8(..2)));
    let selector = json!({"app": app(rng)});
    let ports = ports(if rng.bool() { "http".into() } else { (80 + rng.u16(..2)).into() });
    let Some(service) = store.get(Kind::Service, namespace, &name) else {
        let spec =
            json!({"selector": selector, "ports": ports, "clusterIP": "10.96.0.9", "ipFamilies": ["IPv4"]});
        return drop(store.create(
            Kind::Service,
            namespace,
            json!({"metadata": {"name": name}, "spec": spec}),
        ));
    };
    let patch = match rng.u8(..20) {
        0 => return store.remove(&service),
        1 => json!({"spec": {"selector": null}}),
        2..5 => json!({"spec": {"selector": selector}}),
        5 => json!({"metadata": {"labels": {"team": rng.u8(..).to_string()}}}),
        _ => json!({"spec": {"ports": ports}}),
    };
    store.patch(&service, patch);
}

/// By number all pods share one port. By name they have two, and so need separate slices.
fn flip_port(store: &mut Store, rng: &mut Rng) {
    let Some(service) = rng.choice(store.all(Kind::Service)).cloned() else { return };
    let is_named = service.spec()["ports"][0]["targetPort"].is_string();
    let target = if is_named { (80 + rng.u16(..2)).into() } else { "http".into() };
    store.patch(&service, json!({"spec": {"ports": ports(target)}}));
}

impl Scenario for Churn {
    /// An audit would mend slices that a lost change left wrong, so most histories end before the first.
    fn flags(&self) -> Flags {
        let audit_interval = Duration::from_secs(if self.audits_often { 30 } else { 25 * 60 });
        Flags { has_gauge: false, audit_interval, services: Mode::All, policy: Default::default() }
    }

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
    fn reconcile(&mut self, Round { store, is_calm, .. }: &mut Round) -> Result<(), Violation> {
        if *is_calm {
            for pod in store.all(Kind::Pod).to_vec() {
                if self.departed_nodes.contains(&pod.node) && store.get(Kind::Node, "", &pod.node).is_none() {
                    store.remove(&pod);
                }
            }
        }
        Ok(())
    }

    fn judge(&mut self, store: &Store, write: &Landed) -> Result<(), Violation> {
        let is_excused =
            |pod: &Object| self.meddled.contains(&pod.uid) || self.departed_nodes.contains(&pod.node);
        slices::judge(store, write, is_excused)
    }

    fn judge_end(&self, store: &Store) -> Result<(), Violation> {
        slices::judge_end(store)
    }
}
