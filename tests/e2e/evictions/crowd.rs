//! Many pods leave at once, while the API server takes few writes. `make test-crowd` runs this with 500.

use std::time::{Duration, Instant};

use futures::future::join_all;
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::ResourceExt;
use sluice_names::{DRAIN, HELD_UNREADY};
use sluice_tests::{Cluster, Proxy, Verdict, check, deployment, eventually, eventually_within, planner, pod};

use super::clusters::controllers;
use super::site::{Site, serves};

const USUAL_PODS: usize = 60;
const NAMESPACES: usize = 4;
/// The API server takes one pod write a second for every so many pods, so a write for each held pod every 10 s
/// would be twice what it takes.
const PODS_PER_WRITE: f64 = 20.0;

/// Refuses the pod writes beyond `rate` a second, as API Priority and Fairness does.
fn throttle(proxy: &Proxy, rate: f64) {
    let (mut tokens, mut last) = (rate, Instant::now());
    proxy.intercept(move |request| {
        if !request.is_write() || request.resource.split('/').next() != Some("pods") {
            return Verdict::Forward;
        }
        (tokens, last) = (rate.min(tokens + last.elapsed().as_secs_f64() * rate), Instant::now());
        if tokens < 1.0 {
            return Verdict::refuse(429, "Too many requests, please try again later.");
        }
        tokens -= 1.0;
        Verdict::Forward
    });
}

fn is_held(pod: &Pod) -> bool {
    pod.labels().contains_key(HELD_UNREADY) && pod.metadata.deletion_timestamp.is_none()
}

#[tokio::test]
async fn all_pods_leave_protected_while_the_api_server_throttles_pod_writes() {
    let pods =
        std::env::var("SLUICE_PODS").map_or(USUAL_PODS, |it| it.parse().expect("SLUICE_PODS is a number"));
    let cluster = Cluster::start().await;
    let (_controllers, proxy, planner) = (controllers(&cluster), cluster.proxy(), planner().start().await);
    let _actuator = cluster
        .actuator()
        .kubeconfig(proxy.kubeconfig())
        .planner(&planner)
        .admission()
        .arg(sluice_tests::OLDER_PODS)
        .start()
        .await;
    cluster.webhooks_answer().await;
    let sites = join_all((0..NAMESPACES).map(async |_| {
        let site = Site::on(&cluster, "crowd", "20s").await;
        site.run(deployment(pod("web"), (pods / NAMESPACES) as u32), pods / NAMESPACES).await;
        // It keeps the floor, so that no pod waits for another.
        site.create(pod("stays").label("app", "web").on(&site.new).ready_at("198.18.255.1")).await;
        site
    }))
    .await;
    let history = cluster.history().await;

    let start = Instant::now();
    for site in &sites {
        cluster.annotate::<Node>(&site.old, DRAIN, "true").await;
    }
    // Throttled from the start, a small crowd would never have many pods held at once.
    eventually("many pods are held", async || {
        check!(history.most(is_held).await >= pods.min(USUAL_PODS) * 3 / 4);
        Ok(())
    })
    .await;
    throttle(&proxy, pods as f64 / PODS_PER_WRITE);
    eventually_within(Duration::from_mins(8), "every pod has left", async || {
        tokio::time::sleep(Duration::from_secs(2)).await;
        let is_on_old =
            |pod: &&Pod| pod.spec.iter().flat_map(|it| &it.node_name).any(|it| it.ends_with("-old"));
        let left = cluster.list::<Pod>("").await.iter().filter(is_on_old).count();
        check!(left == 0, "{left} have not");
        Ok(())
    })
    .await;

    let (time, stops) = (start.elapsed(), history.stops().await);
    let in_service = stops.iter().filter(|(pod, _)| serves(pod)).count();
    assert_eq!((stops.len(), in_service), (pods / NAMESPACES * NAMESPACES, 0));
    let most_held = history.most(is_held).await;
    println!("{pods} pods left in {time:.0?}, and at most {most_held} were held at once");
    assert!(most_held <= 200, "{most_held} pods were held at once");
    for site in &sites {
        let held = history.most(|pod| is_held(pod) && pod.namespace().as_deref() == Some(site.name())).await;
        assert!(held <= 100, "{held} pods were held at once in one namespace");
    }
}
