//! Sluice as real pods under its real RBAC, with upstream's controller off and no cluster DNS.

use std::net::SocketAddr;

use k8s_openapi::api::core::v1::{Namespace, Node, Pod};
use kube::ResourceExt;
use sluice_tests::nodes::{App, Image, RealNodes, Workload, fetch};
use sluice_tests::{Launch, Metrics, check, eventually, object, tool};

use crate::{assert_lossless, nodes};

const NAMESPACE: &str = "sluice-system";

/// Without the fallback, every plan has to come from a planner pod.
const VALUES: &str =
    "services=all,actuator.flags.planner-fallback=false,actuator.flags.manage-nodes=kubernetes.io/os=linux";

fn helm(nodes: &RealNodes, args: &[&str]) -> Launch {
    Launch::new(tool("helm")).env("KUBECONFIG", nodes.kubeconfig()).flag("namespace", NAMESPACE).args(args)
}

/// Waits until the component has one pod, which is ready on `node`, and returns its metrics.
async fn runs_on(nodes: &RealNodes, component: &str, port: u16, node: &str) -> Metrics {
    eventually(&format!("the {component} is ready on {node}"), async || {
        let pods =
            nodes.within(NAMESPACE).list::<Pod>(&format!("app.kubernetes.io/component={component}")).await;
        let [Pod { spec: Some(spec), status: Some(status), .. }] = &pods[..] else {
            anyhow::bail!("it has {} pods", pods.len());
        };
        let ready = status.container_statuses.iter().flatten().any(|container| container.ready);
        check!(ready && spec.node_name.as_deref() == Some(node), "on {:?}: {status:?}", spec.node_name);
        let address = SocketAddr::new(status.pod_ip.as_deref().unwrap_or_default().parse()?, port);
        Ok(Metrics { text: fetch(address, "/metrics").await? })
    })
    .await
}

#[tokio::test]
async fn sluice_drains_the_node_that_it_runs_on_and_uninstalls_cleanly() {
    let nodes = nodes().await;
    nodes.load(&Image::sluice("sluice-planner")).await;
    nodes.load(&Image::sluice("sluice-actuator")).await;
    nodes
        .create(object::<Namespace>(NAMESPACE).label("pod-security.kubernetes.io/enforce", "restricted"))
        .await;
    nodes
        .on_n1(async {
            let chart = concat!(env!("CARGO_MANIFEST_DIR"), "/../deploy/chart");
            helm(&nodes, &["install", "sluice", chart, "--set", VALUES]).stdout().await;
            runs_on(&nodes, "planner", 9090, "n1").await;
            runs_on(&nodes, "actuator", 9091, "n1").await;
        })
        .await;
    let app = App::deploy(&nodes, Workload::OneReplicaMinAvailable).await;

    assert_lossless(&app, async {
        nodes.start_drain("n1").await;
        nodes.drained("n1").await;
    })
    .await;
    let planner = runs_on(&nodes, "planner", 9090, "n2").await;
    assert!(planner.sum("sluice_planner_requests_total", &[("method", "PlanTermination")]) > 0.0);
    assert_eq!(runs_on(&nodes, "actuator", 9091, "n2").await.sum("sluice_leader", &[]), 1.0);

    assert_eq!(nodes.get::<Node>("n2").await.finalizers(), ["sluice.dev/termination"]);
    helm(&nodes, &["uninstall", "sluice"]).stdout().await;
    for node in nodes.list::<Node>("").await {
        assert!(node.finalizers().is_empty(), "{:?}", node.metadata);
        let spec = node.spec.unwrap();
        assert_eq!(spec.unschedulable, None);
        assert!(spec.taints.iter().flatten().all(|taint| taint.key != "sluice.dev/draining"), "{spec:?}");
    }

    // Helm takes the rights away before the actuator has stopped, so only earlier calls count.
    let calls = nodes.calls();
    let drained =
        calls.iter().rfind(|call| call.resource == "nodes/status" && call.user.ends_with("actuator"));
    let drained = drained.unwrap().received;
    let refused: Vec<_> = calls.iter().filter(|call| call.code == 403 && call.received <= drained).collect();
    assert!(refused.is_empty(), "{refused:#?}");
}
