//! The preStop sleep that new pods get.

use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{self as core, Event, Pod};
use serde_json::{Value, json};
use sluice_names::{ADMISSION, DISABLED, ENABLED, MIN_READY_ENDPOINTS, STOP_DELAY, WITHDRAW_DELAY};
use sluice_tests::{
    Builder, Namespace, Scope, check, deployment, eventually, object, pod, service, stateful_set,
};

use super::{
    injector,
    new_pods::{Timing, admitted, timing, until_admitted_as, web},
    shared::shared,
};

/// A namespace with no label, whose Service `web` asks for this delay.
async fn with_delay(seconds: i64) -> Namespace {
    let ns = shared().await.0.namespace("stop-delay").await;
    ns.create(service("web").selects("app", "web").annotation(WITHDRAW_DELAY, &format!("{seconds}s"))).await;
    until_admitted_as((vec![Some(seconds)], 30 + seconds), &ns, web()).await;
    ns
}

fn bare() -> Builder<Pod> {
    pod("web").label("app", "web")
}

fn untouched() -> Timing {
    (vec![None], 30)
}

async fn first_pod(ns: &Scope, app: &str) -> Timing {
    let pod = eventually("the workload has a pod", async || {
        ns.list::<Pod>(&format!("app={app}")).await.pop().ok_or_else(|| anyhow::anyhow!("it has none"))
    });
    timing(&pod.await)
}

#[tokio::test]
async fn a_pod_sleeps_for_the_longest_delay_of_its_services_and_keeps_its_grace() {
    let ns = with_delay(5).await;
    ns.create(service("slow").selects("app", "web").annotation(WITHDRAW_DELAY, "20500ms")).await;
    until_admitted_as((vec![Some(21)], 21), &ns, web().grace(0)).await;
    assert_eq!(timing(&ns.create(web().grace(60)).await), (vec![Some(21)], 81));
}

#[tokio::test]
async fn no_annotation_makes_a_pod_sleep_for_more_than_five_minutes() {
    let ns = with_delay(5).await;
    ns.annotate::<core::Service>("web", WITHDRAW_DELAY, "24h").await;
    until_admitted_as((vec![Some(300)], 330), &ns, web()).await;
}

#[tokio::test]
async fn a_setting_that_cannot_be_read_gets_a_warning_on_its_service_though_no_pod_leaves() {
    let ns = shared().await.0.namespace("unreadable").await;
    let odd = service("web").selects("app", "web").annotation(WITHDRAW_DELAY, "20");
    ns.create(odd.annotation(MIN_READY_ENDPOINTS, "two")).await;
    eventually("the Service has both Warnings", async || {
        let events = json!(ns.list::<Event>("").await);
        for text in [r#""20" is not a duration"#, r#""two" is not a count"#] {
            let says = |it: &&Value| it["message"].as_str().is_some_and(|it| it.contains(text));
            let event = events.as_array().unwrap().iter().find(says).unwrap_or_default();
            check!(event["type"] == "Warning" && event["involvedObject"]["kind"] == "Service", "{events}");
        }
        Ok(())
    })
    .await;
    assert_eq!(admitted(&ns, web()).await, (vec![Some(5)], 35));
}

#[tokio::test]
async fn a_deployment_in_a_namespace_with_no_label_gets_the_delay_even_before_its_service() {
    let ns = with_delay(5).await;
    ns.create(deployment(pod("early").port("http", 8080), 1)).await;
    ns.create(deployment(pod("worker"), 1)).await;
    assert_eq!(first_pod(&ns, "early").await, (vec![Some(5)], 35));
    assert_eq!(first_pod(&ns, "worker").await, untouched());
}

#[tokio::test]
async fn no_pod_sleeps_where_that_would_lengthen_an_outage() {
    let ns = with_delay(20).await;
    ns.create(service("all").selects("tier", "front").annotation(WITHDRAW_DELAY, "20s")).await;
    let front = |name: &str| pod(name).label("tier", "front");
    until_admitted_as((vec![Some(20)], 50), &ns, web().label("app", "other").label("tier", "front")).await;

    ns.create(deployment(front("recreate"), 3).spec(json!({"strategy": {"type": "Recreate"}}))).await;
    ns.create(deployment(front("volume").claim("data"), 1)).await;
    ns.create(stateful_set(front("single"), 1)).await;
    ns.create(stateful_set(front("several"), 2)).await;
    for app in ["recreate", "volume", "single"] {
        assert_eq!(first_pod(&ns, app).await, untouched(), "{app}");
    }
    assert_eq!(first_pod(&ns, "several").await, (vec![Some(20)], 50));
}

