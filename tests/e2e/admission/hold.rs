//! The webhook on `pods/status`. The tests play the kubelet, which keeps setting Ready to True.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use kube::api::{Patch, PatchParams};
use serde_json::json;
use sluice_names::{ADMISSION, DISABLED, HELD_UNREADY};
const HOLD_SECONDS: i64 = 15;
use sluice_tests::{Cluster, Scope, check, eventually, pod};

use super::shared::shared;

/// What a write of `new` would leave in the Ready condition of a pod whose hold ends at `lapse`.
///
/// The label is set in the same dry run, so the leader never sees it and cannot clear it.
async fn ready_after(ns: &Scope, name: &str, lapse: String, new: &str) -> String {
    let conditions = json!([{"type": "PodScheduled", "status": "True"}, {"type": "Ready", "status": new}]);
    let patch = json!({"metadata": {"labels": {HELD_UNREADY: lapse}}, "status": {"conditions": conditions}});
    let params = PatchParams::default().dry_run();
    let pod =
        ns.api::<Pod>().patch_status(name, &params, &Patch::Merge(patch)).await.expect("patch the status");
    let conditions = pod.status.and_then(|status| status.conditions).unwrap_or_default();
    conditions.into_iter().find(|condition| condition.type_ == "Ready").expect("it has Ready").status
}

fn in_seconds(seconds: i64) -> String {
    (Timestamp::now().as_second() + seconds).to_string()
}

async fn until_ready_is(expected: &str, ns: &Scope) {
    eventually(&format!("the kubelet's write leaves Ready {expected}"), async || {
        check!(ready_after(ns, "web", in_seconds(HOLD_SECONDS), "True").await == expected);
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn a_pod_is_held_unready_only_until_its_label_lapses() {
    let ns = shared().await.0.namespace("hold").await;
    ns.create(pod("web").on("n1").unready_at("10.1.0.1")).await;
    until_ready_is("False", &ns).await;

    for lapse in [in_seconds(0), in_seconds(-60), in_seconds(3600), "soon".into(), String::new()] {
        assert_eq!(ready_after(&ns, "web", lapse.clone(), "True").await, "True", "with {lapse:?}");
    }
}

#[tokio::test]
async fn a_pod_that_is_ready_or_has_opted_out_is_not_held() {
    let ns = shared().await.0.namespace("hold").await;
    ns.create(pod("web").on("n1").unready_at("10.1.0.1")).await;
    ns.create(pod("ready").on("n1").ready_at("10.1.0.2")).await;
    ns.create(pod("opted-out").label(ADMISSION, DISABLED).on("n1").unready_at("10.1.0.3")).await;
    until_ready_is("False", &ns).await;

    for name in ["ready", "opted-out"] {
        assert_eq!(ready_after(&ns, name, in_seconds(HOLD_SECONDS), "True").await, "True", "{name}");
    }
}

#[tokio::test]
async fn nothing_is_held_without_a_planner_or_without_the_actuator() {
    let cluster = Cluster::start().await;
    let sluice = cluster.sluice_with_admission(&["--leader-elect=true"]).await;
    let ns = cluster.namespace("hold").await;
    ns.create(pod("web").on("n1").unready_at("10.1.0.1")).await;
    until_ready_is("False", &ns).await;

    sluice.planner.kill();
    until_ready_is("True", &ns).await;
    assert!(cluster.probe_webhooks().await.unwrap()[0].contains("no leader or no planner"));
    sluice.planner.restart().await;
    until_ready_is("False", &ns).await;

    sluice.actuator.kill();
    assert_eq!(ready_after(&ns, "web", in_seconds(HOLD_SECONDS), "True").await, "True");
}
