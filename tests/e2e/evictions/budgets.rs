//! Several drainers at once never overdraw a budget, although a status write checks none.

use std::collections::BTreeMap;
use std::pin::pin;

use futures::{StreamExt, future::join_all};
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube::runtime::{WatchStreamExt, watcher};
use sluice_tests::{Builder, Kind, budget, check, deployment, eventually, node, pod, stateful_set};

use super::site::{SHORT, Site, serves};

const REPLICAS: u32 = 4;

/// Follows every change of every pod, and panics if fewer than `fewest` ever serve.
async fn watch_over(site: &Site<'_>, fewest: usize) {
    let mut serving: BTreeMap<_, _> = site.uids().await.into_iter().map(|uid| (Some(uid), true)).collect();
    let mut events = pin!(watcher(site.api::<Pod>(), Default::default()).default_backoff());
    while let Some(event) = events.next().await {
        match event {
            Ok(watcher::Event::Apply(pod) | watcher::Event::InitApply(pod)) => {
                serving.insert(pod.uid(), serves(&pod))
            }
            Ok(watcher::Event::Delete(pod)) => serving.remove(&pod.uid()),
            _ => continue,
        };
        let count = serving.values().filter(|serves| **serves).count();
        assert!(count >= fewest, "only {count} pods serve, after {:#?}", site.changes());
    }
}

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
    tokio::select! {
        () = watch_over(&site, REPLICAS as usize - 1) => panic!("the watch ended"),
        _ = async { tokio::join!(eager, own, plain) } => {}
    }
    let pods = site.is_whole(REPLICAS as usize).await;
    assert!(pods.iter().all(|pod| pod.spec.iter().any(|spec| spec.node_name.as_ref() == Some(&site.new))));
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