#[tokio::test]
async fn a_pod_whose_only_service_gives_it_a_name_or_keeps_it_ready_does_not_sleep() {
    let ns = with_delay(5).await;
    let db = web().label("app", "db").port("sql", 5432);
    assert_eq!(admitted(&ns, db.clone()).await, (vec![Some(5)], 35));
    ns.create(service("db").selects("app", "db").headless()).await;
    let named = db.clone().spec(json!({"hostname": "db-0", "subdomain": "db"}));
    until_admitted_as(untouched(), &ns, named).await;
    assert_eq!(admitted(&ns, db.clone()).await, (vec![Some(5)], 35));
    ns.patch::<core::Service>("db", json!({"spec": {"publishNotReadyAddresses": true}})).await;
    until_admitted_as(untouched(), &ns, db).await;
}

#[tokio::test]
async fn a_pod_of_another_owner_sleeps_only_with_the_label_and_within_its_own_grace() {
    let ns = with_delay(20).await;
    let template = bare().spec(json!({"restartPolicy": "Never"})).with(json!({"metadata": {"name": null}}));
    ns.create(object::<Job>("web").spec(json!({"template": template.into_json()}))).await;
    assert_eq!(first_pod(&ns, "web").await, untouched());
    assert_eq!(admitted(&ns, bare()).await, untouched());

    let labelled = bare().label(STOP_DELAY, ENABLED);
    assert_eq!(admitted(&ns, labelled.clone().grace(60)).await, (vec![Some(20)], 60));
    assert_eq!(admitted(&ns, labelled.clone()).await, (vec![Some(15)], 30));
    assert_eq!(admitted(&ns, labelled.grace(1)).await, (vec![None], 1));
}

#[tokio::test]
async fn a_pod_that_declares_its_grace_can_be_applied_twice() {
    let (ns, (cluster, ..)) = (with_delay(5).await, shared().await);
    cluster.label::<core::Namespace>(ns.name(), STOP_DELAY, ENABLED).await;
    until_admitted_as((vec![Some(5)], 30), &ns, bare()).await;
    for (name, how) in [("client", "--server-side=false"), ("server", "--server-side")] {
        let manifest =
            bare().grace(40).with(json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}}));
        let apply = cluster
            .kubectl(&["apply", "-n", ns.name(), how, "-f", "-"])
            .stdin(manifest.into_json().to_string());
        apply.clone().stdout().await;
        apply.stdout().await;
        assert_eq!(timing(&ns.get(name).await), (vec![Some(5)], 40));
    }
}

#[tokio::test]
async fn an_injected_sidecar_sleeps_too_whichever_webhook_runs_first() {
    let sidecar = json!({"name": "proxy", "image": "localhost/proxy:1"});
    for name in ["injector-before-sluice", "z-injector-after-sluice"] {
        let ns = with_delay(5).await;
        injector::start(&shared().await.0, ns.name(), name, ("/spec/containers/0", sidecar.clone()))
            .await
            .unwrap();
        until_admitted_as((vec![Some(5), Some(5)], 35), &ns, web()).await;
    }
}

#[tokio::test]
async fn the_sleep_shrinks_when_a_later_webhook_lowers_the_grace() {
    for (grace, sleep) in [(25, Some(12)), (70, Some(40)), (1, None)] {
        let ns = with_delay(60).await;
        let lower = ("/spec/terminationGracePeriodSeconds", json!(grace));
        injector::start(&shared().await.0, ns.name(), &format!("z-grace-{grace}"), lower).await.unwrap();
        until_admitted_as((vec![sleep], grace), &ns, web()).await;
    }
}

#[tokio::test]
async fn hooks_of_the_users_own_and_pods_that_opt_out_are_left_alone() {
    let ns = with_delay(5).await;
    let hook = |name: &str| json!({"lifecycle": {name: {"exec": {"command": ["flush"]}}}});
    assert_eq!(admitted(&ns, web().container(hook("postStart"))).await, (vec![Some(5)], 35));
    assert_eq!(admitted(&ns, web().container(hook("preStop"))).await, untouched());
    for key in [ADMISSION, STOP_DELAY] {
        let ns = with_delay(5).await;
        assert_eq!(admitted(&ns, web().label(key, DISABLED)).await, untouched());
        shared().await.0.label::<core::Namespace>(ns.name(), key, DISABLED).await;
        until_admitted_as(untouched(), &ns, web()).await;
    }
}
