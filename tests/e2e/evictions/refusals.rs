//! A refusal means that the pod stays, whoever gave it.

use futures::future::join_all;
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::ResourceExt;
use serde_json::{Value, json};
use sluice_names::{DEFERRAL, DO_NOT_DISRUPT, DRAIN, KARPENTER_DO_NOT_DISRUPT, LATER, REPLACE_FIRST};
use sluice_tests::webhook::Endpoint;
use sluice_tests::{Review, budget, check, deployment, eventually, pod, stateful_set};

use super::site::{A_WHILE, SHORT, Site, is_released, serves, without_and_with_sluice};

#[derive(Clone, Copy)]
enum Caller {
    AsksOnce,
    DrainsAndUncordons,
    SluicesOwnDrainIsCancelled,
}

impl Caller {
    /// Tries to move the pod, gives up, and requires that the workload ends with the pods that it began with.
    async fn fails_to_move(self, site: &Site<'_>, pod: &str) {
        let before = site.uids().await;
        match self {
            Self::AsksOnce => drop(site.evict(pod).await.expect_err("the eviction is refused")),
            Self::DrainsAndUncordons => {
                site.cordon().await;
                site.ask_in_vain(pod, A_WHILE).await;
                site.reopen().await;
            }
            Self::SluicesOwnDrainIsCancelled => {
                site.cluster.annotate::<Node>(&site.old, DRAIN, "true").await;
                site.keeps(&[pod]).await;
                site.cluster.annotate::<Node>(&site.old, DRAIN, None).await;
            }
        }
        site.keeps(&[pod]).await;
        site.is_whole(before.len()).await;
        assert_eq!(site.uids().await, before, "{:#?}", site.changes());
    }
}

const CALLERS: [Caller; 3] =
    [Caller::AsksOnce, Caller::DrainsAndUncordons, Caller::SluicesOwnDrainIsCancelled];

#[tokio::test]
async fn a_pod_stays_whose_budget_selects_a_label_that_was_set_at_run_time() {
    let try_to_move = async |caller: Caller| {
        let site = Site::new("leader", SHORT).await;
        let selector = json!({"selector": {"matchLabels": {"role": "leader"}}});
        let leader = site.run(deployment(pod("web"), 1), 1).await.remove(0);
        site.label::<Pod>(&leader, "role", "leader").await;
        site.create(budget("web").spec(selector).min_available(1)).await;
        site.budget_is_settled().await;
        let history = site.history().await;

        caller.fails_to_move(&site, &leader).await;
        assert_eq!(history.most(is_released).await, 0, "no replacement would have matched the budget");
        assert_eq!(history.fewest_serving("web").await, 1);
    };
    join_all(CALLERS.map(try_to_move)).await;
}

async fn stays_under_a_webhook(prefix: &str, caller: Caller, judge: fn(&Review) -> Option<u16>) {
    let site = Site::new(prefix, SHORT).await;
    let name = site.run(deployment(pod("web"), 1), 1).await.remove(0);
    let _webhook = site.eviction_webhook(judge).await;
    caller.fails_to_move(&site, &name).await;
}

#[tokio::test]
async fn a_pod_stays_when_a_webhook_refuses_real_evictions_and_allows_dry_runs() {
    let judge = |review: &Review| (!review.is_dry_run).then_some(403);
    join_all(CALLERS.map(|caller| stays_under_a_webhook("real-only", caller, judge))).await;
}

#[tokio::test]
async fn a_pod_stays_when_a_webhook_refuses_its_caller_and_would_allow_sluice() {
    let judge = |review: &Review| (!review.is_sluices).then_some(403);
    let callers = [Caller::AsksOnce, Caller::DrainsAndUncordons];
    join_all(callers.map(|caller| stays_under_a_webhook("this-caller", caller, judge))).await;
}

#[tokio::test]
async fn no_old_sibling_is_deleted_in_the_place_of_a_pod_that_goes_back() {
    let site = Site::new("sibling", SHORT).await;
    // They share a node, so their ReplicaSet would rather delete one of them than the replacement.
    let names = site.run(deployment(pod("web").annotation(REPLACE_FIRST, "true"), 3), 3).await;
    let _webhook = site.eviction_webhook(|review| (!review.is_dry_run).then_some(403)).await;
    let history = site.history().await;

    Caller::DrainsAndUncordons.fails_to_move(&site, &names[0]).await;
    assert_eq!(history.most(serves).await, 4, "the replacement has served");
}

#[tokio::test]
async fn a_caller_on_an_open_node_hears_another_webhooks_own_refusal() {
    let [without, with] = without_and_with_sluice("hears", async |site| {
        let name = site.run(deployment(pod("web"), 1), 1).await.remove(0);
        let _webhook = site.eviction_webhook(|review| (!review.is_sluices).then_some(403)).await;
        site.evict(&name).await.unwrap_err()
    })
    .await;
    assert_eq!((with.code, &with), (403, &without));
}

