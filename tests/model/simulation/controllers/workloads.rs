//! Deployments, ReplicaSets and StatefulSets.

use std::sync::Arc;

use serde_json::json;

use super::nodes::{GRACE_SECONDS, new_pod, open_node};
use crate::simulation::{
    cluster::{Json, Kind, Object, Store},
    scenario::Round,
};

const TEMPLATE_HASH: &str = "pod-template-hash";
pub(crate) const DELETION_COST: &str = "controller.kubernetes.io/pod-deletion-cost";
/// A user starts a rollout by raising this. It is also the hash of the new pods.
pub(crate) const REVISION: &str = "deployment.kubernetes.io/revision";

pub(crate) fn replicas(workload: &Object) -> i64 {
    workload.spec()["replicas"].number()
}

fn pods_of<'a>(store: &'a Store, set: &'a Object) -> impl Iterator<Item = &'a Arc<Object>> {
    store.all(Kind::Pod).iter().filter(|pod| pod.owner == set.uid && !pod.is_deleting)
}

/// How many more pods a ReplicaSet has than it wants.
pub(crate) fn surplus(store: &Store, set: &Object) -> i64 {
    pods_of(store, set).count() as i64 - replicas(set)
}

/// A rolling update with a surge of one and no pod unavailable.
pub(super) fn deployments(Round { store, .. }: &mut Round) {
    for deployment in store.all(Kind::Deployment).to_vec() {
        let sets: Vec<_> = store.of_app(Kind::ReplicaSet, &deployment).cloned().collect();
        let Some((new, old)) =
            sets.split_last().filter(|(new, _)| new.annotation(REVISION) == deployment.annotation(REVISION))
        else {
            create_replica_set(store, &deployment);
            continue;
        };
        let (wanted, total) = (replicas(&deployment), sets.iter().map(|set| replicas(set)).sum::<i64>());
        let ready =
            |set: &Object| (pods_of(store, set).filter(|pod| pod.is_ready).count() as i64).min(replicas(set));
        let can_shrink = |set: &&Arc<Object>| {
            let spare = total - wanted - (replicas(new) - ready(new));
            let all_ready: i64 = sets.iter().map(|set| ready(set)).sum();
            replicas(set) > 0 && spare > 0 && (ready(set) < replicas(set) || all_ready > wanted)
        };
        let (set, size) = if replicas(new) > wanted || (replicas(new) < wanted && total <= wanted) {
            (new, wanted.min(replicas(new) + (wanted + 1 - total).max(0)))
        } else if let Some(set) = old.iter().find(can_shrink) {
            (set, replicas(set) - 1)
        } else {
            continue;
        };
        store.patch(set, json!({"spec": {"replicas": size}}));
    }
}

fn create_replica_set(store: &mut Store, deployment: &Object) {
    let Object { name, uid, app, namespace, .. } = deployment;
    let revision = deployment.annotation(REVISION).unwrap_or_default();
    let owner =
        json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": name, "uid": uid, "controller": true});
    let metadata = json!({
        "name": format!("{name}-{revision}"),
        "labels": {"app": app},
        "annotations": {REVISION: revision},
        "ownerReferences": [owner],
    });
    let labels = json!({"app": app, TEMPLATE_HASH: revision});
    let template = json!({"metadata": {"labels": labels}, "spec": deployment.spec()["template"]["spec"]});
    let spec = json!({"replicas": 0, "selector": {"matchLabels": labels}, "template": template});
    store.create(Kind::ReplicaSet, namespace, json!({"metadata": metadata, "spec": spec}));
}

pub(super) fn replica_sets(round: &mut Round) {
    for set in round.store.all(Kind::ReplicaSet).to_vec() {
        let surplus = surplus(round.store, &set);
        if surplus > 0 {
            // Unready pods go first, and then the cheapest. The rest is the controller's choice, so any may go.
            let mut pods: Vec<_> = pods_of(round.store, &set).cloned().collect();
            round.rng.shuffle(&mut pods);
            let cost =
                |pod: &Object| pod.annotation(DELETION_COST).and_then(|it| it.parse().ok()).unwrap_or(0);
            pods.sort_by_key(|pod| (pod.is_ready, cost(pod)));
            round.store.terminate(&pods[0], GRACE_SECONDS);
        } else if surplus < 0
            && let Some(node) = open_node(round)
        {
            let mut pod = new_pod(round.rng, &format!("{}-{}", set.name, round.store.log.len()), &node, &set);
            pod["metadata"]["labels"][TEMPLATE_HASH] = set.annotation(REVISION).into();
            round.store.create(Kind::Pod, &set.namespace, pod);
        }
    }
}

pub(super) fn stateful_sets(round: &mut Round) {
    for set in round.store.all(Kind::StatefulSet).to_vec() {
        for name in (0..replicas(&set)).map(|ordinal| format!("{}-{ordinal}", set.name)) {
            if round.store.get(Kind::Pod, &set.namespace, &name).is_none()
                && let Some(node) = open_node(round)
            {
                let mut pod = new_pod(round.rng, &name, &node, &set);
                if let Some(claim) = round.store.of_app(Kind::Claim, &set).next() {
                    pod["spec"]["volumes"] =
                        json!([{"name": "data", "persistentVolumeClaim": {"claimName": claim.name}}]);
                }
                round.store.create(Kind::Pod, &set.namespace, pod);
            }
        }
    }
}
