//! Nodes that come late, change or go.

use k8s_openapi::api::core::v1::{Node, Service};
use serde_json::json;
use sluice_names as names;
use sluice_tests::node;

use crate::slices::{
    fixture::{published, shared, vacant, web, web_pod},
    observe::Observe,
};

#[tokio::test]
async fn a_pod_on_an_unknown_node_is_published_and_gains_its_zone_later() {
    let ns = published("unknown-node").await;
    ns.create(web_pod(2).on("late")).await;
    ns.shows(&["10.1.0.1 ready", "10.1.0.2 ready"]).await;
    assert!(ns.event("NodeUnknown").await.message.unwrap().contains("web-2"));
    shared().await.create(node("late").zone("a")).await;
    ns.shows(&["10.1.0.1 ready", "10.1.0.2 ready zone=a"]).await;
}

#[tokio::test]
async fn zone_and_hints_follow_a_label_that_comes_late() {
    let (cluster, ns) = (shared().await, published("late-zone").await);
    cluster.create(node("unlabelled")).await;
    ns.patch::<Service>("web", json!({"spec": {"trafficDistribution": "PreferClose"}})).await;
    ns.create(web_pod(2).on("unlabelled")).await;
    ns.shows(&["10.1.0.1 ready", "10.1.0.2 ready"]).await;
    cluster.label::<Node>("unlabelled", names::ZONE, "b").await;
    ns.shows(&["10.1.0.1 ready", "10.1.0.2 ready zone=b for-zone=b"]).await;
}

#[tokio::test]
async fn a_pod_is_removed_when_its_node_has_gone_and_not_while_it_terminates() {
    let (cluster, ns) = (shared().await, published("departed").await);
    cluster.create(node("leaving").zone("c").finalizer("example.com/hold")).await;
    ns.create(web_pod(2).on("leaving")).await;
    cluster.delete::<Node>("leaving").await;
    cluster.label::<Node>("leaving", names::ZONE, "d").await;
    ns.shows(&["10.1.0.1 ready", "10.1.0.2 ready zone=d"]).await;
    cluster.patch::<Node>("leaving", json!({"metadata": {"finalizers": null}})).await;
    ns.shows(&["10.1.0.1 ready"]).await;
}

#[tokio::test]
async fn the_pods_of_a_deleted_node_stay_out_after_a_restart_and_a_new_pod_on_an_unknown_node_does_not() {
    let cluster = vacant().await;
    let ns = cluster.namespace("restart").await;
    let first = cluster.sluice(&["--services=all"]).await;
    cluster.create(node("seen-to-go")).await;
    cluster.create(node("goes-unseen").zone("a")).await;
    for (number, node) in [(1, "n1"), (2, "seen-to-go"), (3, "goes-unseen"), (4, "never-was")] {
        ns.create(web_pod(number).on(node)).await;
    }
    ns.create(web()).await;
    ns.shows(&["10.1.0.1 ready", "10.1.0.2 ready", "10.1.0.3 ready zone=a", "10.1.0.4 ready"]).await;
    cluster.delete::<Node>("seen-to-go").await;
    ns.shows(&["10.1.0.1 ready", "10.1.0.3 ready zone=a", "10.1.0.4 ready"]).await;
    drop(first);

    cluster.delete::<Node>("goes-unseen").await;
    ns.create(web_pod(5).on("not-known-yet")).await;
    let _second = cluster.sluice(&["--services=all"]).await;
    ns.create(web_pod(6).on("nor-this")).await;
    ns.shows(&["10.1.0.1 ready", "10.1.0.4 ready", "10.1.0.5 ready", "10.1.0.6 ready"]).await;
    ns.delete::<Service>("web").await;
}
