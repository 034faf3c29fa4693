//! Service comes first.

use std::time::Duration;

use k8s_openapi::api::core::v1::{Node, Pod, Service};
use kube::ResourceExt;
use serde_json::json;
use sluice_tests::{
    Cluster, budget, check, consistently, daemon_set, deployment, eventually,
    field::{Field, serves},
    stateful_set,
};

use super::{field, newcomer, patched, pod_is};

const LEAVES_BALANCERS: &str = "exclude-from-external-load-balancers";

#[tokio::test]
async fn a_pod_serves_until_its_replacement_is_available_and_not_only_ready() {
    let field = field("min-ready").await;
    let pods = field.run(deployment(field.pod("web"), 1).spec(json!({"minReadySeconds": 500})), 1).await;
    field.drain().await;
    let new = newcomer(&field, &pods).await.name_any();
    let still_serves = async || {
        check!(field.find::<Pod>(&pods[0]).await.as_ref().is_some_and(serves));
        Ok(())
    };
    consistently(Duration::from_secs(4), "the old pod serves", still_serves).await;

    let long_ready = json!({"type": "Ready", "status": "True", "lastTransitionTime": "2020-01-01T00:00:00Z"});
    field.patch_status::<Pod>(&new, json!({"conditions": [long_ready]})).await;
    field.drained().await;
}

#[tokio::test]
async fn a_last_endpoint_with_nowhere_to_go_is_not_withdrawn_and_the_plugin_says_why() {
    let field = field("last").await;
    let published = json!({"sluice.dev/selector": "app=web", "sluice.dev/withdraw-delay": "1h"});
    field
        .patch::<Service>("web", json!({"metadata": {"annotations": published}, "spec": {"selector": null}}))
        .await;
    field.run(stateful_set(field.pod("web"), 1), 1).await;
    let output = field.plugin("drain").run().await;
    assert!(
        output.status.success() && output.stdout.contains("no other ready pod would be left"),
        "{output:?}"
    );
    assert!(output.stderr.contains("no ready endpoint will be left"), "{output:?}");
    assert!(patched(&field.writes(), "web-0", "sluice.dev/withdrawn").is_empty());
}

#[tokio::test]
async fn a_daemon_that_stays_to_the_end_is_withdrawn_before_its_node_goes() {
    let field = field("dns").await;
    field.run(daemon_set(field.pod("web").tolerates_everything()), 2).await;
    field
        .cluster
        .patch::<Node>(&field.old, json!({"metadata": {"finalizers": ["sluice.dev/termination"]}}))
        .await;
    let is_on_old = |pod: &Pod| pod.spec.as_ref().unwrap().node_name.as_ref() == Some(&field.old);
    let daemon = field.pods().await.into_iter().find(is_on_old).unwrap().name_any();
    field.cluster.delete::<Node>(&field.old).await;

    let released = eventually("the finalizer is removed", async || {
        patched(&field.cluster.writes(), &field.old, r#""finalizers":[]"#)
            .pop()
            .ok_or(anyhow::anyhow!("not yet"))
    })
    .await;
    let unready = patched(&field.writes(), &daemon, r#""status":"False""#)[0];
    assert!(released.duration_since(unready).as_secs() >= 1, "the delay was not waited");
    assert!(field.removals().is_empty());
}

#[tokio::test]
async fn a_node_leaves_a_local_load_balancer_once_another_node_serves_and_before_its_pod_stops() {
    let field = field("local").await;
    field
        .patch::<Service>("web", json!({"spec": {"type": "LoadBalancer", "externalTrafficPolicy": "Local"}}))
        .await;
    let pods = field.run(deployment(field.pod("web"), 1), 1).await;
    field.kubelet.start_pods_ready(false);
    field.drain().await;
    let new = newcomer(&field, &pods).await.name_any();
    assert!(!field.old_node().await["metadata"]["labels"].to_string().contains(LEAVES_BALANCERS));

    field.set_ready(&new, true).await;
    field.drained().await;
    assert!(patched(&field.cluster.writes(), &field.old, LEAVES_BALANCERS)[0] < field.removals()[0].received);
}

#[tokio::test]
async fn a_ready_pod_whose_node_has_left_keeps_no_floor() {
    let field = field("departed").await;
    let gone = field.add_node("gone", "c").await;
    field.set_cordon(&gone, true).await;
    field.create(field.pod("ghost").label("app", "web").on(&gone).ready_at("198.18.255.3")).await;
    let pods = field.run(deployment(field.pod("web"), 1), 2).await;
    field.cluster.delete::<Node>(&gone).await;
    field.drain().await;
    field.drained().await;
    assert!(pods.iter().any(|pod| !patched(&field.writes(), pod, "templateHash").is_empty()));
}

#[tokio::test]
async fn a_grace_that_never_fitted_is_cut_and_its_pods_go_one_by_one_under_their_budget() {
    let field = field("long-grace").await;
    field.run(stateful_set(field.pod("web").grace(4800), 3), 3).await;
    field.protect(budget("web").max_unavailable(1)).await;
    field.plugin("drain").arg("--deadline=5m").stdout().await;
    let removals = field.removals();
    let is_cut = |it: &sluice_tests::Call| {
        (1..=300).contains(&it.body["deleteOptions"]["gracePeriodSeconds"].as_i64().unwrap())
    };
    assert!(
        removals.len() == 3 && removals.iter().all(|it| it.resource == "pods/eviction" && is_cut(it)),
        "{removals:?}"
    );
}

#[tokio::test]
async fn a_drain_of_every_node_is_warned_of_and_never_holds_the_last_pod() {
    let cluster = Cluster::start().await;
    let (_controllers, _sluice) =
        (cluster.workload_controllers(), cluster.sluice(&["--replacement-timeout=never"]).await);
    let field = Field::on(&cluster, "every").await;
    let pods = field.run(deployment(field.pod("web"), 1), 1).await;
    field.set_cordon(&field.new, true).await;

    let output = field.plugin("drain").arg("--no-wait").run().await;
    assert!(output.stderr.contains("every node") && output.stderr.contains("no node has room"), "{output:?}");
    field.warning("NoOpenNode").await;
    assert!(field.blocker("is not scheduled").await["waitingHelps"].is_null());
    pod_is(&field, &pods[0], "serving", |pod| pod.is_some_and(serves)).await;
    field.set_cordon(&field.new, false).await;
    field.drained().await;
}
