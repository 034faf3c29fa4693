//! Nodes that come late, change or go.

use k8s_openapi::api::core::v1::{Node, Service};
use serde_json::json;
use sluice_names as names;
use sluice_tests::node;

use crate::slices::{
    fixture::{published, shared, web_pod},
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
