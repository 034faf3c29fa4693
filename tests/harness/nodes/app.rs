//! The application whose pods get moved.

use std::collections::BTreeSet;
use std::fmt;
use std::net::SocketAddr;
use std::time::Duration;

use futures::future::join_all;
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::ResourceExt;
use serde_json::json;
use tokio::task::JoinSet;

use super::RealNodes;
use super::client::{Client, fetch};
use super::image::APP;
use super::mirror::Mirror;
use super::route::{Route, late};
use super::traffic::{Destination, Tally, Traffic};
use crate::{
    Builder, Namespace, budget, check, deployment, eventually, eventually_within, pod, service, stateful_set,
};

/// Behind a cloud's balancer, three pods that leave in turn take minutes.
const LONGEST_MOVE: Duration = Duration::from_secs(420);

/// Unless it says otherwise, the workload, its Service and its budget share one label set, as in a Helm chart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Workload {
    OneReplica,
    OneReplicaMinAvailable,
    OneReplicaMaxUnavailable,
    ThreeReplicasMaxUnavailable,
    ThreeStatefulMaxUnavailable,
    ThreeReplicas,
    /// Its rollouts stop every old pod before they start a new one.
    OneReplicaRecreate,
    /// Its Service has `sluice.dev/selector` in place of `spec.selector`.
    OneReplicaAnnotated,
    /// Its Service also selects on a label that the budget does not, which withdrawal by label needs.
    OneReplicaMinAvailableOwnLabel,
}

/// What a pod does when it is told to stop.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Server {
    /// Exits at once on SIGTERM.
    Abrupt,
    /// Finishes its requests first.
    Graceful,
    /// Abrupt, after a preStop hook that is no sleep, so that Sluice cannot tell its length.
    OwnHook { seconds: u32 },
    /// Abrupt, after a preStop sleep that its author wrote.
    OwnSleep { seconds: u32 },
}

/// A workload and its Service, both called `web`.
pub struct App {
    pub ns: Namespace,
    workload: Workload,
    address: SocketAddr,
    watched_pods: Mirror<Pod>,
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

pub(super) fn is_on(pod: &Pod, node: &str) -> bool {
    pod.spec.as_ref().and_then(|spec| spec.node_name.as_deref()) == Some(node)
}

impl App {
    /// Starts it on `n1`, and waits until every replica answers through the ClusterIP.
    pub async fn deploy(nodes: &RealNodes, workload: Workload) -> Self {
        let [app] = Self::deploy_all(nodes, [workload]).await;
        app
    }

    /// As [`Self::deploy`], side by side.
    pub async fn deploy_all<const N: usize>(nodes: &RealNodes, workloads: [Workload; N]) -> [Self; N] {
        let apps = join_all(workloads.map(|workload| Self::declare(nodes, workload, Route::ClusterIp))).await;
        nodes.on_n1(join_all(apps.iter().map(|app| app.start(Server::Abrupt)))).await;
        join_all(apps.iter().map(|app| app.serves_from("n1"))).await;
        apps.try_into().ok().expect("there is one for each workload")
    }

