//! The webhook on `pods/status`. The tests play the kubelet, which keeps setting Ready to True.

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::Pod;
use kube::api::{Patch, PatchParams};
use serde_json::json;
use sluice_names::{ADMISSION, DISABLED, DRAIN_STATE, HELD_CONDITIONS, HELD_UNREADY};
use sluice_tests::field::condition;
use sluice_tests::{Cluster, Scope, check, eventually, pod};

use super::shared::shared;

/// What a write of `new` would leave in the Ready condition of a pod whose hold ends at `end`.
///
/// The marks are set in the same dry run, so the leader never sees them and cannot clear them.
async fn ready_after(ns: &Scope, name: &str, end: String, new: &str) -> String {
    let conditions = json!([{"type": "PodScheduled", "status": "True"}, {"type": "Ready", "status": new}]);
    let state = json!({"holdUntil": end}).to_string();
    let metadata = json!({"labels": {HELD_UNREADY: "true"}, "annotations": {DRAIN_STATE: state}});
    let patch = json!({"metadata": metadata, "status": {"conditions": conditions}});
    let params = PatchParams::default().dry_run();
    let pod =
        ns.api::<Pod>().patch_status(name, &params, &Patch::Merge(patch)).await.expect("patch the status");
    let conditions = pod.status.and_then(|status| status.conditions).unwrap_or_default();
    conditions.into_iter().find(|condition| condition.type_ == "Ready").expect("it has Ready").status
}

fn in_seconds(seconds: i64) -> String {
    (Timestamp::now() + SignedDuration::from_secs(seconds)).to_string()
}

async fn until_ready_is(expected: &str, ns: &Scope) {
    eventually(&format!("the kubelet's write leaves Ready {expected}"), async || {
        check!(ready_after(ns, "web", in_seconds(60), "True").await == expected);
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn a_pod_is_held_unready_only_until_its_hold_ends() {
    let ns = shared().await.0.namespace("hold").await;
    ns.create(pod("web").on("n1").unready_at("10.1.0.1")).await;
    until_ready_is("False", &ns).await;

    // Sluice writes no end that is a week away.
    for end in [in_seconds(0), in_seconds(-60), in_seconds(7 * 24 * 3600), "soon".into(), String::new()] {
        assert_eq!(ready_after(&ns, "web", end.clone(), "True").await, "True", "with {end:?}");
    }
}

#[tokio::test]
async fn containers_ready_is_held_too() {
    let ns = shared().await.0.namespace("hold").await;
    let conditions =
        |status| json!({"conditions": HELD_CONDITIONS.map(|it| json!({"type": it, "status": status}))});
    ns.create(pod("web").on("n1").unready_at("10.1.0.1").status(conditions("False"))).await;
    until_ready_is("False", &ns).await;

    let state = json!({"holdUntil": in_seconds(60)}).to_string();
    let metadata = json!({"labels": {HELD_UNREADY: "true"}, "annotations": {DRAIN_STATE: state}});
    let patch = Patch::Merge(json!({"metadata": metadata, "status": conditions("True")}));
    let pod = ns.api::<Pod>().patch_status("web", &PatchParams::default().dry_run(), &patch).await.unwrap();
    assert_eq!(HELD_CONDITIONS.map(|it| condition(&json!(pod), it)["status"].clone()), ["False", "False"]);
}

#[tokio::test]
async fn a_pod_that_is_ready_or_has_opted_out_is_not_held() {
    let ns = shared().await.0.namespace("hold").await;
    ns.create(pod("web").on("n1").unready_at("10.1.0.1")).await;
    ns.create(pod("ready").on("n1").ready_at("10.1.0.2")).await;
    ns.create(pod("opted-out").label(ADMISSION, DISABLED).on("n1").unready_at("10.1.0.3")).await;
    until_ready_is("False", &ns).await;

    for name in ["ready", "opted-out"] {
        assert_eq!(ready_after(&ns, name, in_seconds(60), "True").await, "True", "{name}");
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
    assert_eq!(ready_after(&ns, "web", in_seconds(60), "True").await, "True");
}
