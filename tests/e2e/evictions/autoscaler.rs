//! cluster-autoscaler, imitated: it taints a node, evicts for two minutes at most, and judges pods by its own rules.

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use serde_json::json;
use sluice_names::{AUTOSCALER_TAINT, DAEMONSET_POD, SAFE_TO_EVICT};
use sluice_tests::{budget, deployment, pod, stateful_set};

use super::site::{LONG, SHORT, Site, assert_withdrawn_first, is_released, serves};

async fn scale_down(site: &Site<'_>, pod: &str) {
    site.taint(AUTOSCALER_TAINT).await;
    // It always names a grace: the pod's own, up to ten minutes.
    let grace = site.get::<Pod>(pod).await.spec.and_then(|it| it.termination_grace_period_seconds);
    let options = json!({"gracePeriodSeconds": grace.unwrap_or(30).min(600)});
    site.begin(pod, json!({"apiVersion": "policy/v1beta1", "deleteOptions": options})).await;
}

fn says(pod: &Pod, annotation: &str) -> bool {
    pod.annotations().get(annotation).is_some_and(|it| it == "true")
}

/// It looks for room on other nodes for each such pod, whether that is pending, runs there or is on a draining node.
fn needs_room(pod: &Pod) -> bool {
    pod.metadata.deletion_timestamp.is_none() && !says(pod, DAEMONSET_POD)
}

/// It leaves the node of a pod that "is not replicated" alone for five minutes.
fn blocks_scale_down(pod: &Pod) -> bool {
    let known = ["ReplicaSet", "ReplicationController", "StatefulSet", "Job", "DaemonSet"];
    let is_replicated = pod.owner_references().iter().any(|it| known.contains(&it.kind.as_str()));
    !is_replicated && !says(pod, SAFE_TO_EVICT) && !says(pod, DAEMONSET_POD)
}

#[tokio::test]
async fn a_single_replica_never_needs_room_twice_so_no_node_is_added() {
    let site = Site::new("room-once", SHORT).await;
    let old = site.run(deployment(pod("web"), 1), 1).await.remove(0);
    let history = site.history().await;

    scale_down(&site, &old).await;
    site.keep_asking(&old).await;
    site.is_whole(1).await;
    assert_eq!(history.most(needs_room).await, 1);
    assert_eq!(history.fewest_serving("web").await, 1);
}

#[tokio::test]
async fn a_slow_starter_still_moves_after_it_has_given_up_and_blocks_no_second_look() {
    let site = Site::new("slow", SHORT).await;
    let old = site.run(deployment(pod("web"), 1), 1).await.remove(0);
    let history = site.history().await;
    site.kubelet.start_pods_ready(false);
    scale_down(&site, &old).await;
    let new = site.replacement_of(&old).await;

    site.reopen().await;
    // As a DaemonSet's pod it would make its node look empty, and go with it unasked.
    site.pod_is(&old, "an ordinary pod again", needs_room).await;
    site.keeps(&[&old, &new]).await;
    assert!(is_released(&site.get(&old).await));
    site.set_ready(&new, true).await;

    assert_eq!(site.is_whole(1).await[0].name_any(), new);
    assert_eq!(history.most(blocks_scale_down).await, 0);
    assert_withdrawn_first(&history, &[&old]).await;
}

#[tokio::test]
async fn a_withdrawn_pod_comes_back_when_it_gives_up() {
    let site = Site::new("gives-up", LONG).await;
    site.create(budget("web").max_unavailable(1)).await;
    site.run(stateful_set(pod("web"), 2), 2).await;
    let before = site.uids().await;
    scale_down(&site, "web-0").await;
    site.pod_is("web-0", "unready", |pod| !serves(pod)).await;

    site.reopen().await;
    site.is_whole(2).await;
    site.budget_is_settled().await;
    assert_eq!(site.uids().await, before);
}
