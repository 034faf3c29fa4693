//! The preStop sleep that new pods get in a namespace that opts in.

use k8s_openapi::api::core::v1::{self as core, Pod};
use kube::api::PostParams;
use serde_json::json;
use sluice_names::{ADMISSION, DISABLED, ENABLED, STOP_DELAY, WITHDRAW_DELAY};
use sluice_tests::{Builder, Namespace, Scope, check, deployment, eventually, pod, service};

use super::{injector, shared::shared};

/// Each container's native sleep, and the pod's grace.
type Timing = (Vec<Option<i64>>, i64);

fn timing(pod: &Pod) -> Timing {
    let spec = pod.spec.clone().unwrap_or_default();
    let sleeps = spec.containers.into_iter().map(|it| Some(it.lifecycle?.pre_stop?.sleep?.seconds));
    (sleeps.collect(), spec.termination_grace_period_seconds.unwrap_or_default())
}

async fn admitted(ns: &Scope, pod: Builder<Pod>) -> Timing {
    let params = PostParams { dry_run: true, ..PostParams::default() };
    timing(&ns.api::<Pod>().create(&params, &pod.build()).await.expect("the pod is accepted"))
}

/// The API server and the actuator each hear of labels, Services and webhooks a moment after they are made.
async fn until_admitted_as(expected: Timing, ns: &Scope, pod: Builder<Pod>) {
    eventually(&format!("the pod is admitted with {expected:?}"), async || {
        let timing = admitted(ns, pod.clone()).await;
        check!(timing == expected, "it has {timing:?}");
        Ok(())
    })
    .await;
}

fn web() -> Builder<Pod> {
    pod("web").label("app", "web")
}

/// A namespace that has opted in, with the Service `web`.
async fn opted_in() -> Namespace {
    let (cluster, _) = shared().await;
    let ns = cluster.namespace("stop-delay").await;
    cluster.label::<core::Namespace>(ns.name(), STOP_DELAY, ENABLED).await;
    ns.create(service("web").selects("app", "web")).await;
    until_admitted_as((vec![Some(5)], 35), &ns, web()).await;
    ns
}

#[tokio::test]
async fn a_pod_sleeps_for_the_longest_delay_of_its_services_and_keeps_its_grace() {
    let ns = opted_in().await;
    ns.create(service("slow").selects("app", "web").annotation(WITHDRAW_DELAY, "20500ms")).await;
    until_admitted_as((vec![Some(21)], 21), &ns, web().grace(0)).await;
    assert_eq!(timing(&ns.create(web().grace(60)).await), (vec![Some(21)], 81));
}

#[tokio::test]
async fn a_deployment_that_is_applied_before_its_service_gets_the_delay() {
    let ns = opted_in().await;
    let _controllers =
        shared().await.0.controller_manager("deployment-controller,replicaset-controller", &[]);
    ns.create(deployment(pod("early").port("http", 8080), 1)).await;
    ns.create(deployment(pod("worker"), 1)).await;
    for (name, expected) in [("early", (vec![Some(5)], 35)), ("worker", (vec![None], 30))] {
        let pod = eventually("the Deployment has a pod", async || {
            ns.list::<Pod>(&format!("app={name}")).await.pop().ok_or_else(|| anyhow::anyhow!("it has none"))
        });
        assert_eq!(timing(&pod.await), expected, "{name}");
    }
}

#[tokio::test]
async fn an_injected_sidecar_sleeps_too_whichever_webhook_runs_first() {
    for name in ["injector-before-sluice", "z-injector-after-sluice"] {
        let ns = opted_in().await;
        injector::start(&shared().await.0, ns.name(), name).await.unwrap();
        until_admitted_as((vec![Some(5), Some(5)], 35), &ns, web()).await;
    }
}

#[tokio::test]
async fn hooks_of_the_users_own_and_pods_that_did_not_ask_are_left_alone() {
    let ns = opted_in().await;
    let hook = |name: &str| json!({"lifecycle": {name: {"exec": {"command": ["flush"]}}}});
    assert_eq!(admitted(&ns, web().container(hook("postStart"))).await, (vec![Some(5)], 35));

    let untouched = (vec![None], 30);
    assert_eq!(admitted(&ns, web().container(hook("preStop"))).await, untouched);
    assert_eq!(admitted(&ns, web().label(ADMISSION, DISABLED)).await, untouched);
    assert_eq!(admitted(&ns, pod("unselected").port("http", 8080)).await, untouched);
    let (cluster, _) = shared().await;
    for (key, value) in [(ADMISSION, Some(DISABLED)), (STOP_DELAY, None)] {
        let ns = opted_in().await;
        cluster.label::<core::Namespace>(ns.name(), key, value).await;
        until_admitted_as(untouched.clone(), &ns, web()).await;
    }
}
