//! Slices that other people write.

use k8s_openapi::api::{core::v1::Pod, discovery::v1::EndpointSlice};
use kube::ResourceExt;
use serde_json::json;
use sluice_names::{self as names, MANAGED_BY_UPSTREAM};
use sluice_tests::{check, eventually, service};

use crate::slices::{
    fixture::{published, slice, vacant, web, web_pod},
    observe::{Observe, ports},
};

#[tokio::test]
async fn an_edited_slice_is_put_right() {
    let ns = published("edited").await;
    let before = ns.slices().await.remove(0);
    let edit = json!({
        "metadata": {"labels": {"stray": "label"}, "ownerReferences": null},
        "ports": [{"name": "other", "port": 1}],
        "endpoints": [{"addresses": ["192.0.2.1"]}],
    });
    ns.patch::<EndpointSlice>(&before.name_any(), edit).await;
    let [after] = &ns.shows(&["10.1.0.1 ready"]).await[..] else { panic!("expected one slice") };
    assert_eq!((after.labels(), after.owner_references()), (before.labels(), before.owner_references()));
    assert_eq!(ports(after), ports(&before));
}

#[tokio::test]
async fn a_slice_deleted_just_after_a_restart_comes_back() {
    let cluster = vacant().await;
    let ns = cluster.namespace("restarted").await;
    let sluice = cluster.sluice(&["--services=all"]).await;
    ns.create(web_pod(1)).await;
    ns.create(web()).await;
    let name = ns.shows(&["10.1.0.1 ready"]).await[0].name_any();

    sluice.actuator.restart().await;
    ns.delete::<EndpointSlice>(&name).await;
    ns.shows(&["10.1.0.1 ready"]).await;
}

#[tokio::test]
async fn a_slice_that_loses_its_service_label_is_left_and_replaced() {
    let ns = published("relabelled").await;
    let name = ns.slices().await[0].name_any();
    let stray = ns.label::<EndpointSlice>(&name, names::SERVICE_NAME, None).await;
    assert_ne!(ns.shows(&["10.1.0.1 ready"]).await[0].name_any(), name);
    assert_eq!(ns.get::<EndpointSlice>(&name).await, stray);
}

#[tokio::test]
async fn foreign_annotations_and_finalizers_survive_the_last_pod() {
    let ns = published("annotated-slice").await;
    let name = ns.slices().await[0].name_any();
    let metadata = json!({"annotations": {"example.com/note": "keep"}, "finalizers": ["example.com/hold"]});
    ns.patch::<EndpointSlice>(&name, json!({"metadata": metadata})).await;
    // The first write is planned from the watch's copy of the slice, and the second from the first's answer.
    ns.set_ready("web-1", false).await;
    ns.shows(&["10.1.0.1 unready"]).await;
    ns.delete_now::<Pod>("web-1").await;
    let slice = ns.shows(&[]).await.remove(0);
    assert_eq!(slice.annotations()["example.com/note"], "keep");
    assert_eq!(slice.finalizers(), ["example.com/hold"]);
}

#[tokio::test]
async fn a_deleted_slice_that_a_finalizer_holds_is_replaced_and_emptied() {
    let ns = published("held").await;
    let name = ns.slices().await[0].name_any();
    ns.patch::<EndpointSlice>(&name, json!({"metadata": {"finalizers": ["example.com/hold"]}})).await;
    ns.delete::<EndpointSlice>(&name).await;
    ns.has_slices(2).await;
    ns.shows(&["10.1.0.1 ready"]).await;

    ns.patch::<k8s_openapi::api::core::v1::Service>("web", json!({"spec": {"selector": null}})).await;
    assert_eq!(ns.shows(&[]).await[0].name_any(), name);
}

#[tokio::test]
async fn of_two_surplus_slices_one_is_reused_and_other_peoples_are_untouched() {
    let cluster = vacant().await;
    let ns = cluster.namespace("surplus").await;
    let web = ns.create(web()).await;
    ns.create(service("other")).await;
    for name in ["web-a", "web-b"] {
        ns.create(slice(name, "web", MANAGED_BY_UPSTREAM).owned_by(&web)).await;
    }
    let unlabelled = slice("web-c", "", MANAGED_BY_UPSTREAM)
        .with(json!({"metadata": {"labels": {names::SERVICE_NAME: null}}}));
    let foreign = [
        ns.create(unlabelled).await,
        ns.create(slice("web-d", "web", "somebody.else")).await,
        ns.create(slice("web-e", "other", "somebody.else")).await,
    ];

    let sluice = cluster.sluice(&["--services=all"]).await;
    let slices = ns.has_slices(2).await;
    assert_eq!(slices[0].name_any(), "web-a");
    ns.shows(&["192.0.2.1 unset"]).await;
    eventually("one update and one delete are recorded", async || {
        let writes: Vec<_> =
            ns.slice_writes().iter().map(|call| format!("{} {}", call.verb, call.name)).collect();
        check!(writes == ["update web-a", "delete web-b"], "{writes:?}");
        Ok(())
    })
    .await;
    for slice in foreign {
        assert_eq!(ns.get::<EndpointSlice>(&slice.name_any()).await, slice);
    }
    assert!(!sluice.actuator.log().contains("ERROR"), "{}", sluice.actuator.log());
}
