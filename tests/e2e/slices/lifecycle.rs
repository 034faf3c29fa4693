//! Services that end, return, or stop selecting.

use k8s_openapi::api::{
    core::v1::{Namespace, ResourceQuota, Service},
    discovery::v1::EndpointSlice,
};
use kube::{ResourceExt, api::PostParams};
use serde_json::json;
use sluice_tests::{Scope, check, eventually, object, service};

use crate::slices::{
    fixture::{published, shared, slice, web, web_pod},
    observe::{Observe, endpoints},
};

#[tokio::test]
async fn a_deleted_service_loses_its_slices_and_no_other_does() {
    let ns = published("deleted").await;
    ns.create(service("other").selects("app", "web")).await;
    ns.delete::<Service>("web").await;
    ns.has_slices(0).await;
    ns.create(web_pod(2)).await;
    eventually("the other Service follows its pods", async || {
        let slices = ns.list::<EndpointSlice>("").await;
        check!(slices.len() == 1 && endpoints(&slices[0]).count() == 2, "{slices:#?}");
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn a_recreated_service_gets_slices_of_its_own() {
    let ns = published("recreated").await;
    let old = ns.slices().await.remove(0);
    ns.delete::<Service>("web").await;
    let uid = ns.create(web()).await.uid();
    eventually("only the new Service owns a slice", async || {
        let slices = ns.shows(&["10.1.0.1 ready"]).await;
        check!(Some(&slices[0].owner_references()[0].uid) == uid.as_ref());
        check!(slices[0].name_any() != old.name_any());
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn removing_the_selector_deletes_the_slices() {
    let ns = published("unselected").await;
    ns.patch::<Service>("web", json!({"spec": {"selector": null}})).await;
    ns.has_slices(0).await;
}

#[tokio::test]
async fn becoming_an_external_name_deletes_the_slices() {
    let ns = published("external").await;
    ns.patch::<Service>("web", json!({"spec": {"type": "ExternalName", "externalName": "example.com"}}))
        .await;
    ns.has_slices(0).await;
}

#[tokio::test]
async fn a_terminating_service_is_kept_current_but_gets_no_new_slice() {
    let ns = published("terminating").await;
    ns.patch::<Service>("web", json!({"metadata": {"finalizers": ["example.com/hold"]}})).await;
    ns.delete::<Service>("web").await;
    ns.set_ready("web-1", false).await;
    let slices = ns.shows(&["10.1.0.1 unready"]).await;

    ns.caught_up().await;
    ns.delete::<EndpointSlice>(&slices[0].name_any()).await;
    ns.caught_up().await;
    assert!(ns.slices().await.is_empty());
}

#[tokio::test]
async fn in_a_terminating_namespace_a_refused_create_does_not_hold_up_updates() {
    let cluster = shared().await;
    let ns = cluster.namespace("closing").await;
    ns.create(web_pod(1).running(&["10.1.0.1", "fd00::1"], true)).await;
    ns.create(web().dual_stack()).await;
    let slices = ns.shows(&["10.1.0.1 ready", "fd00::1 ready"]).await;

    cluster.delete::<Namespace>(ns.name()).await;
    refuses(&ns, slice("probe", "other", "somebody.else").build()).await;
    let v6 = slices.iter().find(|slice| slice.address_type == "IPv6").unwrap();
    ns.delete::<EndpointSlice>(&v6.name_any()).await;
    eventually("a create is refused", async || {
        check!(ns.slice_writes().iter().any(|call| call.code == 403));
        Ok(())
    })
    .await;
    ns.set_ready("web-1", false).await;
    ns.shows(&["10.1.0.1 unready"]).await;
}

#[tokio::test]
async fn a_quota_on_slices_holds_up_only_the_new_slice() {
    let ns = shared().await.namespace("quota").await;
    ns.create(web_pod(1).port("serve", 8001)).await;
    ns.create(web().target_port("serve")).await;
    ns.shows(&["10.1.0.1 ready"]).await;
    let one = json!({"count/endpointslices.discovery.k8s.io": "1"});
    ns.create(
        object::<ResourceQuota>("slices")
            .spec(json!({"hard": one}))
            .status(json!({"hard": one, "used": one})),
    )
    .await;
    refuses(&ns, slice("probe", "other", "somebody.else").build()).await;

    ns.create(web_pod(2).port("serve", 8002)).await;
    assert!(ns.event("FailedToUpdateEndpointSlices").await.message.unwrap().contains("quota"));
    ns.set_ready("web-1", false).await;
    ns.shows(&["10.1.0.1 unready"]).await;
    ns.delete::<ResourceQuota>("slices").await;
    ns.shows(&["10.1.0.1 unready", "10.1.0.2 ready"]).await;
}

/// Admission reads from a cache of its own, so a new rule takes a moment to hold.
async fn refuses(ns: &Scope, slice: EndpointSlice) {
    eventually("the API server refuses new slices", async || {
        check!(
            ns.api().create(&PostParams { dry_run: true, ..PostParams::default() }, &slice).await.is_err()
        );
        Ok(())
    })
    .await;
}
