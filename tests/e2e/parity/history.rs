//! Random changes to a few Services, the pods that they share, their Nodes and their slices.

use std::collections::BTreeSet;

use fastrand::Rng;
use k8s_openapi::api::{
    core::v1::{Node, Pod, Service},
    discovery::v1::EndpointSlice,
};
use kube::{
    ResourceExt,
    api::{DeleteParams, Patch, PatchParams},
};
use serde_json::{Value, json};
use sluice_names as names;
use sluice_tests::{Scope, node, pod, service};

pub(crate) const SERVICES: [&str; 3] = ["first", "second", "third"];
const PODS: u32 = 14;
const NODES: u32 = 4;

pub(crate) struct History<'a> {
    cluster: &'a Scope,
    ns: &'a Scope,
    seed: u64,
    rng: Rng,
    departed: BTreeSet<String>,
}

impl<'a> History<'a> {
    pub(crate) async fn start(cluster: &'a Scope, ns: &'a Scope, seed: u64) -> Self {
        let mut history = Self { cluster, ns, seed, rng: Rng::with_seed(seed), departed: BTreeSet::new() };
        for number in 0..NODES {
            history.create_node(number).await;
        }
        for number in 0..PODS - 2 {
            history.create_pod(number).await;
        }
        for name in SERVICES {
            history.create_service(name).await;
        }
        history
    }

    pub(crate) fn departed(&self) -> Vec<String> {
        self.departed.iter().cloned().collect()
    }

    /// A few changes with no pause between them.
    pub(crate) async fn change(&mut self) {
        for _ in 0..self.rng.u32(1..5) {
            match self.rng.u32(..12) {
                0..=5 => self.change_pod().await,
                6..=9 => self.change_service().await,
                10 => self.change_node().await,
                _ => self.tamper().await,
            }
        }
    }

    /// Nodes count towards every Service's Auto hints, so none may outlive its history.
    pub(crate) async fn end(self) {
        for name in SERVICES {
            self.ns.delete::<Service>(name).await;
        }
        for node in self.cluster.list::<Node>("").await {
            self.cluster.delete::<Node>(&node.name_any()).await;
        }
    }

    async fn change_pod(&mut self) {
        let (ns, number) = (self.ns, self.rng.u32(..PODS));
        let name = &format!("pod-{number}");
        if ns.find::<Pod>(name).await.is_none() {
            return self.create_pod(number).await;
        }
        match self.rng.u32(..11) {
            0..=3 => ns.set_ready(name, self.rng.bool()).await,
            4 => ns.delete::<Pod>(name).await,
            5 => ns.delete_now::<Pod>(name).await,
            6 => drop(ns.label::<Pod>(name, "app", self.pick(&["web", "api"])).await),
            7 => drop(ns.label::<Pod>(name, "track", self.pick(&[None, Some("canary")])).await),
            8 => drop(
                ns.patch_status::<Pod>(name, json!({"phase": self.pick(&["Failed", "Succeeded"])})).await,
            ),
            _ => {
                ns.delete_now::<Pod>(name).await;
                self.create_pod(number).await;
            }
        }
    }

    async fn create_pod(&mut self, number: u32) {
        // Now and then a Node that never existed, or an address that another pod has.
        let node = if self.one_in(15) { NODES } else { self.rng.u32(..NODES) };
        let host = if self.one_in(8) { self.rng.u32(1..4) } else { number + 1 };
        let (v4, v6) = (&*format!("10.1.0.{host}"), &*format!("fd00::{host}"));
        let ips =
            self.pick(&[vec![v4, v6], vec![v4, v6], vec![v4, v6], vec![v6, v4], vec![v4], vec![v6], vec![]]);
        let ports = json!([{
            "name": self.pick(&["serve", "serve", "serve", "other"]),
            "protocol": self.pick(&["TCP", "TCP", "TCP", "UDP"]),
            "containerPort": self.pick(&[8001, 8001, 8002]),
        }]);
        let mut pod = pod(&format!("pod-{number}"))
            .label("app", self.pick(&["web", "web", "web", "web", "api"]))
            .label("track", self.pick(&["stable", "canary"]))
            .on(&self.node_name(node))
            .spec(json!({"hostname": self.pick(&[None, Some("host")]), "subdomain": self.pick(&SERVICES)}))
            .running(&ips, !self.one_in(6));
        pod = match self.rng.u32(..6) {
            // A sidecar's ports count, and those of a plain init container do not.
            kind @ (0 | 1) => pod.spec(json!({"initContainers": [
                {"name": "init", "image": "localhost/init:1", "ports": ports, "restartPolicy": (kind == 0).then_some("Always")},
            ]})),
            _ => pod.container(json!({"ports": ports})),
        };
        self.ns.create(pod).await;
    }

