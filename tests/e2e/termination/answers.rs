//! Every answer of the Eviction API.

use std::sync::Arc;
use std::sync::atomic::{AtomicU16, Ordering};

use k8s_openapi::api::core::v1::{Namespace, Pod};
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::ResourceExt;
use kube::api::{EvictParams, PostParams};
use serde_json::{Value, json};
use sluice_tests::{Cluster, Review, Verdict, budget, check, eventually, pod, service};

use crate::termination::scene::{Scene, shared};

fn room_for(pods: u32) -> Value {
    json!({"observedGeneration": 1, "disruptionsAllowed": pods, "currentHealthy": 1 + pods, "desiredHealthy": 1, "expectedPods": 3})
}

#[tokio::test]
async fn a_spent_budget_is_retried_and_reported_once() {
    let scene = Scene::new("spent").await;
    scene.create(scene.pod("web").label("app", "web")).await;
    scene.create(budget("web").min_available(1).status(room_for(0))).await;
    scene.drain().await;
    scene.evictions("web", 429, 2).await;
    assert_eq!(scene.events("BudgetSpent").await.len(), 1);
    eventually("the metrics show it", async || {
        let metrics = shared().await.1.actuator.metrics().await;
        check!(metrics.sum("sluice_drain_blockers", &[("reason", "BudgetSpent")]) >= 1.0);
        check!(metrics.sum("sluice_evictions_total", &[("code", "429")]) >= 2.0);
        Ok(())
    })
    .await;
    scene.patch_status::<PodDisruptionBudget>("web", room_for(1)).await;
    scene.is_told_to_stop("web").await;
}

#[tokio::test]
async fn stale_and_overlapping_budgets_are_named_while_other_pods_go() {
    let scene = Scene::new("budgets").await;
    for name in ["stale", "twice", "free"] {
        scene.create(scene.pod(name).label("app", name)).await;
    }
    scene.create(budget("stale").min_available(1)).await;
    scene.create(budget("twice").status(room_for(1))).await;
    scene.create(budget("again").spec(json!({"selector": {"matchLabels": {"app": "twice"}}}))).await;
    scene.drain().await;
    scene.is_told_to_stop("free").await;
    scene.evictions("stale", 429, 1).await;
    scene.evictions("twice", 500, 1).await;
    scene.events("BudgetStale").await;
    let message = scene.events("SeveralBudgets").await.remove(0);
    assert!(message.contains("/again, ") && message.contains("/twice. "), "{message}");
}

#[tokio::test]
async fn a_pod_in_a_namespace_that_is_being_deleted_is_waited_for() {
    let scene = Scene::new("doomed").await;
    scene.create(scene.pod("web")).await;
    scene.cluster.delete::<Namespace>(scene.name()).await;
    dry_run_is_refused(&scene, "web").await;
    scene.drain().await;
    scene.evictions("web", 403, 1).await;
    scene.events("NamespaceTerminating").await;
    scene.delete_now::<Pod>("web").await;
    scene.reaches("Drained=True/Drained").await;
}

#[tokio::test]
async fn a_webhooks_refusal_is_shown_and_the_endpoint_serves_until_it_relents() {
    let scene = Scene::new("webhook").await;
    scene.create(service("vm").sluice_selector("app=vm").annotation("sluice.dev/withdraw-delay", "0s")).await;
    scene.create(scene.pod("vm-0").label("app", "vm")).await;
    scene.create(pod("vm-1").label("app", "vm").on("elsewhere").ready_at("198.18.255.2")).await;
    let refusal = Arc::new(AtomicU16::new(429));
    let code = refusal.clone();
    let judge = move |_: &Review| Some(code.load(Ordering::SeqCst)).filter(|code| *code != 0);
    let _webhook = scene.cluster.other_webhook(&scene, "pods/eviction", judge).await;
    dry_run_is_refused(&scene, "vm-0").await;
    scene.drain().await;

    let dry_runs: Vec<_> =
        scene.evictions("vm-0", 429, 3).await.iter().map(|call| call.is_dry_run()).collect();
    assert_eq!(dry_runs[..3], [false, true, true], "only a withdrawn pod gets the real call");
    assert!(scene.events("WebhookRefused").await[0].contains("it says no, with 429"));
    assert_eq!(scene.get::<Pod>("vm-0").await.metadata.annotations, None, "the withdrawal is undone");
    refusal.store(500, Ordering::SeqCst);
    scene.evictions("vm-0", 500, 2).await;
    refusal.store(0, Ordering::SeqCst);
    scene.is_told_to_stop("vm-0").await;
}

#[tokio::test]
async fn a_pod_that_goes_or_is_recreated_elsewhere_during_its_eviction_is_let_be() {
    let cluster = Cluster::start().await;
    let proxy = cluster.proxy();
    let planner = sluice_tests::planner().start().await;
    let _actuator = cluster.actuator().planner(&planner).kubeconfig(proxy.kubeconfig()).start().await;
    let scene = Scene::on(&cluster, "recreated").await;
    scene.create(scene.pod("db-0")).await;
    scene.create(scene.pod("gone")).await;
    let [mut recreated, mut gone] = ["db-0", "gone"]
        .map(|name| proxy.hold(move |request| request.writes("pods/eviction") && request.name == name));
    scene.drain().await;

    let (recreated, gone) = (recreated.next().await, gone.next().await);
    scene.delete_now::<Pod>("gone").await;
    scene.delete_now::<Pod>("db-0").await;
    let new = scene.create(scene.pod("db-0").on("elsewhere")).await;
    assert_eq!((recreated.forward().await, gone.forward().await), (409, 404));
    scene.reaches("Drained=True/Drained").await;
    assert_eq!(scene.get::<Pod>("db-0").await, new);
}

#[tokio::test]
async fn a_pod_whose_eviction_got_no_answer_stays_out_of_service() {
    let cluster = Cluster::start().await;
    let proxy = cluster.proxy();
    let planner = sluice_tests::planner().start().await;
    let _actuator = cluster.actuator().planner(&planner).kubeconfig(proxy.kubeconfig()).start().await;
    let scene = Scene::on(&cluster, "unanswered").await;
    scene
        .create(service("web").sluice_selector("app=web").annotation("sluice.dev/withdraw-delay", "0s"))
        .await;
    scene.create(scene.pod("web-0").label("app", "web")).await;
    scene.create(pod("web-1").label("app", "web").on("elsewhere").ready_at("198.18.255.2")).await;
    let mut evictions = proxy.hold(|request| request.writes("pods/eviction"));
    scene.drain().await;

    evictions.next().await.decide(Verdict::LoseRequest).await;
    let probe = evictions.next().await;
    assert_eq!(probe.request.body["deleteOptions"]["dryRun"], json!(["All"]));
    assert!(scene.get::<Pod>("web-0").await.annotations().contains_key("sluice.dev/withdrawn"));
    drop((probe, evictions));
    scene.is_told_to_stop("web-0").await;
}

/// Admission works from caches, so a new rule takes a moment to apply.
async fn dry_run_is_refused(scene: &Scene<'_>, pod: &str) {
    let dry_run = EvictParams {
        post_options: PostParams { dry_run: true, ..Default::default() },
        ..Default::default()
    };
    eventually("evictions are refused", async || {
        let answer = scene.api::<Pod>().evict(pod, &dry_run).await;
        check!(
            matches!(&answer, Err(kube::Error::Api(status)) if [403, 429].contains(&status.code)),
            "{answer:?}"
        );
        Ok(())
    })
    .await;
}
