//! Services that end, return, or stop selecting.

use k8s_openapi::api::{
    core::v1::{Namespace, Service},
    discovery::v1::EndpointSlice,
};
use kube::ResourceExt;
use serde_json::json;
use sluice_tests::{check, eventually, service};

use crate::{
    fixture::{published, shared, web, web_pod},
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
    eventually("the API server refuses creates", async || {
        let options = kube::api::PostParams { dry_run: true, ..Default::default() };
        check!(ns.api().create(&options, &service("probe").build()).await.is_err());
        Ok(())
    })
    .await;
    let v6 = slices.iter().find(|slice| slice.address_type == "IPv6").unwrap();
    ns.delete::<EndpointSlice>(&v6.name_any()).await;
    let refused = || ns.slice_writes().iter().filter(|call| call.code == 403).count();
    eventually("a create is refused", async || {
        check!(refused() > 0);
        Ok(())
    })
    .await;
    ns.set_ready("web-1", false).await;
    ns.shows(&["10.1.0.1 unready"]).await;
    assert_eq!(refused(), 1);
}
