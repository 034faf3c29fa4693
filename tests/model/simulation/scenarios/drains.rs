//! Nodes are drained, deleted and reprieved, while their workloads are rolled, scaled and given new budgets.
//!
//! With admission, other drainers close nodes and evict as well, mostly under upstream's slices.

use std::time::Duration;

use fastrand::Rng;
use jiff::SignedDuration;
use serde_json::{Value, json};
use sluice_actuator::slices::Mode;
use sluice_proto::planner::v1;

use crate::simulation::{
    cluster::{Actor, Json, Kind, Object, Request, Store, Verb},
    controllers::{self, REVISION, desired_healthy, new_pod, readiness, replicas},
    judges::{
        self,
        nodes::{DEADLINE, DRAIN, OTHERS_TAINTS, has_taint},
    },
    scenario::{Flags, Landed, Round, Scenario, Violation},
};

const VICTIMS: [&str; 3] = ["n0", "n1", "n2"];

struct Drains {
    policy: v1::TerminationPolicy,
    /// The actuator's `--replacement-timeout`.
    patience: SignedDuration,
    /// What users do besides draining. Each history has only some, so that none is drowned by the rest.
    habits: Vec<Habit>,
    services: Mode,
    /// The evictions of a caller that asks once, until they are sent.
    unsent: Vec<Request>,
}

#[derive(Clone, Copy)]
enum Habit {
    DeleteNode,
    Cancel,
    SetDeadline,
    DeletePod,
    FailProbe,
    Roll,
    Scale,
    ChangeBudget,
    /// Another drainer takes a node.
    Close,
    /// It gives up.
    Reopen,
}

pub(crate) fn start(store: &mut Store, rng: &mut Rng) -> Box<dyn Scenario> {
    Box::new(drains(store, rng))
}

/// Pods fail all the time, so a floor that rests on a late watch is soon broken.
pub(crate) fn with_failing_pods(store: &mut Store, rng: &mut Rng) -> Box<dyn Scenario> {
    Box::new(Drains { habits: vec![Habit::FailProbe, Habit::Cancel], ..drains(store, rng) })
}

pub(crate) fn with_admission(store: &mut Store, rng: &mut Rng) -> Box<dyn Scenario> {
    let mut drains = drains(store, rng);
    drains.policy.admission = true;
    drains.habits.retain(|_| rng.bool());
    drains.habits.extend([Habit::Close, Habit::Close, Habit::Reopen]);
    if rng.u8(..4) > 0 {
        drains.services = Mode::Annotated;
        controllers::upstream_slices(&mut Round { store, rng, is_calm: true, next: None });
    }
    Box::new(drains)
}

fn drains(store: &mut Store, rng: &mut Rng) -> Drains {
    use Habit::*;
    let mut habits =
        vec![DeleteNode, Cancel, Cancel, SetDeadline, DeletePod, FailProbe, Roll, Scale, ChangeBudget];
    habits.retain(|_| rng.bool());
    // Mostly longer than any history, so that a floor may never be given up and no timeout ends a departure.
    let patience = SignedDuration::from_secs(if rng.u8(..4) == 0 { 120 } else { 86_400 });
    let policy = v1::TerminationPolicy {
        replacement_timeout: Some(sluice_proto::Duration { seconds: patience.as_secs(), nanos: 0 }),
        max_draining_nodes: u32::from(rng.u8(..4) == 0),
        instance_provider: rng.u8(..3) == 0,
        ..Default::default()
    };
    populate(store, rng, &policy);
    Drains { policy, patience, habits, services: Mode::All, unsent: Vec::new() }
}

