//! Nodes are drained, deleted and reprieved, while their workloads are rolled, scaled and given new budgets.
//!
//! With admission, other `callers` evict as well, mostly under upstream's slices.

use std::time::Duration;

use fastrand::Rng;
use jiff::SignedDuration;
use serde_json::{Value, json};
use sluice_actuator::slices::Mode;
use sluice_proto::planner::v1;

use super::callers::Callers;
use crate::simulation::{
    cluster::{Json, Kind, Object, Request, Store, webhooks},
    controllers::{self, GRACE_SECONDS, REVISION, desired_healthy, new_pod, readiness, replicas},
    decision::{Decision, Heard},
    judges::{self, DEADLINE, DRAIN, Judges, is_draining},
    scenario::{Flags, Landed, Round, Scenario, Violation},
};

const VICTIMS: [&str; 3] = ["n0", "n1", "n2"];

struct Drains {
    policy: v1::TerminationPolicy,
    /// What users do besides draining. Each history has only some, so that none is drowned by the rest.
    habits: Vec<Habit>,
    services: Mode,
    has_gauge: bool,
    /// Of twenty steps, in how many a user asks Sluice for a drain, and in how many another caller acts.
    drain_steps: u8,
    caller_steps: u8,
    callers: Callers,
    judges: Judges,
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
}

pub(crate) fn start(store: &mut Store, rng: &mut Rng) -> Box<dyn Scenario> {
    Box::new(drains(store, rng))
}

/// Pods fail all the time, so a floor that rests on a late watch is soon broken.
pub(crate) fn with_failing_pods(store: &mut Store, rng: &mut Rng) -> Box<dyn Scenario> {
    Box::new(Drains { habits: vec![Habit::FailProbe, Habit::Cancel], ..drains(store, rng) })
}

pub(crate) fn with_admission(store: &mut Store, rng: &mut Rng) -> Box<dyn Scenario> {
    Box::new(Drains { drain_steps: 1, caller_steps: 4, ..admission(store, rng) })
}

pub(crate) fn with_gauge(store: &mut Store, rng: &mut Rng) -> Box<dyn Scenario> {
    Box::new(Drains { drain_steps: 2, caller_steps: 3, has_gauge: true, ..admission(store, rng) })
}

/// Sluice drains nothing itself, so every pod that it evicts needs a caller's word.
pub(crate) fn with_callers(store: &mut Store, rng: &mut Rng) -> Box<dyn Scenario> {
    let mut drains = Drains { drain_steps: 0, caller_steps: 6, ..admission(store, rng) };
    drains.habits.retain(|habit| habit.kind() != Kind::Node);
    Box::new(drains)
}

fn admission(store: &mut Store, rng: &mut Rng) -> Drains {
    let mut drains = drains(store, rng);
    drains.policy.admission = true;
    drains.habits.retain(|_| rng.bool());
    webhooks::install_sluices(store);
    if rng.u8(..4) > 0 {
        drains.services = Mode::Annotated;
        controllers::upstream_slices(&mut Round { store, rng, is_calm: true, next: None });
    }
    drains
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
    let (callers, judges) = (Callers::new(rng), Judges::new(patience));
    Drains {
        policy,
        habits,
        services: Mode::All,
        has_gauge: false,
        drain_steps: 3,
        caller_steps: 0,
        callers,
        judges,
    }
}

