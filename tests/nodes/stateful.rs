//! A pod whose kubelet cannot confirm its end may still be running.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::Context;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use sluice_tests::nodes::{fetch, web_server};
use sluice_tests::{Scope, check, consistently, eventually, stateful_set};

use crate::nodes;

/// Waits until `db-0` answers from `node`.
async fn serving(ns: &Scope, node: &str) -> (Pod, SocketAddr) {
    eventually(&format!("db-0 serves on {node}"), async || {
        let pod = ns.find::<Pod>("db-0").await.context("it does not exist")?;
        check!(pod.spec.as_ref().and_then(|spec| spec.node_name.as_deref()) == Some(node));
        let ip =
            pod.status.as_ref().and_then(|status| status.pod_ip.as_ref()).context("it has no address")?;
        let address = SocketAddr::new(ip.parse()?, 8080);
        fetch(address, "/").await?;
        Ok((pod, address))
    })
    .await
}

#[tokio::test]
async fn a_stateful_set_gets_no_second_copy_while_a_kubelet_is_down() {
    let nodes = nodes().await;
    // Both the deadline and the margin pass: each is a moment at which other drainers force the pod out.
    let _sluice = nodes.sluice(&["--stuck-pod-margin=1s", "--termination-grace-period=2s"]).await;
    let ns = nodes.namespace("stateful").await;
    let (first, address) = nodes
        .on_n1(async {
            ns.create(stateful_set(web_server("db").grace(1), 1)).await;
            serving(&ns, "n1").await
        })
        .await;

    nodes.kubelet_of("n1").kill();
    nodes.start_drain("n1").await;
    nodes.drained("n1").await;
    consistently(Duration::from_secs(3), "the first copy runs and is the only one", async || {
        let pod: Pod = ns.get("db-0").await;
        check!(pod.uid() == first.uid() && pod.metadata.deletion_timestamp.is_some(), "{:?}", pod.metadata);
        check!(fetch(address, "/").await? == "db-0");
        Ok(())
    })
    .await;

    nodes.kubelet_of("n1").respawn();
    let (second, _) = serving(&ns, "n2").await;
    assert_ne!(second.uid(), first.uid());
}