    async fn change_service(&mut self) {
        let name = self.pick(&SERVICES);
        let patch = match self.rng.u32(..10) {
            0 | 1 => json!({"spec": {"ports": self.ports()}}),
            2 => json!({"spec": {"publishNotReadyAddresses": self.rng.bool()}}),
            3 => json!({"spec": {"ipFamilyPolicy": self.pick(&["SingleStack", "RequireDualStack"])}}),
            4 => {
                let key = self.pick(&["team", "tier", names::HEADLESS, names::MANAGED_BY]);
                json!({"metadata": {"labels": {key: self.pick(&[None, Some("a"), Some("b")])}}})
            }
            5 => json!({"spec": {"trafficDistribution": self.distribution()}}),
            6 => {
                // The API server refuses the two annotations if they differ.
                let mode = self.pick(&[None, Some("Auto"), Some("auto"), Some("Disabled")]);
                let (new, old) = self.pick(&[(mode, None), (None, mode), (mode, mode)]);
                let annotations = json!({names::TOPOLOGY_MODE: new, names::TOPOLOGY_AWARE_HINTS: old});
                json!({"metadata": {"annotations": annotations}})
            }
            7 if self.one_in(4) => json!({"spec": {"selector": null}}),
            7 => json!({"spec": {"selector": {"app": "web", "track": self.pick(&[None, Some("canary")])}}}),
            _ => {
                self.ns.delete::<Service>(name).await;
                return self.create_service(name).await;
            }
        };
        self.ns.patch::<Service>(name, patch).await;
    }

    async fn create_service(&mut self, name: &str) {
        let families =
            self.pick(&[&["IPv4"][..], &["IPv4"], &["IPv6"], &["IPv4", "IPv6"], &["IPv6", "IPv4"]]);
        let mut service = service(name).selects("app", "web").ports(self.ports()).spec(json!({
            "ipFamilies": families,
            "ipFamilyPolicy": if families.len() == 1 { "SingleStack" } else { "RequireDualStack" },
            "trafficDistribution": self.distribution(),
        }));
        if self.one_in(3) {
            service = service.annotation(names::TOPOLOGY_MODE, "Auto");
        }
        service = match self.rng.u32(..6) {
            0 => service.headless(),
            1 => service.headless().ports(json!([])),
            _ => service,
        };
        self.ns.create(service).await;
    }

    fn ports(&mut self) -> Value {
        let count = self.rng.u32(1..4);
        let port = |number| {
            json!({
                "name": format!("port-{number}"),
                "port": 80 + number,
                "protocol": self.pick(&["TCP", "TCP", "TCP", "UDP", "SCTP"]),
                "targetPort": self.pick(&[json!(null), json!(8080), json!("serve"), json!("serve")]),
                "appProtocol": self.pick(&[None, None, Some("kubernetes.io/h2c")]),
            })
        };
        (0..count).map(port).collect()
    }

    fn distribution(&mut self) -> Option<&'static str> {
        self.pick(&[None, None, Some("PreferClose"), Some("PreferSameZone"), Some("PreferSameNode")])
    }

    async fn change_node(&mut self) {
        let number = self.rng.u32(..NODES);
        let name = self.node_name(number);
        if self.departed.remove(&name) {
            return self.create_node(number).await;
        }
        match self.rng.u32(..4) {
            0 => {
                self.cluster.delete::<Node>(&name).await;
                self.departed.insert(name);
            }
            1 => {
                let ready = json!({"type": "Ready", "status": self.pick(&["True", "False"])});
                self.cluster.patch_status::<Node>(&name, json!({"conditions": [ready]})).await;
            }
            _ => {
                let zone = self.pick(&[None, Some("zone-0"), Some("zone-1"), Some("zone-2")]);
                self.cluster.label::<Node>(&name, names::ZONE, zone).await;
            }
        }
    }

    async fn create_node(&mut self, number: u32) {
        let mut node = node(&self.node_name(number))
            .zone(&format!("zone-{}", number % 3))
            .cpu(self.pick(&["2", "4", "3900m"]));
        if self.one_in(10) {
            node = node.label("node-role.kubernetes.io/control-plane", "");
        }
        self.cluster.create(node).await;
    }

    /// Does the same harm to one slice of each controller's.
    async fn tamper(&mut self) {
        let (service, which) = (self.pick(&SERVICES), self.rng.usize(..));
        let edit = self.pick(&[
            None,
            Some(json!({"endpoints": []})),
            Some(json!({"ports": [{"name": "stray", "port": 1}]})),
            Some(json!({"metadata": {"labels": {"stray": "label"}}})),
        ]);
        let api = self.ns.api::<EndpointSlice>();
        for manager in [names::MANAGED_BY_SLUICE, names::MANAGED_BY_UPSTREAM] {
            let selector = format!("{}={service},{}={manager}", names::SERVICE_NAME, names::MANAGED_BY);
            let slices = self.ns.list::<EndpointSlice>(&selector).await;
            let Some(name) = slices.get(which % slices.len().max(1)).map(ResourceExt::name_any) else {
                continue;
            };
            let result = match &edit {
                Some(edit) => api.patch(&name, &PatchParams::default(), &Patch::Merge(edit)).await.map(drop),
                None => api.delete(&name, &DeleteParams::default()).await.map(drop),
            };
            // Its controller may just have deleted it.
            let is_gone = matches!(&result, Err(kube::Error::Api(status)) if status.code == 404);
            assert!(result.is_ok() || is_gone, "{result:?}");
        }
    }

    fn node_name(&self, number: u32) -> String {
        format!("node-{}-{number}", self.seed)
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())].clone()
    }

    fn one_in(&mut self, odds: u32) -> bool {
        self.rng.u32(..odds) == 0
    }
}
