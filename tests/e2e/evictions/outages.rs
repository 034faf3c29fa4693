//! While Sluice is down, the cluster works as it does without it.

use std::time::Duration;

use k8s_openapi::api::core::v1::Namespace;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use rustix::process::Signal;
use serde_json::json;
use sluice_names::{ENABLED, STOP_DELAY};
use sluice_tests::{
    Builder, Cluster, OLDER_PODS, Proxy, Sluice, Verdict, budget, check, deployment, eventually_within,
    planner, pod,
};

use super::clusters::controllers;
use super::site::{LONG, Site, serves};

/// A pod is held unready when the outage begins. It must serve again, and then `kubectl drain` must move both pods.
async fn survives(budget: Option<Builder<PodDisruptionBudget>>, outage: impl FnOnce(&Sluice, &Proxy)) {
    let cluster = Cluster::start().await;
    let (_controllers, proxy, planner) = (controllers(&cluster), cluster.proxy(), planner().start().await);
    let actuator =
        cluster.actuator().kubeconfig(proxy.kubeconfig()).planner(&planner).admission().arg(OLDER_PODS);
    let sluice = Sluice { actuator: actuator.arg("--leader-elect=true").start().await, planner };
    cluster.webhooks_answer().await;

    let site = Site::on(&cluster, "outage", LONG).await;
    if let Some(budget) = budget {
        site.create(budget).await;
    }
    let held = site.run(deployment(pod("web"), 2), 2).await.remove(0);
    cluster.label::<Namespace>(site.name(), STOP_DELAY, ENABLED).await;
    site.cordon().await;
    site.begin(&held, json!({})).await;
    site.pod_is(&held, "held unready", |pod| !serves(pod)).await;

    outage(&sluice, &proxy);
    site.pod_is(&held, "serving again", serves).await;
    let drain = site.kubectl_drain(&site.old).arg("--timeout=0").spawn();
    eventually_within(Duration::from_mins(5), "kubectl drain ends", async || {
        check!(!drain.is_running());
        Ok(())
    })
    .await;
    assert!(drain.exit().await.success(), "{}", drain.log());
    site.is_whole(2).await;
}

/// Nobody gives back the room that the pod had reserved, so the drain waits for the budget to forget it.
#[tokio::test]
async fn the_actuator_is_dead() {
    survives(Some(budget("web").max_unavailable(1)), |sluice, _| sluice.actuator.kill()).await;
}

#[tokio::test]
async fn the_actuator_is_frozen() {
    survives(None, |sluice, _| sluice.actuator.signal(Signal::STOP)).await;
}

#[tokio::test]
async fn there_is_no_leader() {
    survives(None, |_, proxy| {
        proxy.intercept(|request| match request.writes("leases") {
            true => Verdict::refuse(403, "leases are forbidden"),
            false => Verdict::Forward,
        });
    })
    .await;
}

#[tokio::test]
async fn there_is_no_planner() {
    survives(None, |sluice, _| sluice.planner.kill()).await;
}
