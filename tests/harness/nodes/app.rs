//! The application whose node gets drained.

use std::collections::BTreeSet;
use std::fmt;
use std::net::SocketAddr;

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use serde_json::json;

use super::image::BUSYBOX;
use super::{RealNodes, Tally, Traffic, fetch};
use crate::{Builder, Namespace, budget, check, deployment, eventually, pod, service};

/// The shell is process 1, so the server and its open connections die the moment that it exits.
const SERVE: &str = "trap 'exit 0' TERM
    /bin/busybox mkdir /www
    /bin/busybox hostname > /www/index.html
    /bin/busybox sleep 2
    /bin/busybox httpd -f -p 8080 -h /www &
    wait";

#[derive(Clone, Copy, Debug)]
pub enum Workload {
    OneReplica,
    /// Its Service has `sluice.dev/selector` in place of `spec.selector`.
    OneReplicaAnnotated,
    OneReplicaMinAvailable,
    ThreeReplicasMaxUnavailable,
}

/// A Deployment and its Service, both called `web`.
pub struct App {
    pub ns: Namespace,
    address: SocketAddr,
    replicas: u32,
}

/// A pod that answers with its name on port 8080, takes 2 s to start and exits at once on SIGTERM.
pub fn web_server(name: &str) -> Builder<Pod> {
    pod(name).container(json!({
        "image": BUSYBOX,
        "command": ["/bin/busybox", "sh", "-c", SERVE],
        "readinessProbe": {"tcpSocket": {"port": 8080}, "periodSeconds": 1, "timeoutSeconds": 5},
    }))
}

impl App {
    /// Starts it on `n1`, and waits until every replica answers through the ClusterIP.
    pub async fn deploy(nodes: &RealNodes, workload: Workload) -> Self {
        let ns = nodes.namespace("app").await;
        let (replicas, budget) = match workload {
            Workload::OneReplica | Workload::OneReplicaAnnotated => (1, None),
            Workload::OneReplicaMinAvailable => (1, Some(budget("web").min_available(1))),
            Workload::ThreeReplicasMaxUnavailable => (3, Some(budget("web").max_unavailable(1))),
        };
        if let Some(budget) = budget {
            ns.create(budget).await;
        }
        let service = match workload {
            Workload::OneReplicaAnnotated => service("web").sluice_selector("app in (web)"),
            // The second label is one that no budget selects on, which withdrawal by label needs.
            _ => service("web").selects("app", "web").selects("serving", "true"),
        };
        let service = ns.create(service).await;
        let ip = service.spec.and_then(|spec| spec.cluster_ip).expect("the Service has a ClusterIP");
        let app = Self { ns, address: SocketAddr::new(ip.parse().expect("an address"), 80), replicas };
        nodes
            .on_n1(async {
                app.ns.create(deployment(web_server("web").label("serving", "true"), replicas)).await;
                app.serves_from("n1").await;
            })
            .await;
        app
    }

    pub fn traffic(&self) -> Traffic {
        Traffic::to(self.address)
    }

    /// Keeps the traffic up until the app has moved to `n2`, so that losses after the drain count too.
    pub async fn tally_once_moved(&self, traffic: Traffic) -> Tally {
        self.serves_from("n2").await;
        traffic.stop().await
    }

    /// Waits until all of its pods are on `node`, and each has answered through the ClusterIP.
    pub async fn serves_from(&self, node: &str) {
        let mut answered = BTreeSet::new();
        eventually(&format!("the app serves from {node}"), async || {
            let pods = self.ns.list::<Pod>("app=web").await;
            check!(pods.len() == self.replicas as usize, "it has {} pods", pods.len());
            for pod in &pods {
                let place = pod.spec.as_ref().and_then(|spec| spec.node_name.as_deref());
                check!(place == Some(node), "{} is on {place:?}", pod.name_any());
            }
            // Until kube-proxy has rules for the Service, a request only times out.
            let patience = std::time::Duration::from_millis(500);
            for pod in &pods {
                answered.insert(tokio::time::timeout(patience, fetch(self.address, "/")).await??);
                check!(answered.contains(&pod.name_any()), "{} has not answered", pod.name_any());
            }
            Ok(())
        })
        .await;
    }
}

impl fmt::Display for Workload {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(match self {
            Self::OneReplica => "1 replica",
            Self::OneReplicaAnnotated => "1 replica, annotated Service",
            Self::OneReplicaMinAvailable => "1 replica, minAvailable: 1",
            Self::ThreeReplicasMaxUnavailable => "3 replicas, maxUnavailable: 1",
        })
    }
}
