//! Routing hints.

use k8s_openapi::api::core::v1::{Node, Pod, Service};
use serde_json::json;
use sluice_names as names;
use sluice_tests::{Scope, check, eventually, node};

use crate::slices::{
    fixture::{shared, vacant, web, web_pod},
    observe::{Observe, endpoints},
};

#[tokio::test]
async fn traffic_distribution_hints_ready_endpoints() {
    let cluster = shared().await;
    let ns = cluster.namespace("distribution").await;
    cluster.create(node("near").zone("a")).await;
    ns.create(web_pod(1).on("near")).await;
    ns.create(web_pod(2).on("near").unready_at("10.1.0.2")).await;
    ns.create(web()).await;
    for (value, hints) in [
        (Some("PreferSameZone"), " for-zone=a"),
        (Some("PreferSameNode"), " for-zone=a for-node=near"),
        (Some("PreferClose"), " for-zone=a"),
        (None, ""),
    ] {
        ns.patch::<Service>("web", json!({"spec": {"trafficDistribution": value}})).await;
        ns.shows(&[&format!("10.1.0.1 ready zone=a{hints}"), "10.1.0.2 unready zone=a"]).await;
    }
}

#[tokio::test]
async fn auto_hints_do_not_flap_and_follow_the_nodes() {
    let cluster = vacant().await;
    let ns = cluster.namespace("auto").await;
    cluster.label::<Node>("n1", "node-role.kubernetes.io/control-plane", "").await;
    for zone in 0..3 {
        cluster.create(node(&format!("z{zone}")).zone(&zone.to_string())).await;
    }
    let zoned_pod = |number| web_pod(number).on(&format!("z{}", number % 3));
    for number in 1..=11 {
        ns.create(zoned_pod(number)).await;
    }
    ns.create(web().annotation(names::TOPOLOGY_MODE, "Auto")).await;
    let _sluice = cluster.sluice(&["--services=all"]).await;
    hinted(&ns, 0, 11).await;
    assert_eq!(ns.event("TopologyAwareHintsDisabled").await.type_.as_deref(), Some("Warning"));

    ns.create(zoned_pod(12)).await;
    hinted(&ns, 12, 12).await;
    assert_eq!(ns.event("TopologyAwareHintsEnabled").await.type_.as_deref(), Some("Normal"));
    ns.delete_now::<Pod>("web-12").await;
    hinted(&ns, 11, 11).await;

    cluster.create(node("zoneless")).await;
    hinted(&ns, 0, 11).await;
}

async fn hinted(ns: &Scope, hinted: usize, of: usize) {
    eventually(&format!("{hinted} of {of} endpoints have hints"), async || {
        let hints: Vec<_> = ns.slices().await.iter().flat_map(endpoints).map(|e| e.hints.is_some()).collect();
        check!((hints.iter().filter(|has| **has).count(), hints.len()) == (hinted, of), "{hints:?}");
        Ok(())
    })
    .await;
}
