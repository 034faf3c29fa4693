//! What the actuator assumes of the API server and of other controllers.

use std::{
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use k8s_openapi::api::{core::v1::Service, discovery::v1::EndpointSlice};
use kube::{
    ResourceExt,
    api::{Patch, PatchParams},
};
use serde_json::json;
use sluice_tests::{
    Cluster, Namespace, Verdict, check, deployment, eventually,
    field::{Field, ready_endpoints},
    planner, pod, service,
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

#[tokio::test]
async fn no_review_is_answered_until_the_namespaces_are_listed_however_long_that_takes() {
    let (cluster, planner) = (Cluster::start().await, planner().start().await);
    let (proxy, first) = (cluster.proxy(), std::sync::OnceLock::new());
    let (refusing_for, mut refused_for) = tokio::sync::watch::channel(Duration::ZERO);
    proxy.intercept(move |request| {
        if request.resource != "namespaces" {
            return Verdict::Forward;
        }
        refusing_for.send_replace(first.get_or_init(Instant::now).elapsed());
        Verdict::refuse(500, "not now")
    });
    let actuator = cluster.actuator().kubeconfig(proxy.kubeconfig()).planner(&planner).admission().spawn();
    actuator.logged("registered the webhooks").await;
    refused_for.wait_for(|time| time.as_secs() >= 4).await.unwrap();
    assert_eq!(actuator.admin("/readyz").await.unwrap().0, 503);

    proxy.forward_all();
    actuator.ready().await;
}

#[tokio::test]
async fn an_uninstall_that_may_not_delete_the_lease_fails_and_says_so() {
    let cluster = Cluster::start().await;
    let proxy = cluster.proxy();
    proxy.intercept(|request| match request.writes("leases") {
        true => Verdict::refuse(403, "leases are forbidden"),
        false => Verdict::Forward,
    });
    let uninstall = cluster.actuator().kubeconfig(proxy.kubeconfig()).arg("--uninstall").spawn();
    assert!(!uninstall.exit().await.success());
    assert!(uninstall.log().contains("leases are forbidden"), "{}", uninstall.log());
}

#[tokio::test]
async fn a_ready_pod_whose_node_left_before_the_start_keeps_no_floor() {
    let cluster = Cluster::start().await;
    let (_controllers, field) = (cluster.workload_controllers(), Field::on(&cluster, "left-before").await);
    field.create(field.pod("ghost").label("app", "web").on("gone").ready_at("198.18.255.3")).await;
    field.run(deployment(field.pod("web"), 1), 2).await;
    let _sluice = cluster.sluice(&["--withdraw-delay=1s"]).await;
    field.drain().await;
    field.drained().await;
    assert!(
        field.writes().iter().any(|call| call.body.to_string().contains("templateHash")),
        "no replacement came first"
    );
}
