//! What goes into a slice.

use futures::{StreamExt, stream};
use k8s_openapi::api::core::v1::{Node, Pod, Service};
use kube::ResourceExt;
use serde_json::json;
use sluice_names as names;
use sluice_tests::{check, eventually, node, pod, service};

use crate::slices::{
    fixture::{published, shared, web, web_pod},
    observe::{GapWatch, Observe, endpoints, ports},
};

#[tokio::test]
async fn a_service_without_a_selector_causes_no_write() {
    let ns = shared().await.namespace("selectorless").await;
    ns.create(web_pod(1)).await;
    ns.create(service("web")).await;
    ns.caught_up().await;
    assert!(ns.slices().await.is_empty());
    assert!(ns.slice_writes().is_empty());
}

#[tokio::test]
async fn a_service_without_pods_gets_an_owned_placeholder() {
    let ns = shared().await.namespace("placeholder").await;
    let service = ns.create(web()).await;
    let [slice] = &ns.shows(&[]).await[..] else { panic!("expected one slice") };
    assert!(slice.name_any().starts_with("web-"));
    assert!(ports(slice).is_empty());
    assert_eq!(slice.labels()[names::MANAGED_BY], names::MANAGED_BY_UPSTREAM);
    let [owner] = slice.owner_references() else { panic!("expected one owner") };
    assert_eq!((Some(&owner.uid), owner.controller), (service.uid().as_ref(), Some(true)));
}

#[tokio::test]
async fn only_matching_pods_of_the_same_namespace_are_selected() {
    let elsewhere = shared().await.namespace("elsewhere").await;
    elsewhere.create(web_pod(2)).await;
    let ns = published("selected").await;
    ns.create(web_pod(3).label("app", "api")).await;
    ns.create(pod("no-address").label("app", "web").on("n1")).await;
    ns.create(web_pod(4)).await;
    ns.shows(&["10.1.0.1 ready", "10.1.0.4 ready"]).await;

    ns.label::<Pod>("web-3", "app", "web").await;
    ns.label::<Pod>("web-1", "app", None).await;
    ns.shows(&["10.1.0.3 ready", "10.1.0.4 ready"]).await;
}

#[tokio::test]
async fn every_protocol_and_both_families_are_published() {
    let ns = shared().await.namespace("protocols").await;
    ns.create(web_pod(1).running(&["10.1.0.1", "fd00::1"], true)).await;
    ns.create(web().dual_stack().ports(json!([
        {"name": "a", "port": 80, "appProtocol": "kubernetes.io/h2c"},
        {"name": "b", "port": 53, "protocol": "UDP", "targetPort": 5353},
        {"name": "c", "port": 99, "protocol": "SCTP"},
    ])))
    .await;
    for slice in ns.shows(&["10.1.0.1 ready", "fd00::1 ready"]).await {
        assert_eq!(ports(&slice), ["a:80/TCP kubernetes.io/h2c", "b:5353/UDP", "c:99/SCTP"]);
    }

    ns.patch::<Service>("web", json!({"spec": {"ipFamilyPolicy": "SingleStack"}})).await;
    assert_eq!(ns.shows(&["10.1.0.1 ready"]).await.len(), 1);
}

#[tokio::test]
async fn a_pod_that_reports_only_pod_ip_is_published() {
    let ns = shared().await.namespace("pod-ip").await;
    ns.create(web()).await;
    ns.create(web_pod(1).status(json!({"podIPs": null}))).await;
    ns.shows(&["10.1.0.1 ready"]).await;
}

#[tokio::test]
async fn conditions_follow_a_pod_to_its_end_at_one_write_each() {
    let ns = published("conditions").await;
    ns.create(web_pod(2)).await;
    ns.shows(&["10.1.0.1 ready", "10.1.0.2 ready"]).await;
    ns.delete::<Pod>("web-1").await;
    ns.shows(&["10.1.0.1 terminating-serving", "10.1.0.2 ready"]).await;
    ns.set_ready("web-1", false).await;
    ns.shows(&["10.1.0.1 terminating", "10.1.0.2 ready"]).await;
    ns.delete_now::<Pod>("web-1").await;
    ns.shows(&["10.1.0.2 ready"]).await;
    ns.caught_up().await;
    // The first pod may have reached Sluice after the Service did.
    assert!((5..=6).contains(&ns.slice_writes().len()), "{:#?}", ns.slice_writes());
}

#[tokio::test]
async fn a_withdrawn_pod_is_shown_as_terminating_until_it_is_put_back() {
    let ns = published("withdrawn").await;
    // A drain has to ask for the pod, since Sluice at once takes back a withdrawal that nobody wants.
    let (cluster, leaving) = (shared().await, ns.name());
    cluster.create(node(leaving)).await;
    ns.annotate::<Service>("web", names::WITHDRAW_DELAY, "1h").await;
    ns.create(web_pod(2).on(leaving)).await;
    ns.shows(&["10.1.0.1 ready", "10.1.0.2 ready"]).await;
    cluster.annotate::<Node>(leaving, names::DRAIN, "true").await;
    ns.shows(&["10.1.0.1 ready", "10.1.0.2 terminating-serving"]).await;
    cluster.annotate::<Node>(leaving, names::DRAIN, None).await;
    ns.shows(&["10.1.0.1 ready", "10.1.0.2 ready"]).await;
}

