//! Protection is never skipped by accident.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures::future::join_all;
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use serde_json::json;
use sluice_names::WITHDRAW_DELAY;
use sluice_tests::{Review, budget, check, deployment, eventually, object, pod, service, stateful_set};

use super::clusters::GIVE_WAY;
use super::site::{A_WHILE, SHORT, Site, assert_withdrawn_first, is_released};

/// A switch, and a webhook's judge that refuses the matching reviews with `code` while it is on.
fn switch(code: u16, matches: fn(&Review) -> bool) -> (Arc<AtomicBool>, impl Fn(&Review) -> Option<u16>) {
    let is_on = Arc::new(AtomicBool::new(false));
    (is_on.clone(), move |review: &Review| (is_on.load(Ordering::SeqCst) && matches(review)).then_some(code))
}

#[tokio::test]
async fn a_single_replica_under_max_unavailable_is_withdrawn_first_though_its_budgets_status_lags() {
    let site = Site::new("lagging", SHORT).await;
    site.create(budget("web").max_unavailable(1)).await;
    let old = site.run(deployment(pod("web"), 1), 1).await.remove(0);
    let (lags, judge) = switch(503, |review| !review.is_sluices);
    let _webhook = site.cluster.other_webhook(&site, "poddisruptionbudgets/status", judge).await;
    let history = site.history().await;
    site.kubelet.start_pods_ready(false);
    site.cordon().await;
    site.begin(&old, json!({})).await;
    let new = site.replacement_of(&old).await;

    // The disruption controller cannot write that the replacement is ready.
    lags.store(true, Ordering::SeqCst);
    site.set_ready(&new, true).await;
    let catch_up = async {
        tokio::time::sleep(A_WHILE).await;
        let status = site.get::<PodDisruptionBudget>("web").await.status.unwrap();
        assert!(status.current_healthy <= 1, "{status:?}");
        lags.store(false, Ordering::SeqCst);
    };
    tokio::join!(site.keep_asking(&old), catch_up);
    assert_withdrawn_first(&history, &[&old]).await;
    assert_eq!(history.fewest_serving("web").await, 1);
}

#[tokio::test]
async fn a_stateful_sets_pod_with_a_service_of_its_own_is_withdrawn_from_the_shared_one() {
    let site = Site::new("own-service", SHORT).await;
    let own = service("web-0").selects("statefulset.kubernetes.io/pod-name", "web-0");
    site.create(own.annotation(WITHDRAW_DELAY, SHORT)).await;
    site.run(stateful_set(pod("web"), 2), 2).await;
    let history = site.history().await;
    site.cordon().await;

    site.keep_asking("web-0").await;
    assert_withdrawn_first(&history, &["web-0"]).await;
}

#[tokio::test]
async fn the_second_pod_of_a_job_waits_for_the_successor_of_the_first() {
    let site = Site::new("job", SHORT).await;
    let template = pod("web").label("app", "web").spec(json!({"restartPolicy": "Never"}));
    let template = template.with(json!({"metadata": {"name": null}})).into_json();
    let job = object::<Job>("web").spec(json!({"parallelism": 2, "template": template}));
    let (names, history) = (site.run(job, 2).await, site.history().await);
    site.kubelet.start_pods_after(2);
    site.cordon().await;

    join_all(names.iter().map(|name| site.keep_asking(name))).await;
    assert_eq!(history.fewest_serving("web").await, 1);
    assert_withdrawn_first(&history, &names).await;
}

#[tokio::test]
async fn a_zone_budgets_webhook_keeps_a_pod_in_service_and_costs_it_no_protection() {
    let site = Site::hurried("zones", SHORT).await;
    site.run(stateful_set(pod("web"), 3), 3).await;
    let (is_spent, judge) = switch(429, |review| review.name == "web-1");
    let _webhook = site.eviction_webhook(judge).await;
    let history = site.history().await;
    site.cordon().await;
    site.keep_asking("web-0").await;
    is_spent.store(true, Ordering::SeqCst);
    site.is_whole(3).await;

    // Time for which a webhook blocks the pod does not count towards the give-way time.
    let while_spent = site.history().await;
    let refusals = site.ask_in_vain("web-1", GIVE_WAY + Duration::from_secs(5)).await;
    assert!(refusals.iter().all(|it| it.code == 429), "{refusals:?}");
    assert_eq!(while_spent.fewest_serving("web").await, 3);

    is_spent.store(false, Ordering::SeqCst);
    site.keep_asking("web-1").await;
    assert_withdrawn_first(&history, &["web-0", "web-1"]).await;
}

#[tokio::test]
async fn of_two_replicas_under_max_unavailable_one_waits_for_the_others_successor_and_none_is_released() {
    let site = Site::new("pair", SHORT).await;
    site.create(budget("web").max_unavailable(1)).await;
    let (names, history) = (site.run(deployment(pod("web"), 2), 2).await, site.history().await);
    site.kubelet.start_pods_after(2);
    site.cordon().await;

    join_all(names.iter().map(|name| site.keep_asking(name))).await;
    assert_eq!(history.most(is_released).await, 0);
    assert_eq!(history.fewest_serving("web").await, 1);
    assert_withdrawn_first(&history, &names).await;
}

#[tokio::test]
async fn a_released_pod_that_has_lost_its_annotations_does_not_outlive_its_deployments_pods() {
    let site = Site::new("stripped-once", SHORT).await;
    let old = site.run(deployment(pod("web"), 1), 1).await.remove(0);
    site.kubelet.start_pods_ready(false);
    site.cordon().await;
    site.begin(&old, json!({})).await;
    site.replacement_of(&old).await;

    site.patch::<Pod>(&old, json!({"metadata": {"annotations": null}})).await;
    site.reopen().await;
    site.patch::<Deployment>("web", json!({"spec": {"replicas": 0}})).await;
    eventually("no pod is left", async || {
        check!(site.uids().await.is_empty());
        Ok(())
    })
    .await;
}
