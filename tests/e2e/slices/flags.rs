//! Modes and flags.

use k8s_openapi::api::{core::v1::Service, discovery::v1::EndpointSlice};
use kube::ResourceExt;
use serde_json::json;
use sluice_names as names;
use sluice_tests::{check, eventually, node, service};

use crate::slices::{
    fixture::{cluster, slice, upstream, vacant, web, web_pod},
    observe::{GapWatch, Observe, endpoints},
};

#[tokio::test]
async fn by_default_only_annotated_services_are_published() {
    let cluster = vacant().await;
    let ns = cluster.namespace("default-mode").await;
    let _sluice = cluster.sluice(&[]).await;
    ns.create(web_pod(1)).await;
    ns.create(web()).await;
    ns.create(slice("web-upstream", "web", names::MANAGED_BY_UPSTREAM)).await;
    ns.caught_up().await;
    assert!(ns.slice_writes().is_empty());

    let annotate =
        json!({"metadata": {"annotations": {names::SELECTOR: "app=web"}}, "spec": {"selector": null}});
    ns.patch::<Service>("web", annotate).await;
    ns.shows(&["10.1.0.1 ready", "192.0.2.1 unset"]).await;
    assert!(ns.event("LeftoverSlices").await.message.unwrap().contains("web-upstream"));
}

#[tokio::test]
async fn a_service_that_is_handed_back_is_kept_current_until_upstream_serves_it() {
    let cluster = cluster().await;
    let ns = cluster.namespace("handed-back").await;
    let sluice = cluster.sluice(&[]).await;
    ns.create(web_pod(1)).await;
    ns.create(service("web").sluice_selector("app in (web)")).await;
    ns.create(slice("web-leftover", "web", names::MANAGED_BY_UPSTREAM)).await;
    ns.shows(&["10.1.0.1 ready", "192.0.2.1 unset"]).await;

    let selects =
        json!({"metadata": {"annotations": {names::SELECTOR: null}}, "spec": {"selector": {"app": "web"}}});
    ns.patch::<Service>("web", selects).await;
    ns.caught_up().await;
    ns.create(web_pod(2)).await;
    ns.shows(&["10.1.0.1 ready", "10.1.0.2 ready", "192.0.2.1 unset"]).await;
    drop(sluice);
    let _sluice = cluster.sluice(&[]).await;
    ns.delete::<EndpointSlice>("web-leftover").await;
    ns.create(web_pod(3)).await;
    let all = ["10.1.0.1 ready", "10.1.0.2 ready", "10.1.0.3 ready"];
    ns.shows(&all).await;

    let (watch, _upstream) = (GapWatch::start(&ns).await, upstream(&cluster, &[]));
    eventually("only upstream's slices are left", async || {
        let slices = ns.slices().await;
        check!(slices.iter().all(|it| it.labels()[names::MANAGED_BY] == names::MANAGED_BY_UPSTREAM));
        Ok(())
    })
    .await;
    ns.shows(&all).await;
    watch.assert_no_gap(&ns).await;
}

#[tokio::test]
async fn a_restart_in_another_mode_deletes_nothing() {
    let cluster = vacant().await;
    let ns = cluster.namespace("modes").await;
    ns.create(web_pod(1)).await;
    ns.create(web()).await;
    ns.create(service("web-set").sluice_selector("app=web")).await;
    let first = cluster.sluice(&["--services=all", "--managed-by=sluice.dev"]).await;
    let before = eventually("both Services are published", async || {
        let slices = ns.list::<EndpointSlice>("").await;
        check!(slices.iter().flat_map(endpoints).count() == 2, "{slices:#?}");
        Ok(slices)
    })
    .await;
    drop(first);

    let idle = cluster.sluice(&["--services=none"]).await;
    ns.create(service("web-new").sluice_selector("app=web")).await;
    idle.actuator.terminate().await;
    assert_eq!(ns.list::<EndpointSlice>("").await, before);

    let _annotated = cluster.sluice(&["--services=annotated"]).await;
    ns.caught_up().await;
    for slice in before {
        assert_eq!(ns.get::<EndpointSlice>(&slice.name_any()).await, slice);
    }
}

#[tokio::test]
async fn another_managed_by_publishes_beside_upstreams_slices() {
    let cluster = vacant().await;
    let ns = cluster.namespace("beside").await;
    ns.create(web_pod(1)).await;
    let owner = ns.create(web()).await;
    let theirs = ns.create(slice("web-upstream", "web", names::MANAGED_BY_UPSTREAM).owned_by(&owner)).await;
    let _sluice = cluster.sluice(&["--services=all", "--managed-by=trial.example.com"]).await;
    ns.shows(&["10.1.0.1 ready", "192.0.2.1 unset"]).await;
    assert_eq!(ns.list::<EndpointSlice>(&format!("{}=trial.example.com", names::MANAGED_BY)).await.len(), 1);
    assert_eq!(ns.get::<EndpointSlice>("web-upstream").await, theirs);
}

#[tokio::test]
async fn missing_node_skip_waits_for_the_node() {
    let cluster = vacant().await;
    let ns = cluster.namespace("skip").await;
    ns.create(web_pod(1)).await;
    ns.create(web_pod(2).on("awaited")).await;
    ns.create(web()).await;
    let _sluice = cluster.sluice(&["--services=all", "--missing-node=skip"]).await;
    ns.shows(&["10.1.0.1 ready"]).await;
    // A control-plane Node stays out of the other tests' zone arithmetic.
    cluster.create(node("awaited").label("node-role.kubernetes.io/control-plane", "")).await;
    ns.shows(&["10.1.0.1 ready", "10.1.0.2 ready"]).await;
}

#[tokio::test]
async fn a_lower_limit_splits_slices_without_a_gap() {
    let cluster = vacant().await;
    let ns = cluster.namespace("limit").await;
    for number in 1..=3 {
        ns.create(web_pod(number)).await;
    }
    ns.create(web()).await;
    let all = ["10.1.0.1 ready", "10.1.0.2 ready", "10.1.0.3 ready"];
    let first = cluster.sluice(&["--services=all"]).await;
    ns.shows(&all).await;
    drop(first);

    let watch = GapWatch::start(&ns).await;
    let _second = cluster.sluice(&["--services=all", "--max-endpoints-per-slice=1"]).await;
    ns.has_slices(3).await;
    ns.shows(&all).await;
    watch.assert_no_gap(&ns).await;
}

#[tokio::test]
async fn without_a_planner_slices_wait_unless_the_fallback_is_on() {
    let cluster = vacant().await;
    let ns = cluster.namespace("fallback").await;
    let sluice = cluster.sluice(&["--services=all"]).await;
    ns.create(web_pod(1)).await;
    ns.create(web()).await;
    ns.shows(&["10.1.0.1 ready"]).await;

    sluice.planner.kill();
    ns.set_ready("web-1", false).await;
    eventually("a sync has failed", async || {
        check!(
            sluice.actuator.metrics().await.sum("endpoint_slice_controller_syncs", &[("result", "error")])
                > 0.0
        );
        Ok(())
    })
    .await;
    ns.shows(&["10.1.0.1 ready"]).await;
    sluice.actuator.kill();

    let fallback =
        cluster.actuator().planner(&sluice.planner).args(["--services=all", "--planner-fallback=true"]);
    let _actuator = fallback.start().await;
    ns.shows(&["10.1.0.1 unready"]).await;
}
