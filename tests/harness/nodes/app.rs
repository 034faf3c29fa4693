//! The application whose pods get moved.

use std::collections::BTreeSet;
use std::fmt;
use std::net::SocketAddr;

use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::ResourceExt;
use serde_json::json;

use super::RealNodes;
use super::image::APP;
use super::traffic::{Client, Tally, Traffic, fetch};
use crate::{Builder, Namespace, budget, check, deployment, eventually, pod, service, stateful_set};

/// Unless it says otherwise, the workload, its Service and its budget share one label set, as in a Helm chart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Workload {
    OneReplica,
    OneReplicaMinAvailable,
    OneReplicaMaxUnavailable,
    ThreeReplicasMaxUnavailable,
    ThreeStatefulMaxUnavailable,
    ThreeReplicas,
    /// Its Service has `sluice.dev/selector` in place of `spec.selector`.
    OneReplicaAnnotated,
    /// Its Service also selects on a label that the budget does not, which withdrawal by label needs.
    OneReplicaMinAvailableOwnLabel,
}

/// A workload and its Service, both called `web`.
pub struct App {
    pub ns: Namespace,
    address: SocketAddr,
    pub(super) replicas: u32,
}

/// A pod that answers with its name on port 8080, takes 2 s to start and exits at once on SIGTERM.
pub fn web_server(name: &str) -> Builder<Pod> {
    pod(name).port("http", 8080).container(json!({
        "image": APP,
        "env": [{"name": "POD_IP", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}}],
        "readinessProbe": {"tcpSocket": {"port": 8080}, "periodSeconds": 1, "timeoutSeconds": 5},
    }))
}

impl App {
    /// Starts it on `n1`, and waits until every replica answers through the ClusterIP.
    pub async fn deploy(nodes: &RealNodes, workload: Workload) -> Self {
        Self::deploy_in(nodes, nodes.namespace("app").await, workload).await
    }

    pub(super) async fn deploy_in(nodes: &RealNodes, ns: Namespace, workload: Workload) -> Self {
        use Workload::*;
        let (replicas, budget) = match workload {
            OneReplica | OneReplicaAnnotated => (1, None),
            OneReplicaMinAvailable | OneReplicaMinAvailableOwnLabel => {
                (1, Some(budget("web").min_available(1)))
            }
            OneReplicaMaxUnavailable => (1, Some(budget("web").max_unavailable(1))),
            ThreeReplicasMaxUnavailable | ThreeStatefulMaxUnavailable => {
                (3, Some(budget("web").max_unavailable(1)))
            }
            ThreeReplicas => (3, None),
        };
        if let Some(budget) = budget {
            ns.create(budget).await;
        }
        let (service, template) = match workload {
            OneReplicaAnnotated => (service("web").sluice_selector("app in (web)"), web_server("web")),
            OneReplicaMinAvailableOwnLabel => (
                service("web").selects("app", "web").selects("serving", "true"),
                web_server("web").label("serving", "true"),
            ),
            _ => (service("web").selects("app", "web"), web_server("web")),
        };
        let service = ns.create(service).await;
        let ip = service.spec.and_then(|spec| spec.cluster_ip).expect("the Service has a ClusterIP");
        let app = Self { ns, address: SocketAddr::new(ip.parse().expect("an address"), 80), replicas };
        nodes
            .on_n1(async {
                match workload {
                    ThreeStatefulMaxUnavailable => _ = app.ns.create(stateful_set(template, replicas)).await,
                    _ => _ = app.ns.create(deployment(template, replicas)).await,
                }
                app.serves_from("n1").await;
            })
            .await;
        app
    }

    pub fn traffic(&self, client: Client) -> Traffic {
        Traffic::to(self.address, client)
    }

    /// Keeps the traffic up until the app has moved to `n2`, so that losses after the drain count too.
    pub async fn tally_once_moved(&self, traffic: Traffic) -> Tally {
        self.serves_from("n2").await;
        traffic.stop().await
    }

    pub async fn pods(&self) -> Vec<Pod> {
        self.ns.list("app=web").await
    }

    /// Waits until all of its pods are on `node`, and each has answered through the ClusterIP.
    pub async fn serves_from(&self, node: &str) {
        self.serves_once(&format!("the app serves from {node}"), |pods| {
            pods.iter().all(|pod| pod.spec.as_ref().and_then(|spec| spec.node_name.as_deref()) == Some(node))
        })
        .await;
    }

    /// Waits until it has just its replicas, which are as wanted, are not leaving, and have each answered.
    pub(super) async fn serves_once(&self, what: &str, are_wanted: impl Fn(&[Pod]) -> bool) {
        let mut answered = BTreeSet::new();
        eventually(what, async || {
            let pods = self.pods().await;
            let names: Vec<_> = pods.iter().map(Pod::name_any).collect();
            check!(pods.len() == self.replicas as usize && are_wanted(&pods), "it has {names:?}");
            // Until kube-proxy has rules for the Service, a request only times out.
            let patience = std::time::Duration::from_millis(500);
            for pod in &pods {
                let is_marked =
                    sluice_names::POD_MARKS.iter().any(|key| pod.annotations().contains_key(*key));
                check!(
                    !is_marked && pod.metadata.deletion_timestamp.is_none(),
                    "{} is leaving",
                    pod.name_any()
                );
                answered.insert(tokio::time::timeout(patience, fetch(self.address, "/")).await??);
                check!(answered.contains(&pod.name_any()), "{} has not answered", pod.name_any());
            }
            let budget = self.ns.find::<PodDisruptionBudget>("web").await.and_then(|it| it.status);
            check!(budget.as_ref().is_none_or(|it| it.current_healthy == self.replicas as i32), "{budget:?}");
            Ok(())
        })
        .await;
    }
}

impl fmt::Display for Workload {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(match self {
            Self::OneReplica => "1 replica",
            Self::OneReplicaMinAvailable => "1 replica, minAvailable: 1",
            Self::OneReplicaMaxUnavailable => "1 replica, maxUnavailable: 1",
            Self::ThreeReplicasMaxUnavailable => "3 replicas, maxUnavailable: 1",
            Self::ThreeStatefulMaxUnavailable => "StatefulSet of 3, maxUnavailable: 1",
            Self::ThreeReplicas => "3 replicas",
            Self::OneReplicaAnnotated => "1 replica, annotated Service",
            Self::OneReplicaMinAvailableOwnLabel => "1 replica, minAvailable: 1, own label",
        })
    }
}