#[tokio::test]
async fn publish_not_ready_addresses_keeps_every_pod_ready() {
    let ns = published("not-ready").await;
    ns.create(web_pod(2).unready_at("10.1.0.2")).await;
    ns.delete::<Pod>("web-1").await;
    ns.patch::<Service>("web", json!({"spec": {"publishNotReadyAddresses": true}})).await;
    ns.shows(&["10.1.0.1 ready-terminating", "10.1.0.2 ready-not-serving"]).await;
}

#[tokio::test]
async fn a_pod_that_fails_while_still_ready_is_removed() {
    let ns = published("failed").await;
    ns.patch_status::<Pod>("web-1", json!({"phase": "Failed"})).await;
    ns.shows(&[]).await;
}

#[tokio::test]
async fn a_loopback_or_link_local_pod_is_left_out_with_an_event() {
    let ns = published("special").await;
    ns.create(web_pod(2).ready_at("127.0.0.2")).await;
    let event = ns.event("InvalidAddress").await;
    assert_eq!(event.type_.as_deref(), Some("Warning"));
    assert!(event.message.unwrap().contains("web-2"));
    ns.create(web_pod(3).ready_at("169.254.0.3")).await;
    ns.create(web_pod(4)).await;
    ns.shows(&["10.1.0.1 ready", "10.1.0.4 ready"]).await;
}

#[tokio::test]
async fn named_ports_group_pods_and_a_missing_one_gets_an_event() {
    let ns = shared().await.namespace("named").await;
    ns.create(web_pod(1).port("serve", 8001)).await;
    ns.create(web_pod(2).port("serve", 8002)).await;
    ns.create(web_pod(3)).await;
    ns.create(web().target_port("serve")).await;
    let slices = ns.shows(&["10.1.0.1 ready", "10.1.0.2 ready", "10.1.0.3 ready"]).await;
    let mut sets: Vec<_> = slices.iter().map(|slice| ports(slice).join(",")).collect();
    sets.sort();
    assert_eq!(sets, ["", "http:8001/TCP", "http:8002/TCP"]);
    let message = ns.event("PortNotFound").await.message.unwrap();
    assert!(message.contains("web-3") && message.contains("serve"), "{message}");
}

#[tokio::test]
async fn a_headless_service_gives_hostnames_and_mirrors_its_labels() {
    let ns = shared().await.namespace("headless").await;
    ns.create(web_pod(1).spec(json!({"hostname": "one", "subdomain": "web"}))).await;
    ns.create(web_pod(2).spec(json!({"hostname": "two", "subdomain": "other"}))).await;
    ns.create(web().headless().label("team", "shop")).await;
    let slices = ns.shows(&["10.1.0.1 ready host=one", "10.1.0.2 ready"]).await;
    assert_eq!((&*slices[0].labels()[names::HEADLESS], &*slices[0].labels()["team"]), ("", "shop"));

    ns.label::<Service>("web", "team", None).await;
    eventually("the label has gone", async || {
        check!(!ns.slices().await[0].labels().contains_key("team"));
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn touching_a_headless_service_without_ports_writes_nothing() {
    let ns = shared().await.namespace("portless").await;
    ns.create(web_pod(1)).await;
    ns.create(web().headless().ports(json!([]))).await;
    let before = ns.shows(&["10.1.0.1 ready"]).await;
    ns.annotate::<Service>("web", "sluice.dev/withdraw-delay", "9s").await;
    ns.caught_up().await;
    assert_eq!(ns.slices().await, before);
}

#[tokio::test]
async fn the_trigger_time_is_the_creation_and_then_the_pod_change() {
    let ns = shared().await.namespace("trigger").await;
    let created = ns.create(web()).await.creation_timestamp().unwrap();
    assert_eq!(ns.shows(&[]).await[0].annotations()[names::TRIGGER_TIME], created.0.to_string());

    let condition = json!({"type": "Ready", "status": "True", "lastTransitionTime": "2040-01-02T03:04:05Z"});
    ns.create(web_pod(1).status(json!({"conditions": [condition]}))).await;
    assert_eq!(
        ns.shows(&["10.1.0.1 ready"]).await[0].annotations()[names::TRIGGER_TIME],
        "2040-01-02T03:04:05Z"
    );
}

#[tokio::test]
async fn a_new_target_port_leaves_none_of_250_pods_unpublished() {
    let ns = shared().await.namespace("retarget").await;
    stream::iter(1..=250).for_each_concurrent(8, async |number| drop(ns.create(web_pod(number)).await)).await;
    ns.create(web()).await;
    let all_serve = async |port: &str| {
        let serving = ns.slices().await.into_iter().filter(|slice| ports(slice) == [port]);
        let sizes: Vec<_> = serving.map(|slice| endpoints(&slice).count()).collect();
        check!(sizes.iter().sum::<usize>() == 250 && sizes.len() == 3, "the slices hold {sizes:?}");
        Ok(())
    };
    eventually("all are published", async || all_serve("http:8080/TCP").await).await;

    let watch = GapWatch::start(&ns).await;
    ns.patch::<Service>(
        "web",
        json!({"spec": {"ports": [{"name": "http", "port": 80, "targetPort": 9090}]}}),
    )
    .await;
    eventually("all have the new port", async || all_serve("http:9090/TCP").await).await;
    watch.assert_no_gap(&ns).await;
}
