//! A control plane with the real workload controllers, and Sluice doing both of its jobs.

use super::provider::HungProvider;
use crate::{Cluster, ClusterOptions, Process, Proxy, Server, node, planner};

/// Where the replacements of drained pods start.
pub(super) const SPARE_NODE: &str = "spare";

pub struct Site {
    pub actuator: Server,
    pub planner: Server,
    pub(super) provider: HungProvider,
    /// The actuator reaches the API server through it.
    pub(super) proxy: Proxy,
    _controllers: Process,
    pub cluster: Cluster,
}

impl Site {
    pub async fn start(options: ClusterOptions, actuator_args: &[&str]) -> Self {
        let cluster = Cluster::start_with(options).await;
        let controllers = cluster.controller_manager(
            "deployment-controller,replicaset-controller,disruption-controller",
            &["--kube-api-qps=500", "--kube-api-burst=500"],
        );
        cluster.create(node(SPARE_NODE)).await;
        // The planner hangs up on a caller that does not read for this long, which would end that fault early.
        let planner = planner().flag("request-timeout", "10m").start().await;
        let (proxy, provider) = (cluster.proxy(), HungProvider::start());
        let actuator = (cluster.actuator().planner(&planner).kubeconfig(proxy.kubeconfig()))
            .args(["--services=all", "--withdraw-delay=0s"])
            .flag("instance-provider", provider.url())
            .args(actuator_args);
        Self {
            actuator: actuator.start().await,
            planner,
            provider,
            proxy,
            _controllers: controllers,
            cluster,
        }
    }
}
