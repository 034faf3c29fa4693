//! Act three: a drain that `kubectl drain` could never finish, explaining itself as it goes.

use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::ResourceExt;
use sluice_tests::{budget, check, deployment, eventually, pod, service};

use crate::slices::show_once;
use crate::{screen, stage::Stage};

const DO_NOT_DISRUPT: &str = "sluice.dev/do-not-disrupt";

pub(crate) async fn explain_itself(Stage { cluster, ns, kubelet }: &Stage) {
    screen::title("3. Sluice's own drain, which explains itself");
    screen::say("n1 runs the only replica of `shop`, whose budget allows no eviction,");
    println!("and the pod `report`, which asks not to be disrupted.");
    kubelet.schedule_on(&["n1", "n2"]);
    ns.create(service("shop").selects("app", "shop")).await;
    ns.create(deployment(pod("shop"), 1)).await;
    ns.create(budget("shop").min_available(1)).await;
    ns.create(pod("report").annotation(DO_NOT_DISRUPT, "true").on("n1").ready_at("192.0.2.20")).await;
    show_once(ns, "shop", &["ready"]).await;
    eventually("the budget has counted its pod", async || {
        let status = ns.get::<PodDisruptionBudget>("shop").await.status.unwrap_or_default();
        check!(status.current_healthy == 1);
        Ok(())
    })
    .await;
    let old = ns.list::<Pod>("app=shop").await[0].name_any();

    kubelet.start_pods_ready(false);
    screen::kubectl(cluster, "sluice drain n1 --force --no-wait").await;
    screen::say("Sluice starts a replacement first. The old pod keeps serving.");
    show_once(ns, "shop", &["not ready", "ready"]).await;
    screen::kubectl(cluster, "sluice explain n1").await;

    screen::say(
        "The replacement becomes ready. The old pod is withdrawn from the slice, and only then evicted.",
    );
    kubelet.start_pods_ready(true).finish_deletions(false);
    for pod in ns.list::<Pod>("app=shop").await.iter().filter(|pod| pod.name_any() != old) {
        ns.set_ready(&pod.name_any(), true).await;
    }
    show_once(ns, "shop", &["ready", "serving, but gets no new connections"]).await;
    kubelet.finish_deletions(true);
    show_once(ns, "shop", &["ready"]).await;

    screen::say("`report` finishes its work and drops its annotation.");
    ns.annotate::<Pod>("report", DO_NOT_DISRUPT, None).await;
    screen::kubectl(cluster, "sluice drain n1 --force --timeout 2m").await;
    screen::say("After the maintenance, the node goes back into service.");
    screen::kubectl(cluster, "sluice cancel n1").await;
}