    /// Creates all but the workload itself, in a new namespace.
    pub async fn declare(nodes: &RealNodes, workload: Workload, route: Route) -> Self {
        use Workload::*;
        let ns = nodes.namespace("app").await;
        let (replicas, budget) = match workload {
            OneReplica | OneReplicaAnnotated | OneReplicaRecreate => (1, None),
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
        let service = match workload {
            OneReplicaAnnotated => service("web").sluice_selector("app in (web)"),
            OneReplicaMinAvailableOwnLabel => service("web").selects("app", "web").selects("serving", "true"),
            _ => service("web").selects("app", "web"),
        };
        let service = ns.create(route.declare(&ns, service).await).await;
        let ip = service.spec.and_then(|spec| spec.cluster_ip).expect("the Service has a ClusterIP");
        let address = SocketAddr::new(ip.parse().expect("an address"), 80);
        Self { watched_pods: Mirror::of(ns.api()).await, ns, workload, address, replicas }
    }

    /// Creates the workload, and waits until its pods are scheduled on `n1`.
    pub(super) async fn start(&self, server: Server) {
        let template = match server {
            Server::Abrupt => web_server("web"),
            Server::Graceful => web_server("web").container(json!({"args": ["--graceful"]})),
            Server::OwnSleep { seconds } => web_server("web")
                .container(json!({"lifecycle": {"preStop": {"sleep": {"seconds": seconds}}}})),
            Server::OwnHook { seconds } => {
                let hook = json!({"httpGet": {"port": 8080, "path": format!("/after/{seconds}000")}});
                web_server("web").container(json!({"lifecycle": {"preStop": hook}})).grace(60)
            }
        };
        self.start_from(template).await;
    }

    /// The same with a pod that is made from [`web_server`].
    pub async fn start_from(&self, template: Builder<Pod>) {
        let deploy = async |deployment: Builder<Deployment>| _ = self.ns.create(deployment).await;
        match self.workload {
            Workload::ThreeStatefulMaxUnavailable => {
                _ = self.ns.create(stateful_set(template, self.replicas)).await
            }
            Workload::OneReplicaMinAvailableOwnLabel => {
                deploy(deployment(template.label("serving", "true"), self.replicas)).await;
            }
            Workload::OneReplicaRecreate => {
                deploy(deployment(template, self.replicas).spec(json!({"strategy": {"type": "Recreate"}})))
                    .await;
            }
            _ => deploy(deployment(template, self.replicas)).await,
        }
        self.has_replicas("its pods are on n1", |pods| pods.iter().all(|pod| is_on(pod, "n1"))).await;
    }

    pub(super) async fn scale(&mut self, replicas: u32) {
        self.ns.patch::<Deployment>("web", json!({"spec": {"replicas": replicas}})).await;
        self.replicas = replicas;
    }

    /// A balancer that follows the ready endpoints 15 s late, and that nothing in the cluster shows.
    pub async fn late_balancer(&self, tasks: &mut JoinSet<()>) -> Destination {
        Destination {
            addresses: late::balance(&self.ns, late::ready, tasks).await,
            host: self.ns.name().into(),
        }
    }

    pub fn cluster_ip(&self) -> Destination {
        Destination::at(self.address, self.ns.name())
    }

    /// 100 requests a second, through the ClusterIP.
    pub fn traffic(&self, client: Client) -> Traffic {
        Traffic::to(self.cluster_ip(), client, 100)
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
        let what = format!("the app serves from {node}");
        self.is_whole_once(&what, |pods| pods.iter().all(|pod| is_on(pod, node))).await;
    }

    /// Waits until it has just as many pods as replicas, and they are as wanted.
    async fn has_replicas(&self, what: &str, are_wanted: impl Fn(&[Pod]) -> bool) {
        eventually_within(LONGEST_MOVE, &format!("in {} {what}", self.ns.name()), async || {
            let pods = self.watched_pods.all();
            let names: Vec<_> = pods.iter().map(Pod::name_any).collect();
            check!(pods.len() == self.replicas as usize && are_wanted(&pods), "it has {names:?}");
            Ok(())
        })
        .await;
    }

    /// Waits until it has just its replicas, which are as wanted, are not leaving, and have each answered.
    pub async fn is_whole_once(&self, what: &str, are_wanted: impl Fn(&[Pod]) -> bool) {
        self.has_replicas(what, &are_wanted).await;
        let mut answered = BTreeSet::new();
        eventually(what, async || {
            let pods = self.watched_pods.all();
            let names: Vec<_> = pods.iter().map(Pod::name_any).collect();
            check!(pods.len() == self.replicas as usize && are_wanted(&pods), "it has {names:?}");
            // Until kube-proxy has rules for the Service, a request only times out.
            let patience = Duration::from_millis(500);
            for pod in &pods {
                let is_marked =
                    sluice_names::POD_MARKS.iter().any(|key| pod.annotations().contains_key(*key));
                check!(
                    !is_marked && pod.metadata.deletion_timestamp.is_none(),
                    "{} is leaving",
                    pod.name_any()
                );
                answered.insert(tokio::time::timeout(patience, fetch(self.address, "/after/0")).await??);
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
            Self::OneReplicaRecreate => "1 replica, Recreate",
            Self::OneReplicaAnnotated => "1 replica, annotated Service",
            Self::OneReplicaMinAvailableOwnLabel => "1 replica, minAvailable: 1, own label",
        })
    }
}
