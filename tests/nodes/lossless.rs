//! Sluice's own drains lose no request without admission, with the default delays.

use futures::{FutureExt, future::join_all};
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

#[tokio::test]
async fn a_drain_moves_four_workloads_although_the_actuator_is_killed_after_a_release_and_after_a_withdrawal()
{
    use Workload::*;
    let nodes = nodes().await;
    let sluice = nodes.sluice(&["--services=all"]).await;
    let workloads = [OneReplicaMinAvailable, OneReplica, OneReplicaAnnotated, ThreeReplicasMaxUnavailable];
    let apps = App::deploy_all(&nodes, workloads).await;
    let old = apps[0].pods().await[0].name_any();

    let drain = async {
        nodes.start_drain("n1").await;
        released(&apps[0], &old).await;
        sluice.actuator.restart().await;
        withdrawn(&apps[0], &old).await;
        sluice.actuator.restart().await;
        nodes.drained("n1").await;
    };
    let drain = drain.shared();
    join_all(apps.iter().map(|app| assert_lossless(app, drain.clone()))).await;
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
