//! Callers that give up, or never ask again.

use k8s_openapi::api::core::v1::{Node, Pod};
use kube::ResourceExt;
use serde_json::json;
use sluice_names::AUTOSCALER_TAINT;
use sluice_tests::{budget, check, deployment, eventually, pod, stateful_set};

use super::site::{LONG, SHORT, Site, serves};

fn is_released(pod: &Pod) -> bool {
    !pod.labels().contains_key("pod-template-hash")
}

/// Closes the node and evicts as cluster-autoscaler does.
async fn scale_down(site: &Site<'_>, pod: &str) {
    let taint = json!({"key": AUTOSCALER_TAINT, "value": "1", "effect": "NoSchedule"});
    site.cluster.patch::<Node>(&site.old, json!({"spec": {"taints": [taint], "unschedulable": true}})).await;
    site.begin(pod, json!({"apiVersion": "policy/v1beta1"})).await;
}

async fn reopen(site: &Site<'_>) {
    site.cluster.patch::<Node>(&site.old, json!({"spec": {"taints": null, "unschedulable": null}})).await;
}

#[tokio::test]
async fn a_slow_starter_still_moves_after_cluster_autoscaler_has_given_up() {
    let site = Site::new("slow", SHORT).await;
    let old = site.run(deployment(pod("web"), 1), 1).await.remove(0);
    site.kubelet.start_pods_ready(false);
    scale_down(&site, &old).await;
    let new = eventually("the replacement runs", async || {
        let pods = site.list::<Pod>("pod-template-hash").await;
        let runs = |pod: &&Pod| pod.name_any() != old && pod.status.iter().any(|it| it.pod_ip.is_some());
        pods.iter().find(runs).map(Pod::name_any).ok_or(anyhow::anyhow!("it does not"))
    })
    .await;

    reopen(&site).await;
    assert!(serves(&site.get(&old).await));
    site.set_ready(&new, true).await;
    assert_eq!(site.is_whole(1).await[0].name_any(), new);
}

#[tokio::test]
async fn a_withdrawn_pod_comes_back_when_cluster_autoscaler_gives_up() {
    let site = Site::new("gives-up", LONG).await;
    site.create(budget("web").max_unavailable(1)).await;
    site.run(stateful_set(pod("web"), 2), 2).await;
    let before = site.uids().await;
    scale_down(&site, "web-0").await;
    site.pod_is("web-0", "unready", |pod| !serves(pod)).await;

    reopen(&site).await;
    site.is_whole(2).await;
    site.budget_is_settled().await;
    assert_eq!(site.uids().await, before);
}

#[tokio::test]
async fn an_uncordon_gives_a_released_pod_back_to_its_replica_set() {
    let site = Site::new("uncordon", SHORT).await;
    let old = site.run(deployment(pod("web"), 1), 1).await.remove(0);
    site.kubelet.start_pods_ready(false);
    site.cordon().await;
    site.is_put_off(&old, json!({})).await;
    site.pod_is(&old, "released", is_released).await;

    reopen(&site).await;
    let pods = site.is_whole(1).await;
    assert!(pods[0].name_any() == old && !is_released(&pods[0]));
}

#[tokio::test]
async fn descheduler_asks_once_for_every_replica_and_moves_only_two() {
    let site = Site::new("descheduler", SHORT).await;
    let names = site.run(deployment(pod("web"), 12), 12).await;
    let before = site.uids().await;

    for name in &names {
        site.is_put_off(name, json!({})).await;
    }
    eventually("two have gone", async || {
        check!(before.difference(&site.uids().await).count() >= 2);
        Ok(())
    })
    .await;
    site.is_whole(12).await;
    assert_eq!(before.difference(&site.uids().await).count(), 2);
}
