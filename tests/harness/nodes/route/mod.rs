//! The ways in which traffic reaches an application's pods. Each marks its Service as users do, and with nothing
//! of Sluice's.

mod aws;
pub(super) mod late;
mod local;
mod neg;
mod traefik;

use k8s_openapi::api::core::v1::Service;
use k8s_openapi::api::networking::v1::Ingress;
use local::NodePorts;
use serde_json::json;
use tokio::task::JoinSet;
use traefik::Traefik;

use super::traffic::Destination;
use crate::{Builder, Cluster, Namespace, object};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Route {
    ClusterIp,
    /// The real Traefik, as an ingress controller.
    Traefik,
    /// `externalTrafficPolicy: Local`: each node's real kube-proxy, behind a stand-in for a balancer with health checks.
    Local,
    /// A stand-in for an AWS Application Load Balancer with IP targets.
    Aws,
    /// A stand-in for a Google Cloud balancer with a network endpoint group.
    Neg,
}

/// The programs and stand-ins that carry some routes' traffic. They end when it is dropped.
pub(super) struct Proxies {
    traefik: Option<Traefik>,
    node_ports: Option<NodePorts>,
    balancers: JoinSet<()>,
}

impl Route {
    /// Creates what the route needs beside the Service, and returns the Service as the route needs it.
    pub(super) async fn declare(self, ns: &Namespace, service: Builder<Service>) -> Builder<Service> {
        match self {
            Self::ClusterIp => service,
            Self::Traefik => {
                ns.create(ingress(ns, traefik::CLASS)).await;
                service
            }
            Self::Local => service.spec(json!({"type": "LoadBalancer", "externalTrafficPolicy": "Local"})),
            Self::Aws => {
                aws::declare(ns, ingress(ns, "alb")).await;
                service
            }
            Self::Neg => service.annotation("cloud.google.com/neg", r#"{"exposed_ports":{"80":{}}}"#),
        }
    }
}

impl Proxies {
    pub(super) async fn start(cluster: &Cluster, routes: &[Route]) -> Self {
        if routes.contains(&Route::Aws) {
            aws::install(cluster).await;
        }
        Self {
            traefik: if routes.contains(&Route::Traefik) {
                Some(Traefik::start(cluster).await)
            } else {
                None
            },
            node_ports: routes.contains(&Route::Local).then(|| NodePorts::start(cluster)),
            balancers: JoinSet::new(),
        }
    }

    /// Where the route takes requests for an application that already serves.
    pub(super) async fn open(
        &mut self,
        route: Route,
        ns: &Namespace,
        cluster_ip: Destination,
    ) -> Destination {
        let host = ns.name();
        let addresses = match route {
            Route::ClusterIp => return cluster_ip,
            Route::Traefik => return Destination::at(self.traefik.as_ref().expect("it runs").address, host),
            Route::Local => {
                let node_ports = self.node_ports.as_ref().expect("they are open");
                node_ports.balance(&ns.get("web").await, &mut self.balancers)
            }
            Route::Aws => late::balance(ns, aws::targets, &mut self.balancers).await,
            Route::Neg => late::balance(ns, neg::targets, &mut self.balancers).await,
        };
        Destination { addresses, host: host.into() }
    }
}

/// Its host is the namespace's name.
fn ingress(ns: &Namespace, class: &str) -> Builder<Ingress> {
    let backend = json!({"service": {"name": "web", "port": {"number": 80}}});
    let paths = json!([{"path": "/", "pathType": "Prefix", "backend": backend}]);
    object("web")
        .spec(json!({"ingressClassName": class, "rules": [{"host": ns.name(), "http": {"paths": paths}}]}))
}

#[cfg(test)]
mod tests {
    use super::late::Backends;
    use super::*;
    use crate::pod;

    fn one_pod(ready: bool, terminating: bool, containers_ready: &str) -> Backends {
        let conditions = json!({"ready": ready, "terminating": terminating});
        let endpoint =
            json!({"addresses": ["10.1.0.1"], "conditions": conditions, "targetRef": {"name": "web"}});
        let has = |kind, status| json!({"conditions": [{"type": kind, "status": status}]});
        Backends {
            endpoints: vec![serde_json::from_value(endpoint).expect("an endpoint")],
            pods: vec![pod("web").on("n1").status(has("ContainersReady", containers_ready)).build()],
            nodes: vec![object("n1").status(has("Ready", "True")).build()],
        }
    }

    /// A stand-in that let go of a pod sooner than its controller would flatter Sluice.
    #[test]
    fn the_stand_ins_keep_an_unready_pod_as_their_controllers_do() {
        for (what, backends, in_aws, in_neg) in [
            ("ready", one_pod(true, false, "True"), 1, 1),
            ("unready", one_pod(false, false, "True"), 1, 1),
            ("its containers too", one_pod(false, false, "False"), 0, 1),
            ("terminating", one_pod(false, true, "True"), 0, 0),
        ] {
            assert_eq!(
                (aws::targets(&backends).len(), neg::targets(&backends).len()),
                (in_aws, in_neg),
                "{what}"
            );
        }
    }
}
