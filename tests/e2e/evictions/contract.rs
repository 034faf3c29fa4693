//! What the webhook lets through, puts off and records.

use std::collections::BTreeSet;
use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::ResourceExt;
use serde_json::json;
use sluice_names::{ADMISSION, DISABLED, HELD_UNREADY};
use sluice_tests::{budget, check, consistently, deployment, eventually, pod, stateful_set};

use super::clusters::usual;
use super::site::{LONG, SHORT, Site, assert_withdrawn_first, serves};

#[tokio::test]
async fn kubectl_drain_moves_a_lone_replica_whose_budget_allows_no_eviction() {
    let site = Site::new("lone", SHORT).await;
    site.create(budget("web").min_available(1)).await;
    let old = site.run(deployment(pod("web"), 1), 1).await.remove(0);
    let history = site.history().await;

    let output = site.kubectl_drain(&site.old).run().await;
    assert!(output.status.success() && output.stderr.contains("sluice.dev"), "{output:?}");
    assert_eq!(site.is_whole(1).await[0].spec.as_ref().unwrap().node_name.as_ref(), Some(&site.new));

    assert_withdrawn_first(&history, &[&old]).await;
    assert_eq!(history.fewest_serving("web").await, 1);

    // Room is reserved before the pod is made unready, and the eviction is kubectl's own.
    let mut changes = site.changes();
    changes.retain(|change| *change != format!("pods {old}"));
    changes.dedup();
    assert_eq!(changes, ["poddisruptionbudgets/status web".to_owned(), format!("pods/status {old}")]);
    assert!(site.event(&old, "EvictionRequested").await.starts_with("admin asked"));
    let metrics = usual().await.1.actuator.metrics().await;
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
    site.replacement_of(&name).await;
    let version = site.get::<Pod>(&name).await.resource_version();
    for _ in 0..20 {
        site.is_put_off(&name, json!({})).await;
    }
    assert_eq!(site.get::<Pod>(&name).await.resource_version(), version);
}

#[tokio::test]
async fn a_drainers_own_retry_evicts_the_pod_with_the_drainers_grace() {
    let site = Site::new("grace", SHORT).await;
    let name = site.run(deployment(pod("web"), 2), 2).await.remove(0);
    let history = site.history().await;
    site.kubelet.finish_deletions(false);
    site.cordon().await;
    let grace = |seconds| json!({"deleteOptions": {"gracePeriodSeconds": seconds}});

    site.begin(&name, grace(1)).await;
    site.pod_is(&name, "withdrawn", |pod| !serves(pod)).await;
    site.keeps(&[&name]).await;
    site.evict_with(&name, "", grace(7)).await.unwrap();
    assert_eq!(site.get::<Pod>(&name).await.metadata.deletion_grace_period_seconds, Some(7));
    assert_withdrawn_first(&history, &[&name]).await;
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
    site.opt_out().await;
    site.keep_asking("in-opted-out-namespace").await;
}

#[tokio::test]
async fn a_pod_with_its_own_stop_delay_is_evicted_at_once_with_a_budget_or_without() {
    let evict = async |has_budget| {
        let site = Site::new("sleeps", SHORT).await;
        let sleeps = pod("web").container(json!({"lifecycle": {"preStop": {"sleep": {"seconds": 5}}}}));
        if has_budget {
            site.create(budget("web").max_unavailable(1)).await;
        }
        let name = site.run(deployment(sleeps, 3), 3).await.remove(0);
        let history = site.history().await;
        site.cordon().await;
        // A review that a busy machine cuts short asks for a retry, which begins nothing either.
        while let Err(refusal) = site.evict(&name).await {
            assert!(refusal.message.contains("could not make sure"), "{refusal:?}");
        }
        let stops = history.stops().await;
        assert!(
            stops.len() == 1 && serves(&stops[0].0) && site.removals().is_empty(),
            "{:?}",
            site.changes()
        );
    };
    tokio::join!(evict(true), evict(false));
}

#[tokio::test]
async fn a_held_pod_has_one_label_value_and_is_not_written_again() {
    let site = Site::new("held", "40s").await;
    let name = site.run(deployment(pod("web"), 2), 2).await.remove(0);
    let history = site.history().await;
    site.evict(&name).await.unwrap();
    site.pod_is(&name, "withdrawn", |pod| !serves(pod)).await;
    eventually("it has left", async || {
        check!(!site.removals().is_empty());
        Ok(())
    })
    .await;

    let changes = history.changes().await;
    let values: BTreeSet<_> = changes.iter().filter_map(|it| it.pod.labels().get(HELD_UNREADY)).collect();
    assert_eq!(Vec::from_iter(values), ["true"]);
    assert_withdrawn_first(&history, &[&name]).await;
    let (evicted, mut writes) = (site.removals()[0].received, site.writes());
    writes.retain(|it| it.resource.starts_with("pods") && !it.is_dry_run());
    let withdrawn = writes.iter().find(|it| it.resource == "pods/status").unwrap().received;
    assert!(evicted.duration_since(withdrawn).as_secs() >= 39, "{writes:#?}");
    // Noting that the slices show the withdrawal, and the last step, each take a write.
    let margin = Duration::from_secs(8);
    writes.retain(|it| (withdrawn + margin..evicted - margin).contains(&it.received));
    assert!(writes.is_empty(), "{writes:#?}");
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
