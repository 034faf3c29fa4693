//! Every drain ends, and never does worse than `kubectl drain`.

use std::collections::BTreeSet;

use k8s_openapi::api::{
    apps::v1::{Deployment, ReplicaSet},
    core::v1::{PersistentVolumeClaim, Pod},
    policy::v1::PodDisruptionBudget,
    storage::v1::VolumeAttachment,
};
use kube::ResourceExt;
use serde_json::{Value, json};
use sluice_tests::{
    Builder, budget, check, daemon_set, deployment, eventually,
    field::{Field, condition, serves},
    object, stateful_set,
};

use super::{field, newcomer, patched, pod_is};

#[tokio::test]
async fn pods_that_are_bound_to_the_node_are_evicted_once_and_said_to_have_come_back() {
    let field = field("bound").await;
    let pods = field.run(deployment(field.pod("web").on(&field.old), 2), 2).await;
    let output = field.plugin("drain").run().await;
    assert!(output.status.success() && output.stdout.contains("came back"), "{output:?}");
    assert_eq!(
        BTreeSet::from_iter(field.removals().into_iter().map(|it| it.name)),
        BTreeSet::from_iter(pods)
    );
    field.has_ready(2).await;
}

#[tokio::test]
async fn a_drained_node_is_only_cordoned_and_what_starts_there_is_left_alone() {
    let field = field("kept").await;
    let daemons = daemon_set(field.pod("web")).spec(json!({"updateStrategy": {"type": "OnDelete"}}));
    let pods = field.run(daemons, 2).await;
    field.plugin("drain").stdout().await;
    let node = field.old_node().await;
    assert_eq!(node["spec"], json!({"unschedulable": true}));
    assert_eq!(condition(&node, "DrainInProgress")["status"], "False");
    assert!(!node["metadata"]["labels"].to_string().contains("load-balancers"), "{node}");

    for pod in &pods {
        field.delete_now::<Pod>(pod).await;
    }
    field.create(field.pod("debugger").on(&field.old)).await;
    field.has_ready(2).await;
    pod_is(&field, "debugger", "running", |pod| pod.is_some_and(serves)).await;
    assert!(field.removals().is_empty());

    // To ask again is to ask for another drain.
    field.plugin("drain").arg("--force").stdout().await;
    assert!(field.find::<Pod>("debugger").await.is_none());
}

#[tokio::test]
async fn a_critical_pod_with_a_volume_does_not_wait_behind_a_pod_whose_budget_waits_for_that_volume() {
    let field = field("volume").await;
    let (volume, room) = (field.name(), json!({"requests": {"storage": "1Gi"}}));
    let claim = json!({"accessModes": ["ReadWriteOnce"], "resources": room, "volumeName": volume});
    field.create(object::<PersistentVolumeClaim>("data").spec(claim)).await;
    let attachment = json!({"attacher": "csi.example.com", "nodeName": field.old, "source": {"persistentVolumeName": volume}});
    field.cluster.create(object::<VolumeAttachment>(volume).spec(attachment)).await;
    field.create(field.pod("holder").critical().claim("data").on(&field.old).ready_at("198.18.255.1")).await;
    field.run(stateful_set(field.pod("web"), 1), 1).await;
    field.protect(budget("web").min_available(1)).await;

    field.drain().await;
    pod_is(&field, "holder", "gone", |pod| pod.is_none()).await;
    assert_eq!(condition(&field.old_node().await, "DrainInProgress")["status"], "True");
    field.cluster.delete::<VolumeAttachment>(volume).await;
    field.delete::<PodDisruptionBudget>("web").await;
    field.drained().await;
}

#[tokio::test]
async fn a_failed_pod_under_the_budget_does_not_keep_the_others_from_being_replaced_first() {
    let field = field("failed").await;
    field.create(field.pod("old-run").label("app", "web").on(&field.new).phase("Failed")).await;
    field.run(deployment(field.pod("web"), 2), 2).await;
    field.protect(budget("web").min_available(2)).await;
    field.drain().await;
    field.drained().await;
    field.has_ready(2).await;
}

