//! Several drainers at once never overdraw a budget, although a status write checks none.

use futures::future::join_all;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use sluice_tests::{Builder, Kind, budget, check, deployment, eventually, node, pod, stateful_set};

use super::site::{SHORT, Site};

const REPLICAS: u32 = 4;

async fn drain_four_nodes_at_once<K: Kind>(prefix: &str, workload: Builder<K>) {
    let site = Site::new(prefix, SHORT).await;
    site.kubelet.schedule_on(&[]);
    site.create(budget("web").max_unavailable(1)).await;
    site.create(workload).await;
    let nodes: Vec<_> = (0..REPLICAS).map(|number| format!("{}-{number}", site.name())).collect();
    for name in &nodes {
        site.cluster.create(node(name)).await;
        eventually("the node has a pod", async || {
            let pods = site.list::<Pod>("").await;
            let pending = pods.iter().find(|pod| pod.spec.iter().all(|spec| spec.node_name.is_none()));
            check!(site.bind(pending.ok_or(anyhow::anyhow!("none is pending"))?, name).await.is_ok());
            Ok(())
        })
        .await;
    }
    site.is_whole(REPLICAS as usize).await;
    site.budget_is_settled().await;
    site.kubelet.schedule_on(&[&site.new]);
    let history = site.history().await;

    // kured asks again with no pause.
    let eager = async {
        site.cluster.kubectl(&["cordon", &nodes[0]]).stdout().await;
        let pods = site.list::<Pod>("").await;
        let pod = pods.iter().find(|pod| pod.spec.iter().any(|it| it.node_name.as_ref() == Some(&nodes[0])));
        let name = pod.expect("it has a pod").name_any();
        eventually("its eviction is accepted, or it is gone", async || {
            check!(site.evict(&name).await.err().is_none_or(|refusal| refusal.code == 404));
            Ok(())
        })
        .await;
    };
    let own = site.cluster.kubectl_sluice(&["drain", &nodes[1], "--timeout=110s"]).stdout();
    let plain = join_all(nodes[2..].iter().map(|node| site.kubectl_drain(node).stdout()));
    tokio::join!(eager, own, plain);
    let pods = site.is_whole(REPLICAS as usize).await;
    assert!(pods.iter().all(|pod| pod.spec.iter().any(|spec| spec.node_name.as_ref() == Some(&site.new))));
    assert!(history.fewest_serving("web").await >= REPLICAS as usize - 1, "{:#?}", site.changes());
    assert!(site.changes().iter().any(|change| change.starts_with("pods/status")), "none was made unready");
}

#[tokio::test]
async fn a_deployment_keeps_its_budget() {
    drain_four_nodes_at_once("several", deployment(pod("web"), REPLICAS)).await;
}

#[tokio::test]
async fn a_stateful_set_keeps_its_budget() {
    drain_four_nodes_at_once("several-stateful", stateful_set(pod("web"), REPLICAS)).await;
}
