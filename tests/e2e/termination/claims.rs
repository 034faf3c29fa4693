//! `--node-claims`, against a real CRD.

use kube::api::Patch;
use serde_json::{Value, json};
use sluice_tests::{Cluster, check, eventually};

use crate::termination::scene::{Scene, conditions, define_node_claims, node_claims};

/// A claim named after the node, which Karpenter's finalizer keeps.
async fn create_claim(scene: &Scene<'_>) {
    let claim = json!({
        "apiVersion": "karpenter.sh/v1",
        "kind": "NodeClaim",
        "metadata": {"name": scene.node, "finalizers": ["karpenter.sh/termination"]},
        "spec": {"terminationGracePeriod": "1s"},
    });
    let claim = serde_json::from_value(claim).expect("a claim");
    node_claims(scene.cluster).create(&Default::default(), &claim).await.expect("create the claim");
    set_status(scene, "Launched").await;
}

async fn set_status(scene: &Scene<'_>, condition: &str) {
    let time = "2020-01-01T00:00:00Z";
    let condition = json!({"type": condition, "status": "True", "reason": "Yes", "message": "", "lastTransitionTime": time});
    let status =
        json!({"status": {"providerID": format!("file://{}", scene.node), "conditions": [condition]}});
    node_claims(scene.cluster)
        .patch_status(&scene.node, &Default::default(), &Patch::Merge(status))
        .await
        .expect("set its status");
}

async fn claim(scene: &Scene<'_>) -> Value {
    json!(node_claims(scene.cluster).get(&scene.node).await.expect("the claim"))
}

#[tokio::test]
async fn a_claim_is_deleted_with_its_node_sets_its_deadline_and_gets_its_conditions() {
    let scene = Scene::new("claim").await;
    create_claim(&scene).await;
    scene.create(scene.pod("held").annotation("sluice.dev/do-not-disrupt", "true")).await;
    scene.terminate().await;
    scene.node_goes().await;
    let claim = claim(&scene).await;
    assert!(claim["metadata"]["deletionTimestamp"].is_string());
    assert_eq!(
        conditions(&claim),
        ["Launched=True/Yes", "Drained=True/Drained", "VolumesDetached=True/VolumesDetached"]
    );
}

#[tokio::test]
async fn a_claim_that_changes_or_vanishes_during_a_write_is_planned_again() {
    let cluster = Cluster::start().await;
    define_node_claims(&cluster).await;
    let proxy = cluster.proxy();
    let planner = sluice_tests::planner().start().await;
    let _actuator = cluster
        .actuator()
        .planner(&planner)
        .kubeconfig(proxy.kubeconfig())
        .args(["--node-claims", "--stuck-pod-margin=1s"])
        .start()
        .await;
    let scene = Scene::on(&cluster, "racing").await;
    create_claim(&scene).await;
    scene.create(scene.pod("held").annotation("sluice.dev/do-not-disrupt", "true")).await;

    let mut hold = proxy.hold(|request| request.writes("nodeclaims/status"));
    scene.drain().await;
    let write = hold.next().await;
    set_status(&scene, "Drifted").await;
    assert_eq!((write.forward().await, hold.next().await.forward().await), (409, 200));
    assert_eq!(conditions(&claim(&scene).await), ["Drifted=True/Yes", "Drained=False/DrainingWorkloads"]);

    scene.terminate().await;
    let write = hold.next().await;
    eventually("the claim is gone", async || {
        let release = Patch::Merge(json!({"metadata": {"finalizers": null}}));
        node_claims(&cluster).patch(&scene.node, &Default::default(), &release).await?;
        check!(node_claims(&cluster).get_opt(&scene.node).await?.is_none());
        Ok(())
    })
    .await;
    assert_eq!(write.forward().await, 404);
    scene.node_goes().await;
}
