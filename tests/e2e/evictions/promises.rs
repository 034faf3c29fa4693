//! Callers on an open node ask once and count the answers. A yes means that the pod goes.

use std::collections::BTreeSet;

use futures::future::join_all;
use k8s_openapi::api::apps::v1::ReplicaSet;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use serde_json::json;
use sluice_tests::{History, budget, check, deployment, eventually, object, pod, stateful_set};

use super::site::{LONG, SHORT, Site, assert_withdrawn_first, serves, without_and_with_sluice};

async fn has_stopped(history: &History, count: usize) {
    eventually(&format!("{count} pod(s) have been told to stop"), async || {
        let stopped = history.stops().await.len();
        check!(stopped >= count, "{stopped} have");
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn a_caller_that_asks_once_hears_yes_and_sluice_evicts_that_very_pod_later() {
    let site = Site::new("promise", SHORT).await;
    let name = site.run(deployment(pod("web"), 1), 1).await.remove(0);
    let (uid, history) = (site.get::<Pod>(&name).await.uid(), site.history().await);
    site.kubelet.start_pods_ready(false);

    site.evict(&name).await.unwrap();
    let new = site.replacement_of(&name).await;
    site.evict(&name).await.expect("asking again changes nothing");
    assert!(serves(&site.get(&name).await));
    site.set_ready(&new, true).await;

    assert_eq!(site.is_whole(1).await[0].name_any(), new);
    assert_withdrawn_first(&history, &[&name]).await;
    assert_eq!(history.fewest_serving("web").await, 1);
    let removals = site.removals();
    assert!(removals.len() == 1 && removals[0].resource == "pods/eviction", "{removals:?}");
    assert_eq!(removals[0].body["deleteOptions"]["preconditions"]["uid"], json!(uid));
}

/// Makes one pass over so many single replicas, as descheduler does, and stops after `limit` evictions.
/// Returns how many pods moved, and how many Services were empty at some time.
async fn deschedule(site: &Site<'_>, apps: usize, limit: usize, taint: Option<&str>) -> (usize, usize) {
    let (apps, history) = (site.run_single_replicas(apps).await, site.history().await);
    site.kubelet.start_pods_after(2);
    if let Some(taint) = taint {
        site.taint(taint).await;
    }
    let (mut evicted, mut left) = (0, Vec::new());
    for (_, pod) in &apps {
        if evicted < limit && site.evict(pod).await.inspect_err(|it| println!("{it:?}")).is_ok() {
            evicted += 1;
        } else {
            left.push(pod);
        }
    }
    has_stopped(&history, limit).await;
    site.keeps(&left).await;
    join_all(apps.iter().map(|(app, _)| site.app_is_whole(app, 1))).await;
    let fewest = join_all(apps.iter().map(|(app, _)| history.fewest_serving(app))).await;
    (history.stops().await.len(), fewest.into_iter().filter(|fewest| *fewest == 0).count())
}

#[tokio::test]
async fn descheduler_with_a_limit_of_one_moves_one_pod_with_no_gap() {
    let outcomes = without_and_with_sluice("limit", async |site| deschedule(site, 10, 1, None).await).await;
    assert_eq!(outcomes, [(1, 1), (1, 0)]);
}

#[tokio::test]
async fn descheduler_empties_a_tainted_node_in_one_pass_with_no_gap() {
    let pass = async |site: &Site| deschedule(site, 6, 6, Some("example.com/dedicated")).await;
    assert_eq!(without_and_with_sluice("tainted", pass).await, [(6, 6), (6, 0)]);
}

/// Restarts a Rollout's pods as Argo Rollouts does: each pass evicts as many old pods as `max_unavailable` has room
/// for, and does not count a refusal. Returns how many pods were restarted, and the fewest that ever served.
async fn restart_rollout(site: &Site<'_>, replicas: usize, max_unavailable: usize) -> (usize, usize) {
    let labels = json!({"app": "web", "rollouts-pod-template-hash": "abc"});
    let template = pod("web").with(json!({"metadata": {"name": null, "labels": labels}})).into_json();
    let owner = json!({"apiVersion": "argoproj.io/v1alpha1", "kind": "Rollout", "name": "web", "uid": site.name(), "controller": true});
    let set = object::<ReplicaSet>("web-abc")
        .with(json!({"metadata": {"ownerReferences": [owner]}}))
        .spec(json!({"replicas": replicas, "selector": {"matchLabels": labels}, "template": template}));
    let old = BTreeSet::from_iter(site.run(set, replicas).await);
    let history = site.history().await;
    site.kubelet.start_pods_after(2);

    eventually("every pod has been restarted", async || {
        let pods = site.list::<Pod>("app=web").await;
        let mut room =
            (pods.iter().filter(|pod| serves(pod)).count() + max_unavailable).saturating_sub(replicas);
        let waiting: Vec<_> = pods.iter().filter(|pod| old.contains(&pod.name_any())).collect();
        for pod in waiting.iter().filter(|pod| pod.metadata.deletion_timestamp.is_none()) {
            if room > 0 && site.evict(&pod.name_any()).await.is_ok() {
                room -= 1;
            }
        }
        check!(waiting.is_empty(), "{} have not", waiting.len());
        Ok(())
    })
    .await;
    site.is_whole(replicas).await;
    (history.stops().await.len(), history.fewest_serving("web").await)
}

#[tokio::test]
async fn an_argo_rollouts_restart_of_three_keeps_two_serving() {
    let outcomes = without_and_with_sluice("argo-3", async |site| restart_rollout(site, 3, 1).await).await;
    assert_eq!(outcomes, [(3, 2); 2]);
}

#[tokio::test]
async fn an_argo_rollouts_restart_of_twelve_restarts_all_and_keeps_nine_serving() {
    let outcomes = without_and_with_sluice("argo-12", async |site| restart_rollout(site, 12, 3).await).await;
    assert!(outcomes.iter().all(|(restarted, fewest)| *restarted == 12 && *fewest >= 9), "{outcomes:?}");
}

#[tokio::test]
async fn a_promise_spends_its_budget_and_the_next_caller_hears_the_api_servers_words() {
    let [without, with] = without_and_with_sluice("room-for-one", async |site| {
        site.create(budget("web").max_unavailable(1)).await;
        let names = site.run(deployment(pod("web"), 3), 3).await;
        let history = site.history().await;
        site.kubelet.start_pods_ready(false);

        site.evict(&names[0]).await.unwrap();
        let refusal = site.evict(&names[1]).await.unwrap_err();
        has_stopped(&history, 1).await;
        site.keeps(&names[1..]).await;
        assert_eq!(history.fewest_serving("web").await, 2);
        refusal
    })
    .await;
    assert_eq!(without.causes, ["DisruptionBudget"]);
    assert_eq!((with.code, &with.causes), (without.code, &without.causes));
    // The API server puts the webhook's name before a webhook's message.
    assert!(with.message.ends_with(&without.message), "{with:?}");
}

#[tokio::test]
async fn of_many_callers_at_once_only_as_many_hear_yes_as_the_budget_has_room_for() {
    let site = Site::new("at-once", LONG).await;
    site.create(budget("web").max_unavailable(2)).await;
    let names = site.run(deployment(pod("web"), 6), 6).await;
    let history = site.history().await;

    let answers = join_all(names.iter().map(|name| site.evict(name))).await;
    assert_eq!(answers.iter().filter(|it| it.is_ok()).count(), 2, "{answers:?}");
    assert!(answers.iter().filter_map(|it| it.as_ref().err()).all(|it| it.code == 429), "{answers:?}");
    site.keeps(&names).await;
    assert_eq!(history.fewest_serving("web").await, 4);
}

#[tokio::test]
async fn a_budget_with_no_room_gives_its_own_refusal_and_nothing_begins() {
    let [without, with] = without_and_with_sluice("no-room", async |site| {
        site.create(budget("web").min_available(1)).await;
        let names = site.run(deployment(pod("web"), 1), 1).await;
        let refusal = site.evict(&names[0]).await.unwrap_err();
        site.keeps(&names).await;
        assert_eq!(site.changes(), [""; 0]);
        refusal
    })
    .await;
    assert_eq!((with.code, &with), (429, &without));
}

#[tokio::test]
async fn an_eviction_with_the_callers_own_grace_or_version_goes_through_as_it_is() {
    let site = Site::new("options", LONG).await;
    let names = site.run(deployment(pod("web"), 3), 3).await;
    site.kubelet.finish_deletions(false);
    let grace = async |name| site.get::<Pod>(name).await.metadata.deletion_grace_period_seconds;

    site.evict_with(&names[0], "", json!({"deleteOptions": {"gracePeriodSeconds": 7}})).await.unwrap();
    assert_eq!(grace(&names[0]).await, Some(7));

    let version = json!({"resourceVersion": site.get::<Pod>(&names[1]).await.resource_version()});
    site.evict_with(&names[1], "", json!({"deleteOptions": {"preconditions": version}})).await.unwrap();
    assert_eq!(grace(&names[1]).await, Some(30));
}

#[tokio::test]
async fn no_promise_is_made_where_another_webhook_judges_evictions() {
    let site = Site::new("judged", LONG).await;
    let name = site.run(deployment(pod("web"), 2), 2).await.remove(0);
    // Sluice's own eviction would be refused, so a promise could not be kept.
    let _webhook =
        site.eviction_webhook(|review| (review.is_sluices && !review.is_dry_run).then_some(403)).await;
    site.kubelet.finish_deletions(false);

    site.evict(&name).await.unwrap();
    assert!(site.get::<Pod>(&name).await.metadata.deletion_timestamp.is_some());
}

#[tokio::test]
async fn an_operator_that_evicts_a_stateful_sets_pod_until_it_succeeds_restarts_it_once() {
    let outcomes = without_and_with_sluice("by-name", async |site| {
        site.run(stateful_set(pod("web"), 2), 2).await;
        let history = site.history().await;
        site.evict("web-0").await.expect("the first call succeeds, so there is no second");
        has_stopped(&history, 1).await;
        site.is_whole(2).await;
        site.keeps(&["web-0"]).await;
        history.stops().await.iter().map(|(pod, _)| serves(pod)).collect::<Vec<_>>()
    })
    .await;
    assert_eq!(outcomes, [[true], [false]], "whether each pod that stopped was in service");
}
