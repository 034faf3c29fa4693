//! Replacing first and withdrawing, with the real Deployment, ReplicaSet and disruption controllers.

use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{Pod, ResourceQuota};
use k8s_openapi::api::discovery::v1::EndpointSlice;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::ResourceExt;
use serde_json::{Value, json};
use sluice_tests::{
    Cluster, FakeKubelet, Process, Shared, Sluice, budget, check, deployment, eventually, node, object, pod,
    service,
};

use crate::termination::scene::Scene;

const WITHDRAWN: &str = "sluice.dev/withdrawn";

/// One replica under `minAvailable: 1`, which `kubectl drain` never gets past. New pods start unready.
struct Web {
    scene: Scene<'static>,
    old: Pod,
    _kubelet: FakeKubelet,
}

impl Web {
    async fn start(prefix: &str, withdraw_delay: &str) -> Self {
        static SHARED: Shared<(Cluster, Sluice, Process)> = Shared::const_new();
        let start = || async {
            let cluster = Cluster::start().await;
            let controllers = "deployment-controller,replicaset-controller,disruption-controller";
            let controllers = cluster.controller_manager(controllers, &[]);
            cluster.create(node("spare")).await;
            let sluice = cluster.sluice(&["--services=all"]).await;
            (cluster, sluice, controllers)
        };
        let scene = Scene::on(&SHARED.get_or_init(start).await.0, prefix).await;
        let kubelet = scene.kubelet();
        kubelet.schedule_on(&[&scene.node, "spare"]);
        scene
            .create(
                service("web").selects("app", "web").annotation("sluice.dev/withdraw-delay", withdraw_delay),
            )
            .await;
        scene.create(deployment(pod("web"), 1)).await;
        scene.create(budget("web").min_available(1)).await;
        budget_counts(&scene, 1).await;
        kubelet.start_pods_ready(false);
        Self { old: scene.list::<Pod>("").await.remove(0), scene, _kubelet: kubelet }
    }

    /// Starts the drain, and returns the replacement's name once it runs.
    async fn release(&self) -> String {
        self.scene.drain().await;
        eventually("a replacement runs", async || {
            let runs = |pod: &&Pod| pod.uid() != self.old.uid() && json!(pod)["status"]["phase"] == "Running";
            let pods = self.scene.list::<Pod>("").await;
            pods.iter().find(runs).map(Pod::name_any).ok_or_else(|| anyhow::anyhow!("none yet"))
        })
        .await
    }

    async fn slices_show_old_pod(&self, ready: bool) {
        eventually(&format!("the slices show the old pod with ready: {ready}"), async || {
            let slices = json!(self.scene.list::<EndpointSlice>("").await);
            let old = endpoint(&slices[0], &self.old);
            check!(
                old["conditions"] == json!({"ready": ready, "serving": true, "terminating": !ready}),
                "{old}"
            );
            Ok(())
        })
        .await;
    }

    async fn old_pod_goes(&self) {
        eventually("the old pod is gone", async || {
            let pod = self.scene.find::<Pod>(&self.old.name_any()).await;
            check!(pod.is_none(), "it has {:?}", pod.map(|pod| pod.metadata.annotations));
            Ok(())
        })
        .await;
    }

    async fn old_pod_is_back_in_its_replica_set(&self) {
        eventually("the release is undone", async || {
            let pods = self.scene.list::<Pod>("").await;
            check!(pods.len() == 1 && pods[0].uid() == self.old.uid(), "there are {} pods", pods.len());
            check!(
                pods[0].labels() == self.old.labels()
                    && pods[0].owner_references() == self.old.owner_references()
            );
            Ok(())
        })
        .await;
        budget_counts(&self.scene, 1).await;
    }
}

fn endpoint(slice: &Value, pod: &Pod) -> Value {
    let mut endpoints = slice["endpoints"].as_array().into_iter().flatten();
    endpoints.find(|endpoint| endpoint["targetRef"]["name"] == pod.name_any()).cloned().unwrap_or_default()
}

