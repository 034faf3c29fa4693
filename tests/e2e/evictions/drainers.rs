//! A drainer on a closed node retries. Its own retry evicts the pod, and its request lasts only while it asks.

use std::time::Duration;

use futures::future::join_all;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use serde_json::json;
use sluice_tests::{budget, check, deployment, eventually, pod, stateful_set};

use super::site::{LONG, SHORT, Site, assert_withdrawn_first, is_released, serves};

#[tokio::test]
async fn a_drainer_that_asks_by_name_every_45_seconds_restarts_a_stateful_sets_pod_once() {
    let site = Site::new("slow-caller", SHORT).await;
    site.run(stateful_set(pod("web"), 2), 2).await;
    let history = site.history().await;
    site.cordon().await;

    site.is_put_off("web-0", json!({})).await;
    tokio::time::sleep(Duration::from_secs(45)).await;
    site.evict("web-0").await.unwrap();
    site.is_whole(2).await;
    assert_withdrawn_first(&history, &["web-0"]).await;
    assert!(site.removals().is_empty(), "{:?}", site.removals());
}

#[tokio::test]
async fn an_eks_upgrade_that_has_only_tainted_the_node_moves_all_of_its_pods_side_by_side() {
    let site = Site::new("eks", SHORT).await;
    let (apps, history) = (site.run_single_replicas(6).await, site.history().await);
    let old: Vec<_> = apps.iter().map(|(_, pod)| pod).collect();
    site.kubelet.stop(&site.new);
    site.taint("eks.amazonaws.com/nodegroup").await;

    for name in &old {
        site.is_put_off(name, json!({})).await;
    }
    join_all(old.iter().map(|name| site.pod_is(name, "released after one call", is_released))).await;
    site.kubelet.resume(&site.new);
    join_all(old.iter().map(|name| site.keep_asking(name))).await;

    assert_withdrawn_first(&history, &old).await;
    for (app, _) in &apps {
        assert_eq!(history.fewest_serving(app).await, 1, "{app}");
    }
    assert!(site.removals().is_empty(), "{:?}", site.removals());
}

/// The give-way time passes while the request still stands.
#[tokio::test]
async fn a_single_replica_stays_after_kubectl_drain_has_timed_out_and_left_its_cordon() {
    let site = Site::hurried("timed-out", SHORT).await;
    let name = site.run(deployment(pod("web"), 1), 1).await.remove(0);
    let history = site.history().await;
    site.leave_no_room();

    let output = site.kubectl_drain(&site.old).arg("--timeout=4s").run().await;
    assert!(!output.status.success() && output.stderr.contains("sluice.dev"), "{output:?}");
    site.pod_is(&name, "released", is_released).await;
    assert_eq!(site.is_whole(1).await[0].name_any(), name);
    assert_eq!(history.fewest_serving("web").await, 1);
}

#[tokio::test]
async fn a_drainer_that_times_out_uncordons_and_tries_again_succeeds_in_the_end() {
    let site = Site::hurried("kured", SHORT).await;
    let name = site.run(deployment(pod("web"), 1), 1).await.remove(0);
    // A replacement that started on the reopened node would make the old pod a surplus one.
    site.kubelet.schedule_on(&[]);

    // Each attempt is far shorter than the wait for a replacement, and together they are far longer.
    for attempt in 1..=8 {
        if site.kubectl_drain(&site.old).arg("--timeout=7s").run().await.status.success() {
            return assert!(attempt > 1, "the first attempt did not wait for a replacement");
        }
        site.reopen().await;
        let stays = eventually("one pod is left", async || {
            let pods = site.list::<Pod>("app=web").await;
            check!(pods.len() == 1 && !is_released(&pods[0]));
            Ok(pods[0].name_any() == name)
        });
        if !stays.await {
            // kubectl's time ran out between the eviction and the pod's end.
            return assert!(site.removals().is_empty(), "{:?}", site.removals());
        }
    }
    panic!("no attempt succeeded");
}

#[tokio::test]
async fn a_minute_of_silence_puts_a_withdrawn_pod_back_and_frees_its_budget() {
    let site = Site::new("silence", SHORT).await;
    site.create(budget("web").max_unavailable(1)).await;
    site.run(stateful_set(pod("web"), 2), 2).await;
    let before = site.uids().await;
    site.cordon().await;
    site.begin("web-0", json!({})).await;
    site.pod_is("web-0", "withdrawn", |pod| !serves(pod)).await;

    site.is_whole(2).await;
    assert_eq!(site.uids().await, before);
    site.budget_is_settled().await;
}

#[tokio::test]
async fn a_request_outlasts_a_minute_while_its_drainer_asks() {
    let site = Site::new("persistent", LONG).await;
    site.run(stateful_set(pod("web"), 2), 2).await;
    site.cordon().await;
    site.begin("web-0", json!({})).await;
    site.pod_is("web-0", "withdrawn", |pod| !serves(pod)).await;
    let history = site.history().await;

    for _ in 0..14 {
        tokio::time::sleep(Duration::from_secs(5)).await;
        site.is_put_off("web-0", json!({})).await;
    }
    assert_eq!(history.most(serves).await, 1, "it went back into service");
}

#[tokio::test]
async fn an_uncordon_gives_a_released_pod_back_to_its_replica_set() {
    let site = Site::new("uncordon", SHORT).await;
    let old = site.run(deployment(pod("web"), 1), 1).await.remove(0);
    site.kubelet.start_pods_ready(false);
    site.cordon().await;
    site.is_put_off(&old, json!({})).await;
    site.pod_is(&old, "released", is_released).await;

    site.reopen().await;
    assert_eq!(site.is_whole(1).await[0].name_any(), old);
}

/// Gives up once the replacement serves, so that one of the two pods must go. Returns whether the old one stayed.
async fn old_pod_stays(site: &Site<'_>, eviction: serde_json::Value) -> bool {
    let old = site.run(deployment(pod("web"), 1), 1).await.remove(0);
    let history = site.history().await;
    site.cordon().await;
    site.begin(&old, eviction).await;
    site.pod_is(&old, "withdrawn", |pod| !serves(pod)).await;

    site.reopen().await;
    let stays = eventually("one pod is left", async || {
        let pods = site.list::<Pod>("app=web").await;
        check!(pods.len() == 1);
        Ok(pods[0].name_any() == old)
    })
    .await;
    site.is_whole(1).await;
    assert_eq!(history.fewest_serving("web").await, 1);
    stays
}

#[tokio::test]
async fn a_surplus_pod_is_evicted_only_if_sluice_could_have_promised_that() {
    let site = async || Site::new("surplus", "3s").await;
    let (plain, own_grace, no_room) = (site().await, site().await, site().await);
    no_room.create(budget("web").min_available(1)).await;
    let stays = tokio::join!(
        old_pod_stays(&plain, json!({})),
        old_pod_stays(&own_grace, json!({"deleteOptions": {"gracePeriodSeconds": 7}})),
        old_pod_stays(&no_room, json!({})),
    );
    assert_eq!(stays, (false, true, true));
}
