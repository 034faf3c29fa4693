//! What the webhook lets through, puts off and records.

use std::time::Duration;

use k8s_openapi::api::core::v1::{Namespace, Pod};
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::ResourceExt;
use serde_json::json;
use sluice_names::{ADMISSION, DISABLED, DO_NOT_DISRUPT, REQUESTERS};
use sluice_tests::{budget, check, consistently, deployment, eventually, pod, stateful_set};

use super::site::{LONG, SHORT, Site, serves, shared};

#[tokio::test]
async fn kubectl_drain_moves_a_lone_replica_whose_budget_allows_no_eviction() {
    let site = Site::new("lone", SHORT).await;
    site.create(budget("web").min_available(1)).await;
    // `do-not-disrupt` holds only Sluice's own drains.
    let old = site.run(deployment(pod("web").annotation(DO_NOT_DISRUPT, "true"), 1), 1).await.remove(0);

    let output = site.kubectl_drain(&site.old).run().await;
    assert!(output.status.success() && output.stderr.contains("sluice.dev"), "{output:?}");
    assert_eq!(site.is_whole(1).await[0].spec.as_ref().unwrap().node_name.as_ref(), Some(&site.new));

    let mut changes = site.changes();
    changes.dedup();
    let (patch, reserve) = (format!("pods {old}"), "poddisruptionbudgets/status web".to_owned());
    assert_eq!(changes, [patch, reserve, format!("pods/status {old}"), format!("pods/eviction {old}")]);
    assert!(site.event(&old, "EvictionRequested").await.starts_with("admin asked"));
    let metrics = shared().await.1.actuator.metrics().await;
    assert!(metrics.sum("sluice_admission_reviews_total", &[("answer", "wait")]) > 0.0);
    assert!(metrics.sum("sluice_departure_phase_duration_seconds_count", &[("phase", "withdrawn")]) > 0.0);
}

#[tokio::test]
async fn an_eviction_that_the_budget_refuses_is_not_carried_out_later() {
    let site = Site::new("refused", SHORT).await;
    site.create(budget("web").min_available(2)).await;
    site.run(stateful_set(pod("web"), 2), 2).await;
    site.cordon().await;
    let before = site.uids().await;

    let message = site.is_put_off("web-0", json!({})).await;
    assert!(message.contains("PodDisruptionBudget"), "{message}");
    site.patch::<PodDisruptionBudget>("web", json!({"spec": {"minAvailable": 1}})).await;
    site.budget_is_settled().await;
    consistently(Duration::from_secs(3), "nothing happens", async || {
        check!(site.writes().is_empty() && site.uids().await == before, "{:?}", site.writes());
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn no_kind_of_dry_run_changes_anything() {
    let site = Site::new("dry", SHORT).await;
    let name = site.run(deployment(pod("web"), 1), 1).await.remove(0);

    site.evict_with(&name, "?dryRun=All", json!({})).await.unwrap();
    site.evict_with(&name, "", json!({"deleteOptions": {"dryRun": ["All"]}})).await.unwrap();
    site.kubectl_drain(&site.old).arg("--dry-run=server").stdout().await;
    assert!(site.writes().is_empty(), "{:?}", site.writes());
    assert_eq!(site.is_whole(1).await[0].name_any(), name);
    // The control: the same request, for real.
    site.cordon().await;
    site.is_put_off(&name, json!({})).await;
}

#[tokio::test]
async fn a_retry_is_told_what_the_departure_waits_for_and_causes_no_write() {
    let site = Site::new("retry", SHORT).await;
    let name = site.run(deployment(pod("web"), 1), 1).await.remove(0);
    site.kubelet.start_pods_ready(false);
    site.cordon().await;

    eventually("a retry hears of the replacement", async || {
        let message = site.is_put_off(&name, json!({})).await;
        check!(message.contains("replacement"), "{message}");
        Ok(())
    })
    .await;
    let version = site.get::<Pod>(&name).await.resource_version();
    for _ in 0..50 {
        site.is_put_off(&name, json!({})).await;
    }
    assert_eq!(site.get::<Pod>(&name).await.resource_version(), version);
    let records = site.writes().into_iter().filter(|it| it.body["metadata"]["resourceVersion"].is_null());
    assert_eq!(records.filter(|it| it.body["metadata"]["annotations"][REQUESTERS].is_string()).count(), 1);
}

#[tokio::test]
async fn the_callers_grace_is_used() {
    let site = Site::new("grace", SHORT).await;
    let name = site.run(deployment(pod("web"), 2), 2).await.remove(0);
    site.kubelet.finish_deletions(false);
    site.cordon().await;
    site.is_put_off(&name, json!({"deleteOptions": {"gracePeriodSeconds": 7}})).await;
    site.pod_is(&name, "given 7 s to stop", |pod| pod.metadata.deletion_grace_period_seconds == Some(7))
        .await;
}

#[tokio::test]
async fn pods_that_gain_nothing_or_have_opted_out_are_evicted_at_once() {
    let site = Site::new("through", LONG).await;
    let ready = |name| pod(name).on(&site.old).ready_at("198.18.255.1");
    site.create(ready("no-service")).await;
    site.create(ready("opted-out").label("app", "web").label(ADMISSION, DISABLED)).await;
    site.create(ready("finished").label("app", "web").phase("Succeeded")).await;
    site.create(ready("in-opted-out-namespace").label("app", "web")).await;
    site.cordon().await;

    for name in ["no-service", "opted-out", "finished"] {
        site.evict(name).await.unwrap();
    }
    site.cluster.label::<Namespace>(site.name(), ADMISSION, DISABLED).await;
    site.keep_asking("in-opted-out-namespace").await;
}

#[tokio::test]
async fn a_pod_with_its_own_stop_delay_and_a_budget_with_room_is_evicted_at_once() {
    let site = Site::new("sleeps", SHORT).await;
    let sleeps = pod("web").container(json!({"lifecycle": {"preStop": {"sleep": {"seconds": 5}}}}));
    site.create(budget("web").max_unavailable(1)).await;
    let name = site.run(deployment(sleeps, 3), 3).await.remove(0);
    site.cordon().await;
    site.keep_asking(&name).await;
    assert!(site.writes().is_empty(), "{:?}", site.writes());
}

#[tokio::test]
async fn a_stateful_sets_pod_is_evicted_once_and_never_its_successor() {
    let site = Site::new("stateful", SHORT).await;
    site.create(budget("web").max_unavailable(1)).await;
    site.run(stateful_set(pod("web"), 2), 2).await;
    site.cordon().await;
    let first = site.get::<Pod>("web-0").await.uid();

    // As `kubectl drain` does: by name, until it is accepted.
    site.begin("web-0", json!({})).await;
    site.keep_asking("web-0").await;
    site.pod_is("web-0", "succeeded by another", |pod| pod.uid() != first && serves(pod)).await;
    site.is_whole(2).await;
    assert!(!site.changes().contains(&"pods/eviction web-0".into()), "{:?}", site.changes());
}
