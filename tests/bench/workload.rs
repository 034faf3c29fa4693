//! The cluster under test: one namespace with one large Service and many Services of ten pods.

use std::{net::Ipv4Addr, ops::Range};

use k8s_openapi::api::core::v1::{Node, Pod, Service};
use serde_json::{Value, json};
use sluice_tests::{Builder, node, pod, service};

pub(crate) const NAMESPACE: &str = "default";
const SMALL_SERVICE: usize = 10;

#[derive(Debug, Clone, Copy)]
pub(crate) struct Workload {
    pub(crate) pods: usize,
    /// How many of the pods back the large Service.
    pub(crate) large: usize,
}

impl Workload {
    pub(crate) fn nodes(self) -> usize {
        (self.pods / 30).max(1)
    }

    pub(crate) fn services(self) -> usize {
        1 + (self.pods - self.large).div_ceil(SMALL_SERVICE)
    }

    pub(crate) fn large_pods(self) -> Range<usize> {
        0..self.large
    }

    pub(crate) fn small_pods(self) -> Range<usize> {
        self.large..self.pods
    }

    pub(crate) fn node(self, index: usize) -> Builder<Node> {
        node(&format!("node-{index}")).zone(["zone-a", "zone-b", "zone-c"][index % 3])
    }

    pub(crate) fn service(self, index: usize) -> Builder<Service> {
        service(&app(index)).selects("app", &app(index)).label("app", &app(index))
    }

    pub(crate) fn pod_name(self, index: usize) -> String {
        format!("{}-6d4cf56db6-{index:06}", self.app_of(index))
    }

    /// A ready pod of ordinary weight: twelve variables, resources, a probe and a volume.
    pub(crate) fn pod(self, index: usize) -> Builder<Pod> {
        let variable = |n| json!({"name": format!("SETTING_{n}"), "value": format!("value-of-setting-{n}")});
        let resources = json!({"cpu": "100m", "memory": "128Mi"});
        pod(&self.pod_name(index))
            .label("app", &self.app_of(index))
            .label("pod-template-hash", "6d4cf56db6")
            .on(&format!("node-{}", index % self.nodes()))
            .port("http", 8080)
            .container(json!({
                "env": (0..12).map(variable).collect::<Value>(),
                "resources": {"requests": resources, "limits": resources},
                "readinessProbe": {"httpGet": {"path": "/ready", "port": 8080}},
                "volumeMounts": [{"name": "scratch", "mountPath": "/scratch"}],
            }))
            .spec(json!({"volumes": [{"name": "scratch", "emptyDir": {}}]}))
            .ready_at(&Ipv4Addr::from_bits(0x0a40_0001 + index as u32).to_string())
    }

    fn app_of(self, pod: usize) -> String {
        app(pod.checked_sub(self.large).map_or(0, |small| 1 + small / SMALL_SERVICE))
    }
}

fn app(service: usize) -> String {
    if service == 0 { "large".into() } else { format!("small-{service}") }
}

/// Some of the pods, the same ones on every run.
pub(crate) fn sample(pods: Range<usize>, count: usize) -> Vec<usize> {
    let mut pods: Vec<_> = pods.collect();
    fastrand::Rng::with_seed(1).shuffle(&mut pods);
    pods.truncate(count);
    pods
}