#[tokio::test]
async fn a_prepared_pod_goes_back_into_service_while_a_webhook_refuses_its_drainer() {
    let site = Site::new("prepared", SHORT).await;
    site.run(stateful_set(pod("web"), 2), 2).await;
    let _webhook = site.eviction_webhook(|review| (!review.is_sluices).then_some(403)).await;
    let before = site.uids().await;
    site.cordon().await;

    for (what, in_service) in [("the pod is withdrawn", false), ("it serves again", true)] {
        eventually(what, async || {
            site.evict("web-0").await.expect_err("the eviction is refused");
            check!(serves(&site.get("web-0").await) == in_service);
            Ok(())
        })
        .await;
    }
    assert_eq!(site.uids().await, before);
}

#[tokio::test]
async fn max_unavailable_zero_keeps_workers_that_are_marked_or_behind_no_service() {
    let drain = async |app: &str, mark: Option<&str>| {
        let site = Site::new("never", SHORT).await;
        site.create(budget(app).max_unavailable(0)).await;
        site.create(deployment(mark.iter().fold(pod(app), |pod, mark| pod.annotation(mark, "true")), 2))
            .await;
        let names: Vec<_> = site.app_is_whole(app, 2).await.iter().map(Pod::name_any).collect();
        let history = site.history().await;
        site.cordon().await;

        for refusals in join_all(names.iter().map(|name| site.ask_in_vain(name, A_WHILE))).await {
            assert!(refusals.iter().all(|it| it.code == 429), "{refusals:?}");
        }
        assert_eq!(history.most(is_released).await, 0, "{app}, with {mark:?}");
        assert_eq!(history.fewest_serving(app).await, 2);
    };
    tokio::join!(
        drain("worker", Some(DO_NOT_DISRUPT)),
        drain("worker", None),
        drain("web", Some(DO_NOT_DISRUPT)),
        drain("web", Some(KARPENTER_DO_NOT_DISRUPT)),
    );
}

#[tokio::test]
async fn a_worker_under_max_unavailable_zero_moves_if_its_owner_asks_for_a_replacement_first() {
    let site = Site::new("asks", SHORT).await;
    site.create(budget("worker").max_unavailable(0)).await;
    site.create(deployment(pod("worker").annotation(REPLACE_FIRST, "true"), 1)).await;
    let old = site.app_is_whole("worker", 1).await[0].name_any();
    let history = site.history().await;
    site.cordon().await;

    site.keep_asking(&old).await;
    assert_ne!(site.app_is_whole("worker", 1).await[0].name_any(), old);
    assert_eq!(history.fewest_serving("worker").await, 1);
}

/// Sends this test's actuator what the API server would for one eviction, though nobody has asked for any.
async fn make_up_reviews(site: &Site<'_>, pod: &str, options: Value) {
    let endpoint = Endpoint::of(site.cluster).await.expect("the webhook is registered");
    let request = |labels: Value, options: &Value| {
        let eviction = json!({"kind": "Eviction", "metadata": {"name": pod, "labels": labels}, "deleteOptions": options});
        json!({"uid": "u", "namespace": site.name(), "name": pod, "userInfo": {"username": "made-up"}, "object": eviction})
    };
    endpoint.review("eviction", request(json!({}), &options)).await.expect("it answers");
    let mut deferred = options;
    deferred["dryRun"] = json!(["All"]);
    endpoint.review("promise", request(json!({DEFERRAL: LATER}), &deferred)).await.expect("it answers");
}

#[tokio::test]
async fn a_made_up_review_moves_no_pod_past_its_budget() {
    let make_up = async |is_closed| {
        let site = Site::new("made-up", SHORT).await;
        site.create(budget("web").max_unavailable(0)).await;
        let name = site.run(deployment(pod("web"), 1), 1).await.remove(0);
        if is_closed {
            site.cordon().await;
        }
        make_up_reviews(&site, &name, json!({})).await;
        site.keeps(&[&name]).await;
        site.reopen().await;
        assert_eq!(site.is_whole(1).await[0].name_any(), name);
    };
    tokio::join!(make_up(false), make_up(true));
}

#[tokio::test]
async fn a_made_up_review_shortens_no_pods_grace() {
    let site = Site::new("made-up-grace", SHORT).await;
    let name = site.run(deployment(pod("web").grace(600), 2), 2).await.remove(0);
    let history = site.history().await;
    site.kubelet.finish_deletions(false);

    make_up_reviews(&site, &name, json!({"gracePeriodSeconds": 1})).await;
    site.keeps(&[&name]).await;
    // The control: these reviews are good enough to cause an ordinary eviction.
    eventually("the pod is told to stop", async || {
        make_up_reviews(&site, &name, json!({})).await;
        check!(site.get::<Pod>(&name).await.metadata.deletion_timestamp.is_some());
        Ok(())
    })
    .await;
    assert_eq!(site.get::<Pod>(&name).await.metadata.deletion_grace_period_seconds, Some(600));
    assert_eq!(history.stops().await.len(), 1);
}
