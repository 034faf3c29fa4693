//! Nothing of Sluice's outlives its reason, and nobody borrows its rights.

use k8s_openapi::api::{
    apps::v1::{Deployment, ReplicaSet},
    core::v1::{Node, Pod},
};
use kube::{Resource, ResourceExt};
use serde_json::json;
use sluice_tests::{budget, check, deployment, eventually, field::is_untouched, stateful_set};

use super::{field, newcomer, pod_is};

#[tokio::test]
async fn a_cancel_leaves_one_pod_even_under_a_budget_that_wants_two() {
    let field = field("above").await;
    let pods = field.run(deployment(field.pod("web"), 1), 1).await;
    field.kubelet.start_pods_ready(false);
    field.drain().await;
    let replacement = newcomer(&field, &pods).await;
    field.protect(budget("web").min_available(2)).await;
    field.kubelet.start_pods_ready(true);
    field.set_ready(&replacement.name_any(), true).await;
    field.has_ready(2).await;
    field.cancel().await;
    let one_pod_runs = async |image: &str| {
        eventually(&format!("one pod runs {image}"), async || {
            let pods = json!(field.pods().await);
            check!(
                pods.get(1).is_none()
                    && is_untouched(&pods[0])
                    && pods[0]["spec"]["containers"][0]["image"] == image
            );
            Ok(())
        })
        .await;
    };
    one_pod_runs("localhost/app:1").await;
    let containers = json!([{"name": "app", "image": "localhost/app:2"}]);
    field
        .patch::<Deployment>("web", json!({"spec": {"template": {"spec": {"containers": containers}}}}))
        .await;
    one_pod_runs("localhost/app:2").await;
}

#[tokio::test]
async fn a_deadline_goes_with_its_drain_and_one_that_has_passed_is_named_before_it_acts() {
    let field = field("deadline").await;
    field.run(stateful_set(field.pod("web"), 1), 1).await;
    field.protect(budget("web").min_available(1)).await;
    field.plugin("drain").args(["--deadline=1h", "--no-wait"]).stdout().await;
    field.blocker("allows no disruption").await;
    field.cancel().await;
    field.reopened().await;

    field.cluster.annotate::<Node>(&field.old, "sluice.dev/deadline", "2020-01-01T00:00:00Z").await;
    let output = field.plugin("drain").run().await;
    assert!(output.status.success() && output.stderr.contains("deadline of node/"), "{output:?}");
    assert!(field.warning("DeadlineAlreadyPassed").await.contains("2020-01-01"));
    assert!(field.old_node().await["metadata"]["annotations"]["sluice.dev/deadline"].is_null());
}

#[tokio::test]
async fn forged_marks_get_a_pod_no_label_and_no_owner() {
    let field = field("forged").await;
    field.run(deployment(field.pod("web"), 1), 1).await;
    let (set, owner) = (field.list::<ReplicaSet>("").await.remove(0), field.get::<Deployment>("web").await);
    let uid = field.create(field.pod("thief").on(&field.old).ready_at("198.18.255.2")).await.uid();
    let release = json!({
        "podUid": uid, "templateHash": set.labels()["pod-template-hash"],
        "owners": [set.controller_owner_ref(&())], "deployment": owner.controller_owner_ref(&()),
    });
    let marks = json!({
        "sluice.dev/drain-state": json!({"release": release}).to_string(),
        "sluice.dev/removed-labels": r#"{"app": "web", "role": "admin"}"#,
        "sluice.dev/withdrawn": "2099-01-01T00:00:00Z",
    });
    field.patch::<Pod>("thief", json!({"metadata": {"annotations": marks}})).await;

    pod_is(&field, "thief", "rid of its marks", |pod| pod.is_some_and(|pod| pod.annotations().is_empty()))
        .await;
    let thief = field.get::<Pod>("thief").await;
    // From 1.35 on, the API server copies the node's zone to its pods.
    let has_no_label = thief.labels().keys().all(|key| key.starts_with("topology.kubernetes.io/"));
    assert!(has_no_label && thief.owner_references().is_empty(), "{:?}", thief.metadata);
    assert!(field.removals().is_empty());
}
