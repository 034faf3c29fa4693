//! Act one: a Service's slices follow its pods.

use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::api::discovery::v1::{Endpoint, EndpointSlice};
use sluice_tests::{Scope, check, eventually, pod, service};

use crate::{screen, stage::Stage};

pub(crate) async fn follow_pods(Stage { cluster, ns, .. }: &Stage) {
    screen::title("1. Slices follow pods");
    screen::say("The Service `web` gets two pods.");
    ns.create(service("web").selects("app", "web")).await;
    ns.create(pod("web-0").label("app", "web").on("n2").ready_at("192.0.2.10")).await;
    ns.create(pod("web-1").label("app", "web").on("n3").ready_at("192.0.2.11")).await;
    show_once(ns, "web", &["ready", "ready"]).await;

    screen::say("web-1 fails its readiness probe.");
    ns.set_ready("web-1", false).await;
    show_once(ns, "web", &["not ready", "ready"]).await;
    screen::kubectl(cluster, "sluice explain service/web").await;

    screen::say("web-1 is deleted.");
    ns.delete::<Pod>("web-1").await;
    show_once(ns, "web", &["ready"]).await;
}

/// Waits until the Service's endpoints are in these states, given in alphabetical order, and shows them.
pub(crate) async fn show_once(ns: &Scope, service: &str, states: &[&str]) {
    let table = eventually(&format!("the endpoints of {service} are {states:?}"), async || {
        let slices = ns.list::<EndpointSlice>(&format!("kubernetes.io/service-name={service}")).await;
        let endpoints: Vec<_> = slices.into_iter().flat_map(|slice| slice.endpoints).collect();
        let mut found: Vec<_> = endpoints.iter().map(state).collect();
        found.sort_unstable();
        check!(found == states, "they are {found:?}");
        Ok(endpoints.iter().map(row).collect::<String>())
    })
    .await;
    screen::show(&format!("\n{:<12} {:<22} {:<5} {:<7} STATE\n{table}", "ENDPOINT", "POD", "NODE", "ZONE"))
        .await;
}

fn row(endpoint: &Endpoint) -> String {
    let pod = endpoint.target_ref.as_ref().and_then(|target| target.name.as_deref());
    let [pod, node, zone] =
        [pod, endpoint.node_name.as_deref(), endpoint.zone.as_deref()].map(Option::unwrap_or_default);
    format!("{:<12} {pod:<22} {node:<5} {zone:<7} {}\n", endpoint.addresses.join(","), state(endpoint))
}

fn state(endpoint: &Endpoint) -> &'static str {
    let conditions = endpoint.conditions.clone().unwrap_or_default();
    match (conditions.ready, conditions.serving) {
        (Some(false), Some(true)) => "serving, but gets no new connections",
        (Some(false), _) => "not ready",
        _ => "ready",
    }
}
