//! Faults on a real control plane while pods churn. Throughout, a consumer never loses a pod that stays;
//! after each fault, the slices come to match the pods exactly.

mod assumptions;
mod churn;

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use churn::Churn;
use sluice_tests::{
    Cluster, ClusterOptions, Launch, Proxy, Server, Verdict, check, eventually, planner, tool,
};

async fn actuator(cluster: &Cluster, proxy: &Proxy, planner: &Server) -> Server {
    let args = ["--services=all", "--max-endpoints-per-slice=5"];
    cluster.actuator().kubeconfig(proxy.kubeconfig()).planner(planner).args(args).start().await
}

#[tokio::test]
async fn slices_survive_kills_throttling_and_an_api_server_restart() {
    let cluster = Cluster::start().await;
    let (proxy, planner) = (cluster.proxy(), planner().start().await);
    let actuator = actuator(&cluster, &proxy, &planner).await;
    let churn = Churn::start(&cluster).await;

    for victim in [&actuator, &planner, &actuator] {
        churn.through(async { victim.kill() }).await;
        churn.through(victim.restart()).await;
        churn.settles().await;
    }

    let throttled = Arc::new(AtomicUsize::new(0));
    let (count, mut rng) = (throttled.clone(), fastrand::Rng::with_seed(1));
    proxy.intercept(move |_| match rng.bool() {
        true => Verdict::Forward,
        false => {
            count.fetch_add(1, Relaxed);
            Verdict::refuse(429, "too many requests")
        }
    });
    proxy.disconnect();
    let enough = async || {
        check!(throttled.load(Relaxed) >= 10, "too few requests were throttled");
        Ok(())
    };
    churn.through(eventually("requests are throttled", enough)).await;
    churn.settles().await;
    proxy.forward_all();

    churn.through(cluster.restart_api_server()).await;
    churn.settles().await;
    assert!(actuator.is_running());
}

/// If a throttled write were followed by a list, the lists would take every turn and no write would get through.
#[tokio::test]
async fn slices_are_written_while_every_second_request_for_them_is_throttled() {
    let cluster = Cluster::start().await;
    let (proxy, planner) = (cluster.proxy(), planner().start().await);
    let _actuator = actuator(&cluster, &proxy, &planner).await;
    let churn = Churn::start(&cluster).await;

    let mut throttled = false;
    proxy.intercept(move |request| {
        let counts = request.resource == "endpointslices" && !request.is_watch();
        throttled ^= counts;
        if counts && throttled { Verdict::refuse(429, "too many requests") } else { Verdict::Forward }
    });
    churn.through(async {}).await;
    churn.settles().await;
}

#[tokio::test]
async fn deletes_that_were_compacted_away_are_found_by_listing_again() {
    // Without its cache, the API server cannot replay what etcd has compacted.
    let api_server_args = vec!["--watch-cache=false".into()];
    let cluster = Cluster::start_with(ClusterOptions { api_server_args, ..Default::default() }).await;
    let (proxy, planner) = (cluster.proxy(), planner().start().await);
    let _actuator = actuator(&cluster, &proxy, &planner).await;
    let churn = Churn::start(&cluster).await;

    let watches = proxy.hold(|request| request.is_watch());
    proxy.disconnect();
    churn.through(async {}).await;
    let revision = churn.delete_every_churned_pod().await;
    Launch::new(tool("etcdctl"))
        .flag("endpoints", cluster.etcd_url())
        .args(["compact", &revision])
        .stdout()
        .await;

    let pod_lists =
        || cluster.calls().iter().filter(|call| call.verb == "list" && call.resource == "pods").count();
    let before = pod_lists();
    drop(watches);
    churn.settles().await;
    assert!(pod_lists() > before, "the watch resumed, so nothing was compacted");
}