fn populate(store: &mut Store, rng: &mut Rng, policy: &v1::TerminationPolicy) {
    for name in ["a", "b"] {
        store.create(Kind::Namespace, "", json!({"metadata": {"name": name}}));
    }
    for name in VICTIMS {
        let metadata =
            json!({"name": name, "labels": {"app": "agent"}, "finalizers": ["sluice.dev/termination"]});
        let node = json!({"metadata": metadata, "spec": {"providerID": format!("model://{name}")}});
        let node = store.create(Kind::Node, "", node);
        store.create(Kind::Pod, "a", new_pod(rng, &format!("agent-{name}"), name, &node));
        if policy.instance_provider {
            store.create(Kind::Instance, "", json!({"metadata": {"name": name}}));
        }
    }
    // The same name in two namespaces shows up anything that is kept by name alone.
    deploy(store, rng, Kind::Deployment, "a", "web");
    match rng.u8(..3) {
        0 => deploy(store, rng, Kind::Deployment, "a", "api"),
        1 => deploy(store, rng, Kind::Deployment, "b", "web"),
        _ => deploy(store, rng, Kind::StatefulSet, "b", "web"),
    }
    if rng.bool() {
        let (metadata, selector) =
            (json!({"name": "db", "labels": {"app": "db"}}), json!({"matchLabels": {"app": "db"}}));
        store.create(
            Kind::StatefulSet,
            "b",
            json!({"metadata": metadata, "spec": {"replicas": 1, "selector": selector}}),
        );
        let claim = json!({"volumeName": "db", "accessModes": ["ReadWriteOnce"]});
        store.create(Kind::Claim, "b", json!({"metadata": metadata, "spec": claim}));
    }
    for _ in 0..5 {
        controllers::reconcile(&mut Round { store, rng, is_calm: true, next: None });
    }
    for pod in store.all(Kind::Pod).to_vec().iter().filter(|pod| !pod.is_ready) {
        store.patch(pod, readiness(store, true));
    }
    store.create(Kind::Node, "", json!({"metadata": {"name": "spare"}}));
}

fn deploy(store: &mut Store, rng: &mut Rng, kind: Kind, namespace: &str, app: &str) {
    // A StatefulSet's only pod cannot leave without loss, so one with a Service has more.
    let replicas = rng.i64(if kind == Kind::StatefulSet { 2 } else { 1 }..4);
    let metadata = json!({"name": app, "generation": 1, "labels": {"app": app}});
    let selector = json!({"matchLabels": {"app": app}});
    let mut workload = json!({"metadata": metadata, "spec": {"replicas": replicas, "selector": selector}});
    workload["metadata"]["annotations"] = json!({REVISION: "1"});
    store.create(kind, namespace, workload);
    let ports = json!([{"port": 80, "protocol": "TCP", "targetPort": 80}]);
    let spec =
        json!({"selector": {"app": app}, "ports": ports, "clusterIP": "10.96.0.9", "ipFamilies": ["IPv4"]});
    store.create(Kind::Service, namespace, json!({"metadata": metadata, "spec": spec}));
    if rng.u8(..3) > 0 {
        let mut spec = budget_limit(rng, replicas);
        spec["selector"] = selector;
        store.create(Kind::Budget, namespace, json!({"metadata": metadata, "spec": spec}));
    }
}

fn budget_limit(rng: &mut Rng, most: i64) -> Value {
    match rng.u8(..3) {
        0 => json!({"minAvailable": null, "maxUnavailable": u8::from(rng.u8(..4) > 0)}),
        _ => json!({"minAvailable": rng.i64(1..=most), "maxUnavailable": null}),
    }
}

impl Habit {
    /// The kind of object that it changes.
    fn kind(self) -> Kind {
        match self {
            Self::DeleteNode | Self::Cancel | Self::SetDeadline | Self::Close | Self::Reopen => Kind::Node,
            Self::DeletePod | Self::FailProbe => Kind::Pod,
            Self::Roll | Self::Scale => Kind::Deployment,
            Self::ChangeBudget => Kind::Budget,
        }
    }

    fn indulge(self, store: &mut Store, rng: &mut Rng) {
        let chosen = rng.choice(store.all(self.kind())).cloned();
        let Some(object) = chosen.filter(|it| it.name != "spare" && it.owner_kind() != "DaemonSet") else {
            return;
        };
        let annotate = |annotations| json!({"metadata": {"annotations": annotations}});
        let patch = match self {
            Self::DeleteNode if rng.bool() => return,
            Self::DeleteNode => return drop(store.terminate(&object, 0)),
            Self::Cancel => annotate(json!({DRAIN: null, DEADLINE: null})),
            Self::SetDeadline => annotate(json!({DRAIN: "true", DEADLINE: store.stamp(rng.i64(10..120))})),
            Self::DeletePod => return drop(store.terminate(&object, 30)),
            Self::FailProbe if !object.is_ready => return,
            Self::FailProbe => readiness(store, false),
            Self::Roll => annotate(json!({REVISION: store.log.len().to_string()})),
            Self::Scale => json!({"spec": {"replicas": if rng.u8(..8) == 0 { 0 } else { rng.u8(1..4) }}}),
            Self::ChangeBudget => respecify(&object, budget_limit(rng, 3)),
            Self::Close | Self::Reopen => {
                let mut taints = object.spec()["taints"].items().to_vec();
                taints.retain(|taint| !OTHERS_TAINTS.contains(&taint["key"].text()));
                let own = json!({"key": OTHERS_TAINTS[rng.usize(..2)], "effect": "NoSchedule"});
                taints.extend(matches!(self, Self::Close).then_some(own));
                json!({"spec": {"taints": taints}})
            }
        };
        store.patch(&object, patch);
    }
}

