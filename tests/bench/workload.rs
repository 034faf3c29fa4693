//! The cluster under test: one namespace with one large Service and many Services of ten pods.

use std::ops::Range;

use futures::{StreamExt, stream};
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
        (self.pods / 30).clamp(1, 10_000)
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
        node(&node_name(index)).zone(["zone-a", "zone-b", "zone-c"][index % 3])
    }

    pub(crate) fn service(self, index: usize) -> Builder<Service> {
        service(&app(index)).selects("app", &app(index)).label("app", &app(index))
    }

    pub(crate) fn pod_name(self, index: usize) -> String {
        format!("pod-6d4cf56db6-{index:06}")
    }

    /// What tells pods apart: name, app, node and address. Each is of the same length for every pod.
    pub(crate) fn particulars(self, index: usize) -> [String; 4] {
        let service = index.checked_sub(self.large).map_or(0, |small| 1 + small / SMALL_SERVICE);
        let [a, b, c] = [index / 10_000, index / 100 % 100, index % 100].map(|octet| 100 + octet);
        [self.pod_name(index), app(service), node_name(index % self.nodes()), format!("10.{a}.{b}.{c}")]
    }

    /// A ready pod of ordinary weight: twelve variables, resources, a probe and a volume.
    pub(crate) fn pod(self, index: usize) -> Builder<Pod> {
        let variable = |n| json!({"name": format!("SETTING_{n}"), "value": format!("value-of-setting-{n}")});
        let resources = json!({"cpu": "100m", "memory": "128Mi"});
        let [name, app, node, address] = self.particulars(index);
        pod(&name)
            .label("app", &app)
            .label("pod-template-hash", "6d4cf56db6")
            .on(&node)
            .port("http", 8080)
            .container(json!({
                "env": (0..12).map(variable).collect::<Value>(),
                "resources": {"requests": resources, "limits": resources},
                "readinessProbe": {"httpGet": {"path": "/ready", "port": 8080}},
                "volumeMounts": [{"name": "scratch", "mountPath": "/scratch"}],
            }))
            .spec(json!({"volumes": [{"name": "scratch", "emptyDir": {}}]}))
            .ready_at(&address)
    }
}

fn app(service: usize) -> String {
    format!("app-{service:05}")
}

fn node_name(index: usize) -> String {
    format!("node-{index:05}")
}

/// Some of the pods, the same ones on every run.
pub(crate) fn sample(pods: Range<usize>, count: usize) -> Vec<usize> {
    let mut pods: Vec<_> = pods.collect();
    fastrand::Rng::with_seed(1).shuffle(&mut pods);
    pods.truncate(count);
    pods
}

pub(crate) async fn concurrently<T>(items: impl IntoIterator<Item = T>, work: impl AsyncFn(T)) {
    stream::iter(items).for_each_concurrent(16, |item| work(item)).await;
}
