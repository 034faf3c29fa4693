//! What the stop delay's webhook adds to a pod's creation, with Sluice healthy, frozen, dead and behind a firewall.

use std::net::{SocketAddr, TcpStream};
use std::time::{Duration, Instant};

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube::api::PostParams;
use rustix::process::Signal;
use serde_json::json;
use sluice_names::STOP_DELAY;
use sluice_tests::{
    Builder, Cluster, ClusterOptions, Scope, check, eventually, free_address, planner, pod, service,
};
use tokio::net::{TcpListener, TcpSocket};

use crate::usage::{millis, quiet};

const CREATIONS: usize = 200;
/// Where each waits for the webhook's timeout.
const SLOW_CREATIONS: usize = 20;

pub(crate) async fn run() {
    let cluster = Cluster::start_with(ClusterOptions { benchmark: true, ..Default::default() }).await;
    let ns = cluster.namespace("creations").await;
    ns.create(service("web").selects("app", "web")).await;
    println!("| Sluice | Pod of | p50 (ms) | p99 (ms) | Got the sleep |\n| --- | --- | ---: | ---: | ---: |");
    quiet(&[cluster.api_server().id()]).await;
    measure(&ns, "Not installed", "DaemonSet", CREATIONS).await;

    let (planner, address) = (planner().start().await, free_address());
    let launch = cluster.actuator().planner(&planner).flag("webhook-listen", address.to_string());
    let actuator = launch.flag("webhook-url", format!("https://{address}")).start().await;
    eventually("new pods get the sleep", async || {
        check!(create(&ns, "DaemonSet").await.1);
        Ok(())
    })
    .await;
    quiet(&[cluster.api_server().id(), actuator.id()]).await;
    measure(&ns, "Healthy", "DaemonSet", CREATIONS).await;

    actuator.signal(Signal::STOP);
    measure(&ns, "Frozen", "DaemonSet", SLOW_CREATIONS).await;
    measure(&ns, "Frozen", "Job", CREATIONS).await;

    actuator.kill();
    measure(&ns, "Dead", "DaemonSet", CREATIONS).await;

    let _firewall = drop_packets_to(address);
    measure(&ns, "Firewalled", "DaemonSet", SLOW_CREATIONS).await;
}

/// Linux drops each SYN to a port whose queue of connections is full, as a firewall would.
fn drop_packets_to(address: SocketAddr) -> (TcpListener, Vec<TcpStream>) {
    let socket = TcpSocket::new_v4().expect("a socket");
    socket.set_reuseaddr(true).and_then(|()| socket.bind(address)).expect("bind the webhook's port");
    let listener = socket.listen(1).expect("listen");
    let connect = || TcpStream::connect_timeout(&address, Duration::from_millis(500)).ok();
    (listener, std::iter::from_fn(connect).collect())
}

async fn measure(ns: &Scope, state: &str, owner: &str, count: usize) {
    let (mut times, mut with_sleep) = (Vec::new(), 0);
    for _ in 0..count {
        let (time, sleeps) = create(ns, owner).await;
        times.push(time);
        with_sleep += usize::from(sleeps);
    }
    times.sort();
    let [p50, p99] = [50, 99].map(|share| millis(times[(count * share).div_ceil(100) - 1]));
    println!("| {state} | a {owner} | {p50:.1} | {p99:.1} | {with_sleep} of {count} |");
}

/// How long the API server takes to store the pod, and whether it has the sleep.
async fn create(ns: &Scope, owner: &str) -> (Duration, bool) {
    let (api, pod, start) = (ns.api::<Pod>(), owned_by(owner).build(), Instant::now());
    let created = api.create(&PostParams::default(), &pod).await.expect("the pod is created");
    (start.elapsed(), created.annotations().contains_key(STOP_DELAY))
}

fn owned_by(kind: &str) -> Builder<Pod> {
    let api_version = if kind == "Job" { "batch/v1" } else { "apps/v1" };
    let owner =
        json!({"apiVersion": api_version, "kind": kind, "name": "web", "uid": "web", "controller": true});
    let metadata = json!({"name": null, "generateName": "web-", "ownerReferences": [owner]});
    pod("web").label("app", "web").with(json!({"metadata": metadata}))
}