async fn budget_counts(scene: &Scene<'_>, pods: i32) {
    eventually(&format!("the budget counts {pods} healthy pod(s) and no other"), async || {
        let status = json!(scene.get::<PodDisruptionBudget>("web").await.status);
        check!(status["currentHealthy"] == pods && status["expectedPods"] == pods, "{status}");
        check!(status["disruptionsAllowed"] == pods - 1, "{status}");
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn the_only_replica_is_replaced_then_withdrawn_and_only_then_evicted() {
    let web = Web::start("replace", "1s").await;
    let (scene, replacement) = (&web.scene, web.release().await);
    scene.events("AwaitingReplacement").await;
    web.slices_show_old_pod(true).await;
    scene.set_ready(&replacement, true).await;
    scene.reaches("Drained=True/Drained").await;

    let writes = scene.writes();
    let shown = writes
        .iter()
        .find(|call| endpoint(&call.body, &web.old)["conditions"]["terminating"] == true)
        .unwrap();
    let evicted = writes.iter().find(|call| call.resource == "pods/eviction" && !call.is_dry_run()).unwrap();
    assert!(evicted.received.duration_since(shown.received).as_secs() >= 1);
    assert!(writes.iter().all(|call| call.resource != "deployments"));
}

#[tokio::test]
async fn a_withdrawn_pod_serves_again_when_its_replacement_is_lost_and_cancelling_gives_it_back() {
    let web = Web::start("put-back", "1h").await;
    let replacement = web.release().await;
    web.scene.set_ready(&replacement, true).await;
    web.slices_show_old_pod(false).await;
    web.scene.delete::<Pod>(&replacement).await;
    web.slices_show_old_pod(true).await;
    assert!(!web.scene.get::<Pod>(&web.old.name_any()).await.annotations().contains_key(WITHDRAWN));
    web.scene.cancel().await;
    web.old_pod_is_back_in_its_replica_set().await;
}

#[tokio::test]
async fn a_quota_undoes_the_release_and_leaves_the_budget_as_it_was() {
    let web = Web::start("quota", "0s").await;
    let one = json!({"pods": "1"});
    let quota =
        object::<ResourceQuota>("pods").spec(json!({"hard": one})).status(json!({"hard": one, "used": one}));
    web.scene.create(quota).await;
    let dry_run = kube::api::PostParams { dry_run: true, ..Default::default() };
    eventually("the quota applies", async || {
        check!(web.scene.api::<Pod>().create(&dry_run, &pod("extra").build()).await.is_err());
        Ok(())
    })
    .await;
    web.scene.drain().await;
    assert!(web.scene.events("ReplacementFailed").await[0].contains("quota"));
    web.scene.events("BudgetNeverAllows").await;
    web.old_pod_is_back_in_its_replica_set().await;
}

#[tokio::test]
async fn a_released_pod_goes_when_its_deployment_is_scaled_to_zero() {
    let web = Web::start("scaled", "0s").await;
    web.release().await;
    web.scene.patch::<Deployment>("web", json!({"spec": {"replicas": 0}})).await;
    web.old_pod_goes().await;
}

#[tokio::test]
async fn a_released_pod_goes_once_a_rollout_has_a_pod_ready() {
    let web = Web::start("rolled", "0s").await;
    web.release().await;
    let template = json!({"spec": {"template": {"metadata": {"labels": {"version": "2"}}}}});
    web.scene.patch::<Deployment>("web", template).await;
    let new = eventually("the new version runs", async || {
        let pods = web.scene.list::<Pod>("version=2").await;
        check!(json!(pods)[0]["status"]["phase"] == "Running");
        Ok(pods[0].name_any())
    })
    .await;
    web.slices_show_old_pod(true).await;
    web.scene.set_ready(&new, true).await;
    web.old_pod_goes().await;
}
