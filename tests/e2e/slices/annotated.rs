//! `sluice.dev/selector` and `sluice.dev/network`.

use k8s_openapi::api::core::v1::{Pod, Service};
use kube::ResourceExt;
use serde_json::json;
use sluice_names as names;
use sluice_tests::{check, eventually, service};

use crate::slices::{
    fixture::{published, shared, slice, web_pod},
    observe::{GapWatch, Observe},
};

#[tokio::test]
async fn a_set_based_selector_chooses_pods_until_it_is_removed() {
    let ns = shared().await.namespace("sets").await;
    for (number, track) in [(1, "stable"), (2, "canary"), (3, "debug")] {
        ns.create(web_pod(number).label("track", track)).await;
    }
    ns.create(service("web").sluice_selector("track in (stable, canary), !paused")).await;
    let slices = ns.shows(&["10.1.0.1 ready", "10.1.0.2 ready"]).await;
    assert_eq!(slices[0].labels()[names::MANAGED_BY], "sluice.dev");

    ns.label::<Pod>("web-1", "paused", "yes").await;
    ns.shows(&["10.1.0.2 ready"]).await;
    ns.annotate::<Service>("web", names::SELECTOR, None).await;
    ns.has_slices(0).await;
}

#[tokio::test]
async fn a_bad_annotation_gives_a_warning_and_leaves_the_slices() {
    let ns = shared().await.namespace("bad").await;
    ns.create(web_pod(1)).await;
    ns.create(service("web").sluice_selector("app=web")).await;
    let before = ns.shows(&["10.1.0.1 ready"]).await;

    ns.annotate::<Service>("web", names::SELECTOR, "app in web").await;
    assert_eq!(ns.event("InvalidSelector").await.type_.as_deref(), Some("Warning"));
    let annotations = json!({names::SELECTOR: "app=web", names::NETWORK: "infra/secret"});
    ns.patch::<Service>("web", json!({"metadata": {"annotations": annotations}})).await;
    assert!(ns.event("InvalidNetwork").await.message.unwrap().contains("infra/secret"));
    ns.create(web_pod(2)).await;
    ns.caught_up().await;
    assert_eq!(ns.slices().await, before);

    ns.annotate::<Service>("web", names::NETWORK, None).await;
    ns.shows(&["10.1.0.1 ready", "10.1.0.2 ready"]).await;
}

#[tokio::test]
async fn multus_addresses_are_published_only_within_the_allowed_range() {
    let ns = shared().await.namespace("multus").await;
    let status = |ip| {
        json!([{"name": "default", "ips": ["10.9.9.9"]}, {"name": "infra/lan", "ips": [ip]}]).to_string()
    };
    ns.create(service("web").sluice_selector("app=web").annotation(names::NETWORK, "infra/lan")).await;
    ns.create(web_pod(1).annotation(names::NETWORK_STATUS, &status("10.9.0.1"))).await;
    ns.create(web_pod(2).annotation(names::NETWORK_STATUS, &status("192.0.2.2"))).await;
    ns.create(web_pod(3)).await;
    assert!(ns.event("AddressNotAllowed").await.message.unwrap().contains("web-2"));
    ns.annotate::<Pod>("web-3", names::NETWORK_STATUS, &*status("10.9.0.3")).await;
    ns.shows(&["10.9.0.1 ready", "10.9.0.3 ready"]).await;
}

#[tokio::test]
async fn moving_between_the_field_and_the_annotation_leaves_no_gap() {
    let ns = published("moved").await;
    let watch = GapWatch::start(&ns).await;
    for (selector, annotation, managed_by) in [
        (json!(null), json!("app=web"), names::MANAGED_BY_SLUICE),
        (json!({"app": "web"}), json!(null), names::MANAGED_BY_UPSTREAM),
    ] {
        let patch = json!({"metadata": {"annotations": {names::SELECTOR: annotation}}, "spec": {"selector": selector}});
        ns.patch::<Service>("web", patch).await;
        eventually("one slice is left, under the other manager", async || {
            let slices = ns.slices().await;
            check!(slices.len() == 1 && slices[0].labels()[names::MANAGED_BY] == managed_by, "{slices:#?}");
            Ok(())
        })
        .await;
    }
    watch.assert_no_gap(&ns).await;
}

#[tokio::test]
async fn a_mirrored_slice_raises_a_warning() {
    let ns = shared().await.namespace("mirrored").await;
    ns.create(service("web").sluice_selector("app=web")).await;
    ns.create(slice("web-mirror", "web", names::MANAGED_BY_MIRRORING)).await;
    assert!(ns.event("MirroredSlices").await.message.unwrap().contains("web-mirror"));
}
