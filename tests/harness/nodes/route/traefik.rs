//! The real Traefik, as an ingress controller with its default timing.

use std::net::SocketAddr;

use serde_json::json;

use crate::{Cluster, Launch, Process, free_address, tool};

pub(super) const CLASS: &str = "traefik";

pub(super) struct Traefik {
    pub(super) address: SocketAddr,
    _process: Process,
}

impl Traefik {
    pub(super) async fn start(cluster: &Cluster) -> Self {
        let class = json!({
            "apiVersion": "networking.k8s.io/v1",
            "kind": "IngressClass",
            "metadata": {"name": CLASS},
            "spec": {"controller": "traefik.io/ingress-controller"},
        });
        cluster.kubectl(&["apply", "--filename=-"]).stdin(class.to_string()).stdout().await;
        let address = free_address();
        let process = Launch::new(tool("traefik"))
            .env("KUBECONFIG", cluster.kubeconfig())
            .args(["--global.checkNewVersion=false", "--global.sendAnonymousUsage=false"])
            .arg("--providers.kubernetesIngress=true")
            .arg(format!("--entryPoints.web.address={address}"))
            .spawn();
        cluster.logs().add(&process);
        Self { address, _process: process }
    }
}
