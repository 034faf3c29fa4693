//! The Go example, on controller-runtime, against the real planner and API server.

use std::path::PathBuf;

use k8s_openapi::api::{core::v1::ConfigMap, discovery::v1::EndpointSlice};
use serde_json::{Value, json};
use sluice_tests::{
    Cluster, Launch, Namespace, Process, Proxy, Shared, check, eventually, object, scratch_dir, service, tool,
};
use tokio::process::Command;

use crate::api::{build_step, cluster, in_checkout, planner};

pub(crate) struct Controller {
    process: Process,
    /// Between it and the API server.
    proxy: Proxy,
}

async fn running() -> &'static Controller {
    static CONTROLLER: Shared<Controller> = Shared::const_new();
    CONTROLLER.get_or_init(|| async { start(cluster().await).await }).await
}

pub(crate) async fn start(cluster: &Cluster) -> Controller {
    static PROGRAM: Shared<PathBuf> = Shared::const_new();
    let build = || async {
        let program = scratch_dir("example").join("example");
        let mut go = Command::new(tool("go"));
        go.current_dir(in_checkout("proto/go/example"))
            .args(["build", "-buildvcs=false", "-o"])
            .arg(&program);
        build_step(&mut go).await;
        program
    };
    let launch =
        Launch::new(PROGRAM.get_or_init(build).await).flag("planner", planner().await.address().to_string());
    let proxy = cluster.proxy();
    Controller { process: launch.env("KUBECONFIG", proxy.kubeconfig()).spawn(), proxy }
}

/// A namespace with the Service `db` and these machines behind it.
async fn machines(prefix: &str, machines: Value) -> Namespace {
    running().await;
    let ns = cluster().await.namespace(prefix).await;
    ns.create(service("db").dual_stack()).await;
    ns.create(object::<ConfigMap>("db").label("example.com/machines", "").with(json!({"data": machines})))
        .await;
    ns
}

async fn published(ns: &Namespace, expected: &[&str]) -> Vec<EndpointSlice> {
    eventually(&format!("the slices hold {expected:?}"), async || {
        let slices = ns.list::<EndpointSlice>("kubernetes.io/service-name=db").await;
        let endpoints = slices.iter().flat_map(|slice| &slice.endpoints);
        let mut addresses: Vec<_> = endpoints.flat_map(|endpoint| &endpoint.addresses).collect();
        addresses.sort();
        check!(addresses == expected, "found {addresses:?}\n{}", running().await.process.log());
        Ok(slices)
    })
    .await
}

#[tokio::test]
async fn slices_follow_the_machines() {
    let ns = machines("follow", json!({"a": "192.0.2.1", "b": "2001:db8::2", "odd": "127.0.0.1"})).await;
    let slices = published(&ns, &["192.0.2.1", "2001:db8::2"]).await;
    let slice = json!(slices.iter().find(|slice| slice.address_type == "IPv4"));
    assert_eq!(slice["metadata"]["ownerReferences"][0]["kind"], "ConfigMap");
    assert_eq!(slice["endpoints"][0]["targetRef"], json!({"kind": "VirtualMachine", "name": "a"}));
    assert_eq!(slice["ports"], json!([{"name": "http", "port": 8080, "protocol": "TCP"}]));

    ns.patch::<ConfigMap>("db", json!({"data": {"a": null, "c": "192.0.2.3"}})).await;
    published(&ns, &["192.0.2.3", "2001:db8::2"]).await;

    ns.delete::<ConfigMap>("db").await;
    eventually("the slices are deleted", async || {
        check!(ns.list::<EndpointSlice>("").await.is_empty());
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn a_conflict_is_requeued_and_the_other_write_survives() {
    let ns = machines("conflict", json!({"a": "192.0.2.1"})).await;
    published(&ns, &["192.0.2.1"]).await;
    let (controller, namespace) = (running().await, ns.name().to_owned());
    let mut hold = controller.proxy.hold(move |it| it.namespace == namespace && it.method == "PATCH");

    ns.patch::<ConfigMap>("db", json!({"data": {"b": "192.0.2.2"}})).await;
    let write = hold.next().await;
    let name = write.request.name.clone();
    ns.annotate::<EndpointSlice>(&name, "example.com/note", "mine").await;
    drop(hold);
    assert_eq!(write.forward().await, 409);

    controller.process.logged(&format!("planning again service={}/db", ns.name())).await;
    published(&ns, &["192.0.2.1", "192.0.2.2"]).await;
    assert_eq!(
        ns.get::<EndpointSlice>(&name).await.metadata.annotations.unwrap()["example.com/note"],
        "mine"
    );
}