#[tokio::test]
async fn an_uncordon_cancels_a_drain_whether_or_not_it_has_finished() {
    let field = field("uncordon").await;
    let pods = field.run(deployment(field.pod("web"), 1), 1).await;
    field.kubelet.start_pods_ready(false);
    field.drain().await;
    newcomer(&field, &pods).await;
    let uncordon = || field.cluster.kubectl(&["uncordon", &field.old]).stdout();
    uncordon().await;
    field.reopened().await;
    pod_is(&field, &pods[0], "back", |pod| {
        pod.is_some_and(|it| it.labels().contains_key("pod-template-hash"))
    })
    .await;

    field.kubelet.start_pods_ready(true);
    eventually("the replacement has gone", async || {
        check!(field.pods().await.len() == 1);
        Ok(())
    })
    .await;
    field.plugin("drain").stdout().await;
    uncordon().await;
    field.reopened().await;
}

fn spread(field: &Field, replicas: u32) -> Builder<Deployment> {
    let constraint = json!({
        "maxSkew": 1, "topologyKey": "topology.kubernetes.io/zone", "whenUnsatisfiable": "DoNotSchedule",
        "labelSelector": {"matchLabels": {"app": "web"}},
    });
    let template = field.pod("web").annotation("sluice.dev/replace-first", "true");
    deployment(template.spec(json!({"topologySpreadConstraints": [constraint]})), replicas)
}

#[tokio::test]
async fn a_hard_spread_holds_after_the_drain() {
    let field = field("spread").await;
    field.set_cordon(&field.new, false).await;
    let third = field.add_node("third", "c").await;
    field.run(spread(&field, 3), 3).await;
    let spare = field.add_node("spare", "a").await;
    field.drain().await;
    field.drained().await;
    assert!(field.warning("NotReplacedFirst").await.contains("topology spread"));
    let nodes = field.has_ready(3).await.into_iter().map(|pod| pod.spec.unwrap().node_name.unwrap());
    assert_eq!(BTreeSet::from_iter(nodes), [field.new.clone(), third, spare].into());
}

#[tokio::test]
async fn a_hard_spread_that_cannot_break_does_not_keep_a_pod_from_being_replaced_first() {
    let field = field("spread-safe").await;
    let pods = field.run(spread(&field, 1), 1).await;
    field.drain().await;
    field.drained().await;
    assert!(!patched(&field.writes(), &pods[0], "templateHash").is_empty());
}

/// A ReplicaSet as Argo Rollouts makes them.
fn rollout(field: &Field) -> Builder<ReplicaSet> {
    let labels = json!({"app": "web", "rollouts-pod-template-hash": "abc"});
    let owner = json!({"apiVersion": "argoproj.io/v1alpha1", "kind": "Rollout", "name": "web", "uid": field.name(), "controller": true});
    let template: Value =
        json!({"metadata": {"labels": labels}, "spec": field.pod("web").into_json()["spec"]});
    (object("web-abc").with(json!({"metadata": {"ownerReferences": [owner]}})))
        .spec(json!({"replicas": 1, "selector": {"matchLabels": labels}, "template": template}))
}

#[tokio::test]
async fn the_pod_of_another_controllers_replica_set_is_replaced_first_and_can_go_back() {
    let field = field("rollout").await;
    let pods = field.run(rollout(&field), 1).await;
    let before = field.get::<Pod>(&pods[0]).await.metadata;
    field.protect(budget("web").min_available(1)).await;
    field.kubelet.start_pods_ready(false);
    field.drain().await;
    newcomer(&field, &pods).await;
    field.cancel().await;
    let is_back = |pod: &Pod| {
        (&pod.metadata.labels, &pod.metadata.owner_references) == (&before.labels, &before.owner_references)
    };
    pod_is(&field, &pods[0], "as it was", |pod| pod.is_some_and(is_back)).await;

    field.reopened().await;
    field.kubelet.start_pods_ready(true);
    eventually("the replacement has gone", async || {
        check!(field.pods().await.len() == 1);
        Ok(())
    })
    .await;
    field.drain().await;
    field.drained().await;
    assert_eq!(field.endpoints().await, 1);
}

#[tokio::test]
async fn an_owner_that_asks_for_it_is_replaced_first_in_the_middle_of_a_stalled_rollout() {
    let field = field("mid-rollout").await;
    let pods =
        field.run(deployment(field.pod("web").annotation("sluice.dev/replace-first", "true"), 2), 2).await;
    field
        .patch::<Deployment>(
            "web",
            json!({"spec": {"template": {"spec": {"nodeSelector": {"absent": "yes"}}}}}),
        )
        .await;
    eventually("the rollout has spent its surge", async || {
        check!(field.pods().await.len() == 3);
        Ok(())
    })
    .await;
    field.drain().await;
    field.drained().await;
    assert!(pods.iter().all(|pod| !patched(&field.writes(), pod, "templateHash").is_empty()));
    field.has_ready(2).await;
}