/// Karpenter names the pod's UID, and cluster-autoscaler does not.
fn eviction(pod: &Object, names_uid: bool) -> Request {
    let body = json!({"deleteOptions": {"preconditions": {"uid": names_uid.then_some(&pod.uid)}}});
    Request::new(Verb::Evict, Kind::Pod, &pod.namespace, &pod.name, body)
}

fn is_evictable(pod: &Object) -> bool {
    !pod.is_deleting && pod.owner_kind() != "DaemonSet"
}

fn respecify(budget: &Object, spec: Value) -> Value {
    json!({"metadata": {"generation": budget.metadata()["generation"].number() + 1}, "spec": spec})
}

/// What a user must do in the end: loosen a budget that holds a drain and that no replacement can satisfy.
fn loosen_hopeless_budgets(store: &mut Store) {
    for budget in store.all(Kind::Budget).to_vec() {
        let surged = store.of_app(Kind::Deployment, &budget).map(|it| replicas(it) + 1);
        let most: i64 = surged.chain(store.of_app(Kind::StatefulSet, &budget).map(|it| replicas(it))).sum();
        let is_asked = |pod: &Object| {
            let node = store.get(Kind::Node, "", &pod.node);
            node.is_some_and(|node| {
                node.is_deleting || node.annotation(DRAIN).is_some() || has_taint(&node, &OTHERS_TAINTS)
            })
        };
        if desired_healthy(store, &budget) >= most
            && store.of_app(Kind::Pod, &budget).any(|pod| is_asked(pod))
        {
            store.patch(&budget, respecify(&budget, json!({"minAvailable": null, "maxUnavailable": 1})));
        }
    }
}

impl Scenario for Drains {
    fn flags(&self) -> Flags {
        Flags {
            audit_interval: Duration::from_secs(120),
            services: self.services,
            policy: self.policy.clone(),
        }
    }

    fn disturb(&mut self, store: &mut Store, rng: &mut Rng) {
        match rng.u8(..20) {
            0..2 if self.policy.admission => {
                let pod = rng.choice(store.all(Kind::Pod)).filter(|pod| is_evictable(pod));
                self.unsent.extend(pod.map(|pod| eviction(pod, false)));
            }
            0..3 => {
                if let Some(node) = store.get(Kind::Node, "", VICTIMS[rng.usize(..VICTIMS.len())]) {
                    store.patch(&node, json!({"metadata": {"annotations": {DRAIN: "true"}}}));
                }
            }
            3..9 => rng.choice(&self.habits).into_iter().for_each(|habit| habit.indulge(store, rng)),
            _ => {}
        }
    }

    fn evictions(&mut self, store: &Store) -> Vec<Request> {
        for node in store.all(Kind::Node).iter().filter(|node| has_taint(node, &OTHERS_TAINTS)) {
            let pods = store.on_node(Kind::Pod, &node.name).filter(|pod| is_evictable(pod));
            self.unsent.extend(pods.map(|pod| eviction(pod, has_taint(node, &OTHERS_TAINTS[..1]))));
        }
        std::mem::take(&mut self.unsent)
    }

    fn reconcile(&mut self, round: &mut Round) {
        controllers::reconcile(round);
        if self.services != Mode::All && !round.lags() {
            controllers::upstream_slices(round);
        }
        if round.is_calm {
            loosen_hopeless_budgets(round.store);
        }
    }

    fn judge(&self, store: &Store, write: &Landed) -> Result<(), Violation> {
        judges::budgets::judge(store, write)?;
        // What a webhook that fails open lets through is no worse than without Sluice.
        if write.actor == Actor::Drainer {
            return Ok(());
        }
        judges::slices::judge(store, write, |pod| store.get(Kind::Node, "", &pod.node).is_none())?;
        judges::traffic::judge(store, write, self.patience)?;
        judges::nodes::judge(store, write)
    }

    fn judge_end(&self, store: &Store) -> Result<(), Violation> {
        judges::departures::judge_end(store)?;
        judges::nodes::judge_end(store)?;
        if self.services == Mode::All { judges::slices::judge_end(store) } else { Ok(()) }
    }
}
