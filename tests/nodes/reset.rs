//! The tests share one cluster, and a test that ends kills its actuator at any step of a drain.

use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;
use serde_json::json;
use sluice_names::EXCLUDE_FROM_LOAD_BALANCERS;
use sluice_tests::field::is_untouched;
use sluice_tests::nodes::{App, Workload};
use sluice_tests::{check, eventually};

use crate::nodes;

#[tokio::test]
async fn a_drain_that_is_cut_short_leaves_nothing_for_the_next_test() {
    let nodes = nodes().await;
    let labels = nodes.get::<Node>("n1").await.metadata.labels;
    let sluice = nodes.sluice(&["--services=all"]).await;
    App::deploy(&nodes, Workload::OneReplica).await;
    // With nowhere for a replacement to run, the drain stays under way.
    nodes.patch::<Node>("n2", json!({"spec": {"unschedulable": true}})).await;
    nodes.label::<Node>("n1", "example.com/maintenance", "kernel").await;
    nodes.start_drain("n1").await;
    eventually("the node has left its load balancers", async || {
        check!(nodes.get::<Node>("n1").await.labels().contains_key(EXCLUDE_FROM_LOAD_BALANCERS));
        Ok(())
    })
    .await;
    drop(sluice);

    nodes.reset().await;

    let node = nodes.get::<Node>("n1").await;
    assert_eq!(node.metadata.labels, labels);
    assert!(is_untouched(&json!(node)), "{:?}", node.metadata);
}
