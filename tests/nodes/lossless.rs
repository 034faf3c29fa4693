//! Sluice's own drains lose no request without admission, with the default delays.

use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::api::discovery::v1::EndpointSlice;
use kube::ResourceExt;
use sluice_tests::nodes::{App, Workload};
use sluice_tests::{check, eventually};

use crate::{assert_lossless, nodes};

async fn released(app: &App, pod: &str) {
    eventually("the pod is released", async || {
        check!(!app.ns.get::<Pod>(pod).await.labels().contains_key("pod-template-hash"));
        Ok(())
    })
    .await;
}

async fn withdrawn(app: &App, pod: &str) {
    eventually("the pod is withdrawn", async || {
        check!(app.ns.get::<Pod>(pod).await.annotations().contains_key("sluice.dev/withdrawn"));
        Ok(())
    })
    .await;
}

async fn drains_without_loss(workload: Workload) {
    let nodes = nodes().await;
    let _sluice = nodes.sluice(&["--services=all"]).await;
    let app = App::deploy(&nodes, workload).await;
    assert_lossless(&app, async {
        nodes.start_drain("n1").await;
        nodes.drained("n1").await;
    })
    .await;
}

#[tokio::test]
async fn one_replica() {
    drains_without_loss(Workload::OneReplica).await;
}

#[tokio::test]
async fn one_replica_behind_an_annotated_service() {
    drains_without_loss(Workload::OneReplicaAnnotated).await;
}

#[tokio::test]
async fn one_replica_whose_budget_allows_no_eviction() {
    drains_without_loss(Workload::OneReplicaMinAvailable).await;
}

#[tokio::test]
async fn three_replicas_on_the_node_under_a_budget() {
    drains_without_loss(Workload::ThreeReplicasMaxUnavailable).await;
}

#[tokio::test]
async fn the_actuator_is_killed_after_the_release_and_after_the_withdrawal() {
    let nodes = nodes().await;
    let sluice = nodes.sluice(&["--services=all"]).await;
    let app = App::deploy(&nodes, Workload::OneReplicaMinAvailable).await;
    let old = app.ns.list::<Pod>("app=web").await[0].name_any();

    assert_lossless(&app, async {
        nodes.start_drain("n1").await;
        released(&app, &old).await;
        sluice.actuator.restart().await;
        withdrawn(&app, &old).await;
        sluice.actuator.restart().await;
        nodes.drained("n1").await;
    })
    .await;
}

/// Handing the old pod back now would make the ReplicaSet delete one that serves.
#[tokio::test]
async fn the_drain_is_cancelled_once_the_replacement_is_ready() {
    let nodes = nodes().await;
    let _sluice = nodes.sluice(&["--services=all"]).await;
    let app = App::deploy(&nodes, Workload::OneReplica).await;
    let old = app.ns.list::<Pod>("app=web").await[0].name_any();
    assert_lossless(&app, async {
        nodes.start_drain("n1").await;
        withdrawn(&app, &old).await;
        nodes.kubectl_sluice(&["cancel", "n1"]).stdout().await;
    })
    .await;
}

#[tokio::test]
async fn upstream_owns_the_slices_and_the_pod_is_withdrawn_by_label() {
    let nodes = nodes().await;
    let _upstream = nodes.controller_manager("endpointslice-controller", &[]);
    let _sluice = nodes.sluice(&["--withdraw-by-label"]).await;
    let app = App::deploy(&nodes, Workload::OneReplicaMinAvailableOwnLabel).await;
    assert_lossless(&app, async {
        nodes.start_drain("n1").await;
        nodes.drained("n1").await;
    })
    .await;

    assert_eq!(app.ns.list::<EndpointSlice>("").await.len(), 1);
    assert!(app.ns.writes().iter().all(|write| write.resource != "endpointslices"));
}
