//! Two real nodes, `n1` and `n2`, whose pods run and serve through ClusterIPs. There is no cluster DNS.
//!
//! It works only under `scripts/isolate.sh`.

mod app;
mod client;
mod image;
mod karpenter;
mod machine;
mod mirror;
mod mover;
#[cfg(target_os = "linux")]
pub mod netns;
mod route;
mod traffic;
mod trial;

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::ops::Deref;

use anyhow::Context;
pub use app::{App, Server, Workload, web_server};
pub use client::{Client, fetch, get};
pub use image::Image;
use k8s_openapi::api::core::v1::{Node, Pod, ServiceAccount};
pub use karpenter::Karpenter;
use kube::ResourceExt;
use machine::{Machine, kube_proxy};
pub use mover::Mover;
pub use route::Route;
use serde_json::json;
use sluice_names::CONDITIONS;
pub use traffic::{Destination, Losses, Tally, Traffic};
pub use trial::{Case, Install, Outcome, trial};

use crate::{Cluster, ClusterOptions, Namespace, Process, check, eventually};

/// Upstream's EndpointSlice controller is left out, for a test to start if it wants it.
const CONTROLLERS: &str = "*,-endpointslice-controller";

/// A cluster with kubelets, containerd and kube-proxy. It derefs to its [`Cluster`].
pub struct RealNodes {
    machines: [Machine; 2],
    /// The Nodes before any test, for a reset to go back to.
    registered: Vec<Node>,
    _daemons: [Process; 3],
    cluster: Cluster,
}

impl RealNodes {
    pub async fn start() -> Self {
        let ip: IpAddr = std::env::var("SLUICE_ISOLATED_IP")
            .expect("real kubelets would change this machine: run this through `make test-nodes`")
            .parse()
            .expect("SLUICE_ISOLATED_IP is an address");
        // The strictest clusters have this plugin, so Sluice's RBAC must satisfy it.
        let api_server_args = vec!["--enable-admission-plugins=OwnerReferencesPermissionEnforcement".into()];
        let options = ClusterOptions { api_server_args, pod_facing_ip: Some(ip), ..Default::default() };
        let cluster = Cluster::start_with(options).await;
        let (controllers, scheduler) = (cluster.controller_manager(CONTROLLERS, &[]), cluster.scheduler());
        let machines = [Machine::start("n1", ip, &cluster).await, Machine::start("n2", ip, &cluster).await];
        // The nodes share a network namespace, so one kube-proxy serves both.
        let _daemons = [controllers, scheduler, kube_proxy(&cluster, "n1").spawn()];
        let mut nodes = Self { machines, registered: Vec::new(), _daemons, cluster };
        nodes.load(&Image::busybox()).await;
        nodes.load(&Image::app()).await;
        nodes.schedulable().await;
        nodes.registered = nodes.list("").await;
        nodes
    }

    /// Puts an image on both nodes.
    pub async fn load(&self, image: &Image) {
        self.load_archive(&image.archive().await, "localhost/unnamed").await;
    }

    /// `repository` is for an archive that names only the image's tag, as an OCI archive does.
    pub async fn load_archive(&self, archive: &std::path::Path, repository: &str) {
        futures::future::join_all(self.machines.iter().map(|machine| machine.load(archive, repository)))
            .await;
    }

    /// To stop and start one node's kubelet. Its containers run on without it.
    pub fn kubelet_of(&self, node: &str) -> &Process {
        &self.machines.iter().find(|machine| machine.name == node).expect("the nodes are n1 and n2").kubelet
    }

    /// A new namespace that admits pods.
    pub async fn namespace(&self, prefix: &str) -> Namespace {
        let ns = self.cluster.namespace(prefix).await;
        eventually("the namespace has a service account", async || {
            check!(ns.find::<ServiceAccount>("default").await.is_some());
            Ok(())
        })
        .await;
        ns
    }

