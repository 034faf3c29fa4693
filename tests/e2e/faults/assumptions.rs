//! What the actuator assumes of the API server and of other controllers.

use std::sync::{Arc, Mutex};

use k8s_openapi::api::{core::v1::Service, discovery::v1::EndpointSlice};
use kube::{
    ResourceExt,
    api::{Patch, PatchParams},
};
use serde_json::json;
use sluice_tests::{
    Cluster, Namespace, Verdict, check, eventually, field::ready_endpoints, planner, pod, service,
};

async fn has_endpoints(ns: &Namespace, count: usize) {
    eventually(&format!("web has {count} ready endpoint(s)"), async || {
        let slices = ns.list::<EndpointSlice>("kubernetes.io/service-name=web").await;
        check!(
            !slices.is_empty() && slices.iter().map(ready_endpoints).sum::<usize>() == count,
            "{slices:?}"
        );
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn a_list_that_is_throttled_half_way_goes_on_from_its_token() {
    let (cluster, planner) = (Cluster::start().await, planner().start().await);
    let ns = cluster.namespace("paged").await;
    let create = async |number| drop(ns.create(service(&format!("idle-{number}")).headless()).await);
    futures::StreamExt::for_each_concurrent(futures::stream::iter(0..501), 16, create).await;
    let (proxy, pages) = (cluster.proxy(), Arc::new(Mutex::new(Vec::new())));
    let seen = pages.clone();
    proxy.intercept(move |request| {
        let mut seen = seen.lock().expect("pages");
        if request.resource != "services" || !request.query.contains("limit=500") {
            return Verdict::Forward;
        }
        seen.push(request.query.contains("continue="));
        if seen.len() == 2 { Verdict::refuse(429, "busy") } else { Verdict::Forward }
    });
    let _actuator = cluster.actuator().kubeconfig(proxy.kubeconfig()).planner(&planner).start().await;
    assert_eq!(*pages.lock().expect("pages"), [false, true, true]);
}

#[tokio::test]
async fn a_restore_of_etcd_is_noticed_although_no_watch_is_refused() {
    let (cluster, planner) = (Cluster::start().await, planner().start().await);
    let ns = cluster.namespace("restored").await;
    ns.create(service("web").selects("app", "web")).await;
    ns.create(pod("web-0").label("app", "web").on("n1").unready_at("10.1.0.1")).await;
    let backup = cluster.back_up().await;
    let actuator = cluster.actuator().planner(&planner).flag("services", "all").start().await;
    for number in 0..100 {
        ns.annotate::<Service>("web", "example.com/change", number.to_string().as_str()).await;
    }
    ns.set_ready("web-0", true).await;
    has_endpoints(&ns, 1).await;

    // Frozen, it cannot tell by a refused connection that the API server was away.
    actuator.signal(rustix::process::Signal::STOP);
    cluster.restore(&backup).await;
    actuator.signal(rustix::process::Signal::CONT);
    has_endpoints(&ns, 0).await;
    ns.set_ready("web-0", true).await;
    has_endpoints(&ns, 1).await;

    // Upstream's controller, as k3s and others build it into a program of another name.
    let slice = ns.list::<EndpointSlice>("kubernetes.io/service-name=web").await.remove(0);
    let manager = PatchParams { field_manager: Some("tiny-kubernetes".into()), ..Default::default() };
    ns.api::<EndpointSlice>()
        .patch(&slice.name_any(), &manager, &Patch::Merge(json!({"endpoints": []})))
        .await
        .expect("patch");
    actuator.logged("kube-controller-manager still writes").await;
}
