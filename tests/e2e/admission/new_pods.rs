//! What admission makes of a new pod.

use k8s_openapi::api::core::v1::Pod;
use kube::api::PostParams;
use serde_json::json;
use sluice_tests::{Builder, Scope, check, eventually, pod};

/// Each container's native sleep, and the pod's grace.
pub(super) type Timing = (Vec<Option<i64>>, i64);

pub(super) fn timing(pod: &Pod) -> Timing {
    let spec = pod.spec.clone().unwrap_or_default();
    let sleeps = spec.containers.into_iter().map(|it| Some(it.lifecycle?.pre_stop?.sleep?.seconds));
    (sleeps.collect(), spec.termination_grace_period_seconds.unwrap_or_default())
}

/// A pod with the label `app=web`, as a DaemonSet would create it.
pub(super) fn web() -> Builder<Pod> {
    let owner = json!({"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "web", "uid": "web", "controller": true});
    pod("web").label("app", "web").with(json!({"metadata": {"ownerReferences": [owner]}}))
}

pub(super) async fn admitted(ns: &Scope, pod: Builder<Pod>) -> Timing {
    let params = PostParams { dry_run: true, ..PostParams::default() };
    timing(&ns.api::<Pod>().create(&params, &pod.build()).await.expect("the pod is accepted"))
}

/// The API server and the actuator each hear of labels, Services and webhooks a moment after they are made.
pub(super) async fn until_admitted_as(expected: Timing, ns: &Scope, pod: Builder<Pod>) {
    eventually(&format!("the pod is admitted with {expected:?}"), async || {
        let timing = admitted(ns, pod.clone()).await;
        check!(timing == expected, "it has {timing:?}");
        Ok(())
    })
    .await;
}
