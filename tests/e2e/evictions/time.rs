//! Every request has a time by which it must be finished, and every wait counts back from it.

use std::time::Duration;

use futures::future::join_all;
use k8s_openapi::api::core::v1::{Pod, Service};
use kube::ResourceExt;
use kube::api::{Patch, PatchParams};
use serde_json::json;
use sluice_names::MIN_READY_ENDPOINTS;
use sluice_tests::{Builder, Kind, deployment, pod, stateful_set};
use tokio::time::sleep;

use super::clusters::GIVE_WAY;
use super::site::{SHORT, Site, assert_withdrawn_first, is_released, serves};

/// Sluice stores whole seconds, and the leader takes a moment to act on them.
const SLACK: Duration = Duration::from_secs(3);
const GKE_NOTICE: &str = "cloud.google.com/impending-node-termination";

#[tokio::test]
async fn a_pod_on_a_spot_machine_is_told_to_stop_while_its_grace_still_fits() {
    let reclaim = async |taint, notice: u64| {
        let site = Site::new("spot", SHORT).await;
        let spare = Duration::from_secs(10);
        let grace = (notice - spare.as_secs()) as i64;
        let name = site.run(deployment(pod("web").grace(grace), 1), 1).await.remove(0);
        site.leave_no_room();
        site.taint(taint).await;
        let refused_for = site.keep_asking(&name).await;
        assert!(refused_for < spare + SLACK, "under {taint} it was refused for {refused_for:?}");
    };
    tokio::join!(reclaim(GKE_NOTICE, 30), reclaim("aws-node-termination-handler/spot-itn", 120));
}

/// Without the notice it would wait for five minutes, which is longer than this test does.
#[tokio::test]
async fn a_spot_notice_ends_the_wait_of_a_promised_eviction() {
    let site = Site::new("spot-promise", SHORT).await;
    let name = site.run(deployment(pod("web").grace(25), 1), 1).await.remove(0);
    site.kubelet.start_pods_ready(false).finish_deletions(false);
    site.evict(&name).await.unwrap();
    site.pod_is(&name, "released", is_released).await;

    site.taint(GKE_NOTICE).await;
    site.pod_is(&name, "told to stop", |pod| pod.metadata.deletion_timestamp.is_some()).await;
}

#[tokio::test]
async fn a_replacement_that_is_ready_late_never_cuts_the_withdraw_delay_short() {
    const DELAY: i64 = 5;
    // Returns whether the old pod was withdrawn.
    let ready_after = async |wait: Duration| {
        let site = Site::hurried("late", &format!("{DELAY}s")).await;
        let (old, history) = (site.run(deployment(pod("web"), 1), 1).await.remove(0), site.history().await);
        site.kubelet.start_pods_ready(false);
        site.cordon().await;
        let turn_ready = async {
            let (new, ()) = tokio::join!(site.replacement_of(&old), sleep(wait));
            site.set_ready(&new, true).await;
        };
        let (refused_for, ()) = tokio::join!(site.keep_asking(&old), turn_ready);
        assert!(refused_for < GIVE_WAY, "it was refused for {refused_for:?}");

        let (_, stopped) = history.stops().await.remove(0);
        let withdrawal =
            site.writes().into_iter().find(|it| it.resource == "pods/status" && !it.is_dry_run());
        let out_for = withdrawal.map(|it| stopped.duration_since(it.received).as_secs_f64());
        assert!(
            out_for.is_none_or(|it| it >= DELAY as f64),
            "ready after {wait:?}, it was out for {out_for:?}"
        );
        out_for.is_some()
    };
    let withdrawn = join_all([0, 9, 27].map(Duration::from_secs).map(ready_after)).await;
    assert!(withdrawn[0] && !withdrawn[2], "{withdrawn:?}");
}

#[tokio::test]
async fn pods_that_pass_the_replacement_timeout_together_leave_one_at_a_time() {
    let site = Site::hurried("together", "2s").await;
    site.annotate::<Service>("web", MIN_READY_ENDPOINTS, "5").await;
    let names = site.run(deployment(pod("web"), 4), 4).await;
    // With this one, none of the four is ever the last endpoint.
    site.create(pod("stays").label("app", "web").on(&site.new).ready_at("198.18.255.1")).await;
    let history = site.history().await;
    site.leave_no_room();
    site.cordon().await;

    let refused_for = join_all(names.iter().map(|name| site.keep_asking(name))).await;
    assert!(refused_for.iter().all(|it| *it < 2 * GIVE_WAY + SLACK), "{refused_for:?}");
    assert_withdrawn_first(&history, &names).await;
    let is_withdrawn = |pod: &Pod| {
        names.contains(&pod.name_any()) && pod.metadata.deletion_timestamp.is_none() && !serves(pod)
    };
    assert_eq!(history.most(is_withdrawn).await, 1);
}

async fn drain_under_an_operator<K: Kind>(workload: Builder<K>, replicas: usize) {
    let site = Site::hurried("stripped", "5s").await;
    let name = site.run(workload, replicas).await.remove(0);
    site.cordon().await;
    let strip_annotations = async {
        loop {
            let patch = Patch::Merge(json!({"metadata": {"annotations": null}}));
            // The pod may just have gone.
            let _ = site.api::<Pod>().patch(&name, &PatchParams::default(), &patch).await;
            sleep(Duration::from_secs(1)).await;
        }
    };
    let refused_for = tokio::select! {
        refused_for = site.keep_asking(&name) => refused_for,
        () = strip_annotations => unreachable!(),
    };
    assert!(!refused_for.is_zero() && refused_for < GIVE_WAY + SLACK, "it was refused for {refused_for:?}");
    site.is_whole(replicas).await;
}

#[tokio::test]
async fn a_drain_ends_by_the_give_way_time_though_an_operator_removes_annotations_every_second() {
    tokio::join!(
        drain_under_an_operator(deployment(pod("web"), 1), 1),
        drain_under_an_operator(stateful_set(pod("web"), 2), 2),
    );
}
