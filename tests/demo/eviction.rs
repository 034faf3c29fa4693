//! Act two: plain `kubectl drain` moves a single replica, and its Service is never without a ready endpoint.

use k8s_openapi::api::core::v1::{Node, Pod};
use kube::ResourceExt;
use sluice_tests::{deployment, node, pod, service};

use crate::slices::show_once;
use crate::{screen, stage::Stage};

pub(crate) async fn plain_kubectl_drain(Stage { cluster, ns, kubelet }: &Stage) {
    screen::title("2. Plain kubectl drain moves a single replica with no gap");
    screen::say(
        "The node `old` runs the only replica of `api`. Its manifest has no budget and no preStop hook.",
    );
    cluster.create(node("old").zone("zone-a")).await;
    kubelet.schedule_on(&["old", "n2"]);
    ns.create(service("api").selects("app", "api")).await;
    ns.create(deployment(pod("api"), 1)).await;
    show_once(ns, "api", &["ready"]).await;
    let old = ns.list::<Pod>("app=api").await[0].name_any();

    kubelet.start_pods_ready(false);
    screen::prompt("drain old &");
    let drain = cluster.kubectl(&["drain", "old"]).spawn();
    screen::say(
        "Sluice's webhook tells kubectl to wait, and starts a replacement. The old pod keeps serving.",
    );
    show_once(ns, "api", &["not ready", "ready"]).await;

    screen::say(
        "The replacement becomes ready, and kubectl's retry evicts the old pod. Sluice gave that a preStop sleep, so it serves on.",
    );
    kubelet.start_pods_ready(true).finish_deletions(false);
    for pod in ns.list::<Pod>("app=api").await.iter().filter(|pod| pod.name_any() != old) {
        ns.set_ready(&pod.name_any(), true).await;
    }
    show_once(ns, "api", &["ready", "serving, but gets no new connections"]).await;
    kubelet.finish_deletions(true);
    show_once(ns, "api", &["ready"]).await;

    assert!(drain.exit().await.success(), "{}", drain.log());
    screen::say("Meanwhile, kubectl said:\n");
    screen::show(&drain.log()).await;
    cluster.delete::<Node>("old").await;
}
