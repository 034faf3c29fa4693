//! Shadow mode beside the real kube-controller-manager.

use k8s_openapi::api::{core::v1::Service, discovery::v1::EndpointSlice};
use kube::ResourceExt;
use serde_json::json;
use sluice_tests::{check, eventually, node, service};

use crate::slices::{
    fixture::{cluster, upstream, web, web_pod},
    observe::{Observe, endpoints},
};

#[tokio::test]
async fn shadow_mode_names_lasting_differences_and_writes_nothing() {
    let cluster = cluster().await;
    let ns = cluster.namespace("shadow").await;
    ns.create(web_pod(1)).await;
    ns.create(web()).await;
    ns.create(service("agreed").selects("app", "web")).await;
    ns.create(service("waiting").selects("app", "late")).await;
    let _controller = upstream(&cluster, &[]);
    eventually("upstream has settled", async || {
        let slices = ns.list::<EndpointSlice>("").await;
        check!((slices.len(), slices.iter().flat_map(endpoints).count()) == (3, 2), "{slices:#?}");
        Ok(())
    })
    .await;
    let leftover = ns.slices().await[0].name_any();
    ns.patch::<Service>("web", json!({"spec": {"selector": null}})).await;

    let sluice = cluster.sluice(&["--services=shadow"]).await;
    let differing = async |expected: f64| {
        eventually(&format!("{expected} Services differ"), async || {
            let value = sluice.actuator.metrics().await.get("sluice_shadow_differing_services", &[]);
            check!(value == Some(expected), "{value:?} do");
            Ok(())
        })
        .await;
    };
    assert!(sluice.actuator.logged(&format!("delete slice {leftover}")).await.contains("/web"));
    ns.create(web_pod(2).on("late").label("app", "late")).await;
    assert!(sluice.actuator.logged("add endpoint 10.1.0.2 (web-2)").await.contains("/waiting"));
    differing(2.0).await;

    ns.delete::<EndpointSlice>(&leftover).await;
    differing(1.0).await;
    cluster.create(node("late")).await;
    // Upstream does not watch for the Node.
    ns.annotate::<Service>("waiting", "example.com/nudge", "1").await;
    differing(0.0).await;
    assert!(!sluice.actuator.log().contains("/agreed"));
    assert!(ns.calls().iter().all(|call| call.user != "sluice" || !call.is_write()));
}
