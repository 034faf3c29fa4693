//! Whatever holds a pod, `explain` shows its own words and whether waiting can help.

use k8s_openapi::api::{
    batch::v1::Job,
    core::v1::{Node, Pod, Service},
};
use kube::ResourceExt;
use serde_json::{Value, json};
use sluice_tests::{Builder, budget, check, deployment, eventually, field::Field, object, service};

use super::{field, newcomer, pod_is};

fn job(field: &Field) -> Builder<Job> {
    let spec = field.pod("web").spec(json!({"restartPolicy": "Never"})).into_json()["spec"].take();
    object("web").spec(json!({"template": {"metadata": {"labels": {"app": "web"}}, "spec": spec}}))
}

#[track_caller]
fn assert_needs_a_person(blocker: &Value, reason: &str) {
    assert!(blocker["reason"] == reason && blocker["waitingHelps"].is_null(), "{blocker}");
}

#[tokio::test]
async fn a_replacement_that_cannot_be_scheduled_is_explained_in_the_schedulers_words() {
    let field = field("affinity").await;
    let term = json!({"topologyKey": "field", "labelSelector": {"matchLabels": {"app": "web"}}});
    let affinity = json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}});
    field.run(deployment(field.pod("web").spec(json!({"affinity": affinity})), 1), 1).await;
    field.drain().await;
    assert_needs_a_person(
        &field.blocker("didn't match pod anti-affinity rules").await,
        "AwaitingReplacement",
    );
}

#[tokio::test]
async fn a_replacement_that_cannot_pull_its_image_is_named() {
    let field = field("image").await;
    let pods = field.run(deployment(field.pod("web"), 1), 1).await;
    field.kubelet.start_pods_ready(false);
    field.drain().await;
    let status = json!({"name": "app", "image": "x", "imageID": "", "ready": false, "restartCount": 0,
        "state": {"waiting": {"reason": "ImagePullBackOff"}}});
    field
        .patch_status::<Pod>(
            &newcomer(&field, &pods).await.name_any(),
            json!({"containerStatuses": [status]}),
        )
        .await;
    assert_needs_a_person(&field.blocker("ImagePullBackOff").await, "AwaitingReplacement");
}

#[tokio::test]
async fn a_budget_that_cannot_sync_is_quoted() {
    let field = field("sync").await;
    field.run(job(&field), 1).await;
    field.protect(budget("web").max_unavailable(1)).await;
    field.drain().await;
    assert_needs_a_person(&field.blocker("whose status cannot be worked out").await, "BudgetSyncFailed");
}

#[tokio::test]
async fn an_unreachable_node_is_named_with_the_taint_as_the_remedy() {
    let field = field("unreachable").await;
    field.create(field.pod("slow").grace(3600).on(&field.old).ready_at("198.18.255.4")).await;
    field.kubelet.stop(&field.old);
    field
        .cluster
        .patch_status::<Node>(&field.old, json!({"conditions": [{"type": "Ready", "status": "Unknown"}]}))
        .await;
    field.drain().await;
    let blocker = field.blocker("is unreachable").await;
    assert_needs_a_person(&blocker, "NodeUnreachable");
    assert!(blocker["remedy"].to_string().contains("node.kubernetes.io/out-of-service"));
    assert_eq!(field.get::<Pod>("slow").await.metadata.deletion_grace_period_seconds, Some(3600));
}

#[tokio::test]
async fn odd_values_are_acted_on_or_named() {
    let field = field("odd").await;
    field.annotate::<Service>("web", "sluice.dev/withdraw-delay", "87600h").await;
    field.run(deployment(field.pod("web"), 1), 1).await;
    field.cluster.annotate::<Node>(&field.old, "sluice.dev/drain", "yes").await;
    assert!(field.warning("InvalidAnnotation").await.contains("\"yes\""));

    let future = r#"{"started": "2099-01-01T00:00:00Z", "fenced": "2099-01-01T00:00:00Z"}"#;
    let annotations = json!({"sluice.dev/drain": "true ", "sluice.dev/drain-state": future});
    let patch = json!({"metadata": {"annotations": annotations}, "spec": {"unschedulable": true}});
    field.cluster.patch::<Node>(&field.old, patch).await;
    field.drained().await;
    assert!(field.warnings().await.iter().any(|(_, message)| message.contains("87600h")));
}

#[tokio::test]
async fn a_pod_that_turned_ready_in_the_year_9999_is_published() {
    let field = field("year").await;
    field.create(service("own").sluice_selector("app=own")).await;
    field.create(field.pod("own").label("app", "own").on(&field.old).unready_at("198.18.255.5")).await;
    let ready = async || {
        let list = ["get", "endpointslices", "-n", field.name(), "-l", "kubernetes.io/service-name=own"];
        field.cluster.kubectl(&list).arg("--output=jsonpath={..conditions.ready}").stdout().await
    };
    eventually("it is published as unready", async || {
        check!(ready().await == "false");
        Ok(())
    })
    .await;
    let condition = json!({"type": "Ready", "status": "True", "lastTransitionTime": "9999-12-31T23:59:59Z"});
    let patch = json!({"status": {"conditions": [condition]}}).to_string();
    field
        .cluster
        .kubectl(&["patch", "pod/own", "-n", field.name(), "--subresource=status", "-p", &patch])
        .stdout()
        .await;
    eventually("it is published as ready", async || {
        check!(ready().await == "true");
        Ok(())
    })
    .await;
    field.cluster.kubectl(&["delete", "pod/own", "-n", field.name(), "--force"]).stdout().await;
}

#[tokio::test]
async fn a_pod_that_is_not_safe_to_evict_is_named_and_a_flag_makes_it_hold() {
    let field = field("unsafe").await;
    let template = field.pod("web").annotation("cluster-autoscaler.kubernetes.io/safe-to-evict", "false");
    field.run(deployment(template, 1), 1).await;
    let dry_run = field.plugin("drain").arg("--dry-run");
    assert!(dry_run.clone().stdout().await.contains("is evicted all the same"));
    assert!(dry_run.arg("--honor-safe-to-evict").stdout().await.contains("1 would block"));
    assert!(field.plugin("drain").stdout().await.contains("safe-to-evict"));
}

#[tokio::test]
async fn a_jobs_pod_that_ends_normally_gets_no_warning() {
    let field = field("job").await;
    field.delete::<Service>("web").await;
    let pods = field.run(job(&field), 1).await;
    field.kubelet.finish_deletions(false);
    field.drain().await;
    pod_is(&field, &pods[0], "terminating", |pod| {
        pod.is_some_and(|it| it.metadata.deletion_timestamp.is_some())
    })
    .await;
    field.kubelet.finish_deletions(true);
    field.drained().await;
    assert_eq!(field.warnings().await, []);
}

#[tokio::test]
async fn a_dry_run_of_one_node_leaves_out_the_pods_of_another_that_drains() {
    let field = field("other").await;
    field.create(field.pod("mine").on(&field.old).ready_at("198.18.255.6")).await;
    field.create(field.pod("theirs").annotation("sluice.dev/do-not-disrupt", "true").on(&field.new)).await;
    field.cluster.annotate::<Node>(&field.new, "sluice.dev/drain", "true").await;
    for command in [field.plugin("drain").args(["--dry-run", "--force"]), field.plugin("explain")] {
        let text = command.stdout().await;
        assert!(text.contains("1 pod must leave") && !text.contains("theirs"), "{text}");
    }
}
