//! The disruption controller.

use serde_json::{Value, json};

use super::workloads::replicas;
use crate::simulation::{
    cluster::{Json, Kind, Object, Store},
    scenario::Round,
};

/// How long an entry of `status.disruptedPods` holds a pod's room if the pod is not deleted.
const RESERVATION_SECONDS: i64 = 120;

fn expected_pods(store: &Store, budget: &Object) -> i64 {
    if budget.spec()["maxUnavailable"].is_null() {
        return store.of_app(Kind::Pod, budget).count() as i64;
    }
    let workloads = store.of_app(Kind::Deployment, budget).chain(store.of_app(Kind::StatefulSet, budget));
    workloads.map(|workload| replicas(workload)).sum()
}

pub(crate) fn desired_healthy(store: &Store, budget: &Object) -> i64 {
    match budget.spec()["maxUnavailable"].as_i64() {
        Some(unavailable) => (expected_pods(store, budget) - unavailable).max(0),
        None => budget.spec()["minAvailable"].number(),
    }
}

pub(super) fn count(round: &mut Round) {
    for budget in round.store.all(Kind::Budget).to_vec() {
        let old = budget.status();
        let mut ended = serde_json::Map::new();
        for (name, time) in old["disruptedPods"].as_object().into_iter().flatten() {
            let pod = round.store.get(Kind::Pod, &budget.namespace, name);
            if pod.is_none_or(|pod| pod.is_deleting) || round.has_waited(time.time(), RESERVATION_SECONDS) {
                ended.insert(name.clone(), Value::Null);
            }
        }
        let is_reserved =
            |pod: &Object| !old["disruptedPods"][&pod.name].is_null() && !ended.contains_key(&pod.name);
        let pods = round.store.of_app(Kind::Pod, &budget);
        let healthy = pods.filter(|pod| pod.is_healthy() && !is_reserved(pod)).count() as i64;
        let (expected, desired) =
            (expected_pods(round.store, &budget), desired_healthy(round.store, &budget));
        let counts = [
            ("observedGeneration", budget.metadata()["generation"].number()),
            ("expectedPods", expected),
            ("currentHealthy", healthy),
            ("desiredHealthy", desired),
            ("disruptionsAllowed", if expected > 0 { (healthy - desired).max(0) } else { 0 }),
        ];
        if !ended.is_empty() || counts.iter().any(|(field, count)| old[field] != *count) {
            let mut status = Value::from_iter(counts);
            status["disruptedPods"] = ended.into();
            round.store.patch(&budget, json!({"status": status}));
        }
    }
}