fn populate(store: &mut Store, rng: &mut Rng, policy: &v1::TerminationPolicy) {
    for name in ["a", "b"] {
        let metadata = json!({"name": name, "labels": {webhooks::NAMESPACE_NAME: name}});
        store.create(Kind::Namespace, "", json!({"metadata": metadata}));
    }
    if rng.u8(..3) == 0 {
        webhooks::install_another(store, rng);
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
    let replicas = rng.i64(1..4);
    let metadata = json!({"name": app, "generation": 1, "labels": {"app": app}});
    let selector = json!({"matchLabels": {"app": app}});
    let mut workload = json!({"metadata": metadata, "spec": {"replicas": replicas, "selector": selector}});
    workload["metadata"]["annotations"] = json!({REVISION: "1"});
    let stop_delay = (rng.u8(..3) == 0).then(|| json!({"preStop": {"sleep": {"seconds": 5}}}));
    workload["spec"]["template"] =
        json!({"metadata": {"labels": {"app": app}}, "spec": {"containers": [{"lifecycle": stop_delay}]}});
    store.create(kind, namespace, workload);
    let ports = json!([{"port": 80, "protocol": "TCP", "targetPort": 80}]);
    let mut spec =
        json!({"selector": {"app": app}, "ports": ports, "clusterIP": "10.96.0.9", "ipFamilies": ["IPv4"]});
    let mut of_service = metadata.clone();
    if rng.u8(..4) == 0 {
        (spec["type"], spec["externalTrafficPolicy"]) = ("LoadBalancer".into(), "Local".into());
        // The model's balancers follow as fast as its proxies.
        of_service["annotations"][sluice_names::WITHDRAW_DELAY] = "5s".into();
    }
    store.create(Kind::Service, namespace, json!({"metadata": of_service, "spec": spec}));
    if rng.u8(..3) > 0 {
        let mut spec = budget_limit(rng, replicas);
        spec["selector"] = selector;
        store.create(Kind::Budget, namespace, json!({"metadata": metadata, "spec": spec}));
    }
}

fn budget_limit(rng: &mut Rng, most: i64) -> Value {
    match rng.u8(..2) {
        0 => json!({"minAvailable": null, "maxUnavailable": u8::from(rng.u8(..4) > 0)}),
        _ => json!({"minAvailable": rng.i64(1..=most), "maxUnavailable": null}),
    }
}

impl Habit {
    /// The kind of object that it changes.
    fn kind(self) -> Kind {
        match self {
            Self::DeleteNode | Self::Cancel | Self::SetDeadline => Kind::Node,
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
            Self::DeletePod => return drop(store.terminate(&object, GRACE_SECONDS)),
            // Probes are at least a second apart.
            Self::FailProbe
                if !object.is_ready || object.status()["startTime"].time() == Some(store.stamp(0)) =>
            {
                return;
            }
            Self::FailProbe => readiness(store, false),
            Self::Roll => annotate(json!({REVISION: store.log.len().to_string()})),
            Self::Scale => json!({"spec": {"replicas": if rng.u8(..8) == 0 { 0 } else { rng.u8(1..4) }}}),
            Self::ChangeBudget => respecify(&object, budget_limit(rng, 3)),
        };
        store.patch(&object, patch);
    }
}

fn respecify(budget: &Object, spec: Value) -> Value {
    json!({"metadata": {"generation": budget.metadata()["generation"].number() + 1}, "spec": spec})
}

/// What a user must do in the end: loosen a budget that holds a drain and that no replacement can satisfy.
fn loosen_hopeless_budgets(store: &mut Store, is_awaited: impl Fn(&Object) -> bool) {
    for budget in store.all(Kind::Budget).to_vec() {
        let surged = store.of_app(Kind::Deployment, &budget).map(|it| replicas(it) + 1);
        let most: i64 = surged.chain(store.of_app(Kind::StatefulSet, &budget).map(|it| replicas(it))).sum();
        let is_asked = |pod: &Object| {
            is_awaited(pod) || store.get(Kind::Node, "", &pod.node).is_some_and(|node| is_draining(&node))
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
            has_gauge: self.has_gauge,
            audit_interval: Duration::from_secs(120),
            services: self.services,
            policy: self.policy.clone(),
        }
    }

    fn disturb(&mut self, store: &mut Store, rng: &mut Rng) {
        let step = rng.u8(..20);
        if step < self.drain_steps {
            if let Some(node) = store.get(Kind::Node, "", VICTIMS[rng.usize(..VICTIMS.len())]) {
                store.patch(&node, json!({"metadata": {"annotations": {DRAIN: "true"}}}));
            }
        } else if step < self.drain_steps + self.caller_steps {
            let node = VICTIMS[rng.usize(..VICTIMS.len())];
            self.callers.act(store, rng, node);
        } else if step >= 14 {
            rng.choice(&self.habits).into_iter().for_each(|habit| habit.indulge(store, rng));
        }
    }

    fn evictions(&mut self, store: &Store) -> Vec<Request> {
        self.callers.evictions(store)
    }

    fn asked(&mut self, store: &Store, pod: &Object, eviction: &Request) {
        self.judges.answers.asked(store, pod, eviction);
    }

    fn answered(&mut self, store: &Store, pod: &Object, heard: Heard, decision: &Decision) {
        self.judges.answers.answered(store, pod, heard, decision);
    }

    fn reconcile(&mut self, round: &mut Round) -> Result<(), Violation> {
        let position = round.store.log.len();
        controllers::reconcile(round);
        let verdict = self.judges.judge_round(round.store, position);
        if self.services != Mode::All && !round.lags() {
            controllers::upstream_slices(round);
        }
        if round.is_calm {
            let is_awaited =
                |pod: &Object| self.callers.retries_on(&pod.node) || self.judges.answers.may_be_promised(pod);
            loosen_hopeless_budgets(round.store, is_awaited);
        }
        verdict
    }

    fn judge(&mut self, store: &Store, write: &Landed) -> Result<(), Violation> {
        judges::slices::judge(store, write, |pod| store.get(Kind::Node, "", &pod.node).is_none())?;
        judges::nodes::judge(store, write)?;
        self.judges.judge(store, write)
    }

    fn judge_end(&self, store: &Store) -> Result<(), Violation> {
        self.judges.answers.judge_end(store)?;
        judges::departures::judge_end(store)?;
        judges::nodes::judge_end(store, |node| self.callers.retries_on(node))?;
        if self.services == Mode::All { judges::slices::judge_end(store) } else { Ok(()) }
    }
}
