//! The Go example that drains through the planner, with no actuator in the cluster.

use k8s_openapi::api::core::v1::Node;
use serde_json::json;
use sluice_tests::{
    Launch, check, eventually,
    field::is_untouched,
    nodes::{App, Workload},
    planner, tool,
};

use crate::{assert_lossless, nodes};

#[tokio::test]
async fn the_maintenance_operator_loses_no_request_and_leaves_nothing_behind() {
    let (nodes, planner) = (nodes().await, planner().start().await);
    let _slices = nodes.controller_manager("endpointslice-controller", &[]);
    let operator = Launch::new(tool("maintenance")).flag("planner", planner.address().to_string());
    let operator = operator.env("KUBECONFIG", nodes.kubeconfig()).spawn();
    let app = App::deploy(&nodes, Workload::OneReplicaMinAvailableOwnLabel).await;

    assert_lossless(&app, async {
        nodes.label::<Node>("n1", "example.com/maintenance", "kernel").await;
        nodes.drained("n1").await;
    })
    .await;

    nodes.label::<Node>("n1", "example.com/maintenance", None).await;
    eventually("the node is open again", async || {
        let node = json!(nodes.get::<Node>("n1").await);
        check!(
            is_untouched(&node) && node["spec"]["unschedulable"] != true,
            "{}\n{}",
            node["metadata"],
            operator.log()
        );
        Ok(())
    })
    .await;
}