    /// Keeps `n2` cordoned during `work`, so that new pods land on `n1`.
    pub async fn on_n1<T>(&self, work: impl Future<Output = T>) -> T {
        self.patch::<Node>("n2", json!({"spec": {"unschedulable": true}})).await;
        let result = work.await;
        self.patch::<Node>("n2", json!({"spec": {"unschedulable": null}})).await;
        self.schedulable().await;
        result
    }

    /// Asks Sluice to drain a node.
    pub async fn start_drain(&self, node: &str) {
        self.annotate::<Node>(node, "sluice.dev/drain", "true").await;
    }

    /// Waits for Sluice to call a node drained.
    pub async fn drained(&self, node: &str) {
        eventually(&format!("{node} is drained"), async || {
            let conditions = self.get::<Node>(node).await.status.and_then(|status| status.conditions);
            let drained = conditions.into_iter().flatten().find(|condition| condition.type_ == "Drained");
            check!(drained.as_ref().is_some_and(|drained| drained.status == "True"), "{drained:?}");
            Ok(())
        })
        .await;
    }

    /// Removes what an earlier test left, even one that failed. No actuator may be running outside the cluster.
    pub async fn reset(&self) {
        let webhooks = "validatingwebhookconfigurations,mutatingwebhookconfigurations";
        self.kubectl(&["delete", webhooks, "--all"]).stdout().await;
        self.revive("n1").await;
        let delete = async |line: &str| self.kubectl(&["delete", "-A"]).args(line.split(' ')).stdout().await;
        // The pods are deleted here and not by their owners, so that none sleeps through its stop delay.
        delete("deployments,statefulsets,jobs --all --cascade=orphan").await;
        delete("replicasets --all --cascade=orphan").await;
        let rest = "pods,poddisruptionbudgets,services,ingresses";
        delete(&format!("{rest} --field-selector=metadata.namespace!=default --grace-period=1 --wait=false"))
            .await;
        // An actuator that runs as a pod may write until then.
        eventually("earlier pods are gone", async || {
            let pods = self.list::<Pod>("").await;
            check!(pods.is_empty(), "{:?} is not", pods[0].metadata.name);
            Ok(())
        })
        .await;
        for registered in &self.registered {
            self.restore(registered).await;
        }
        self.schedulable().await;
    }

    async fn restore(&self, registered: &Node) {
        let name = registered.name_any();
        let node = self.get::<Node>(&name).await;
        let labels = node.labels().keys().map(|key| (key, registered.labels().get(key)));
        let clean = json!({
            "metadata": {"labels": BTreeMap::from_iter(labels), "annotations": null, "finalizers": null},
            "spec": {"unschedulable": null, "taints": null},
        });
        self.patch::<Node>(&name, clean).await;
        // The kubelet writes its own conditions again, but would keep Sluice's.
        let conditions = node.status.and_then(|status| status.conditions).into_iter().flatten();
        let kubelets: Vec<_> =
            conditions.filter(|condition| !CONDITIONS.contains(&&*condition.type_)).collect();
        self.patch_status::<Node>(&name, json!({"conditions": kubelets})).await;
    }

    /// Brings back a node that was deleted, or whose kubelet was stopped. A kubelet registers only as it starts.
    async fn revive(&self, name: &str) {
        let node = self.find::<Node>(name).await;
        let is_deleted = node.as_ref().is_none_or(|node| node.metadata.deletion_timestamp.is_some());
        if is_deleted && node.is_some() {
            self.patch::<Node>(name, json!({"metadata": {"finalizers": null}})).await;
        }
        if is_deleted || !self.kubelet_of(name).is_running() {
            self.kubelet_of(name).respawn();
        }
        eventually("the node is registered", async || self.find::<Node>(name).await.context("it is not"))
            .await;
    }

    async fn schedulable(&self) {
        eventually("both nodes take pods", async || {
            let nodes = self.list::<Node>("").await;
            check!(nodes.len() == self.machines.len(), "{} have registered", nodes.len());
            for spec in nodes.into_iter().filter_map(|node| node.spec) {
                check!(spec.taints.is_none(), "{:?}", spec.taints);
            }
            Ok(())
        })
        .await;
    }
}

impl Deref for RealNodes {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        &self.cluster
    }
}
