//! One Service in a small cluster that changes at random. Names and addresses come from small pools, so
//! that they are reused.

use std::collections::BTreeSet;

use fastrand::Rng;
use sluice_names as names;
use sluice_proto::{
    Timestamp,
    planner::v1::{
        AddressType::{Ipv4, Ipv6},
        ContainerPort, Node, PlanSlicesRequest, Pod, PodPhase, Protocol, Service, ServicePort, SlicePolicy,
        service_port::Target,
    },
};
use sluice_tests::checker::Store;

use crate::properties::{one_in, pick, tamper::tamper};

const PODS: u32 = 24;
const NODES: u32 = 5;

#[derive(Clone)]
pub(crate) struct World {
    pub service: Service,
    pub policy: SlicePolicy,
    pub pods: Vec<Pod>,
    pub nodes: Vec<Node>,
    pub departed: Vec<String>,
    pub store: Store,
    unpublish: bool,
    /// Whether every pod and Node is regular enough for Auto hints to come on.
    tidy: bool,
}

impl World {
    pub(crate) fn new(rng: &mut Rng) -> Self {
        let mut world = Self {
            service: Service {
                namespace: "shop".into(),
                name: "web".into(),
                uid: "web-0".into(),
                selector: [("app".into(), "web".into())].into(),
                cluster_ip: "10.96.0.9".into(),
                ip_families: vec![Ipv4.into()],
                ports: service_ports(rng),
                ..Service::default()
            },
            policy: SlicePolicy { max_endpoints_per_slice: rng.u32(1..8), ..SlicePolicy::default() },
            pods: Vec::new(),
            nodes: Vec::new(),
            departed: Vec::new(),
            store: Store::default(),
            unpublish: false,
            tidy: rng.bool(),
        };
        if world.tidy && rng.bool() {
            world.service.annotations.insert(names::TOPOLOGY_MODE.into(), "Auto".into());
        }
        world.nodes = (0..NODES).map(|number| world.node(rng, number)).collect();
        (0..rng.u32(..40)).for_each(|_| drop(world.change_pod(rng)));
        (0..rng.u32(..3)).for_each(|_| world.change_service(rng));
        world
    }

    pub(crate) fn request(&self) -> PlanSlicesRequest {
        PlanSlicesRequest {
            service: Some(self.service.clone()),
            pods: self.pods.clone(),
            nodes: self.nodes.clone(),
            departed_nodes: self.departed.clone(),
            slices: self.store.slices().cloned().collect(),
            unpublish: self.unpublish,
            policy: Some(self.policy.clone()),
            ..PlanSlicesRequest::default()
        }
    }

    pub(crate) fn change_anything(&mut self, rng: &mut Rng) {
        for _ in 0..rng.u32(1..6) {
            match rng.u32(..10) {
                0..=4 => drop(self.change_pod(rng)),
                5 => drop(self.change_node(rng)),
                6 | 7 => self.change_service(rng),
                _ => tamper(&mut self.store, rng),
            }
        }
    }

    /// Returns the pod's name.
    pub(crate) fn change_pod(&mut self, rng: &mut Rng) -> String {
        let number = rng.u32(..PODS);
        let fresh = self.pod(rng, number);
        let name = fresh.name.clone();
        let Some(index) = self.pods.iter().position(|pod| pod.name == name) else {
            self.pods.push(fresh);
            return name;
        };
        let pod = &mut self.pods[index];
        match rng.u32(..12) {
            0..=2 => pod.ready ^= true,
            3 => pod.deletion_time = Some(Timestamp::default()),
            4 => drop(pod.annotations.insert(names::WITHDRAWN.into(), "now".into())),
            5 => pod.set_phase(pick(rng, &[PodPhase::Failed, PodPhase::Succeeded, PodPhase::Pending])),
            6 => pod.labels = fresh.labels,
            7 | 8 => drop(self.pods.remove(index)),
            _ => *pod = fresh,
        }
        name
    }

    /// Returns the names of the Node's pods.
    pub(crate) fn change_node(&mut self, rng: &mut Rng) -> BTreeSet<String> {
        let number = rng.u32(..NODES);
        let node = self.node(rng, number);
        let pods =
            self.pods.iter().filter(|pod| pod.node_name == node.name).map(|pod| pod.name.clone()).collect();
        self.nodes.retain(|other| other.name != node.name);
        self.departed.retain(|name| *name != node.name);
        if one_in(rng, 4) {
            self.departed.push(node.name)
        } else {
            self.nodes.push(node)
        }
        pods
    }

    fn change_service(&mut self, rng: &mut Rng) {
        let Self { service, policy, .. } = self;
        match rng.u32(..16) {
            0..=2 => service.ports = service_ports(rng),
            3 => {
                let families = pick(rng, &[&[Ipv4][..], &[Ipv6], &[Ipv4, Ipv6], &[Ipv6, Ipv4]]);
                service.ip_families = families.iter().map(|family| *family as i32).collect();
            }
            4 => service.publish_not_ready_addresses ^= true,
            5 => service.cluster_ip = pick(rng, &["None", "10.96.0.9"]).into(),
            6 => {
                let key =
                    pick(rng, &["team", "tier", names::MANAGED_BY, names::SERVICE_NAME, names::HEADLESS]);
                service.labels = [(key.into(), pick(rng, &["a", "b"]).into())].into();
            }
            7 => {
                let values = ["", "PreferClose", "PreferSameZone", "PreferSameNode", "Unheard"];
                service.traffic_distribution = pick(rng, &values).into();
            }
            8 => {
                let key = pick(rng, &[names::TOPOLOGY_MODE, names::TOPOLOGY_AWARE_HINTS]);
                service.annotations.insert(key.into(), pick(rng, &["Auto", "auto", "Disabled"]).into());
            }
            9 => service.uid = format!("web-{}", rng.u32(..)),
            10 => {
                service.selector.clear();
                let selector = pick(rng, &["app in (web, api)", "app,track!=canary"]);
                service.annotations.insert(names::SELECTOR.into(), selector.into());
            }
            11 => service.selector = [("app".into(), pick(rng, &["web", "web", "api"]).into())].into(),
            12 => policy.max_endpoints_per_slice = rng.u32(..8),
            13 => policy.missing_node = rng.i32(0..3),
            14 => {
                let mut managers = [names::MANAGED_BY_SLUICE, names::MANAGED_BY_UPSTREAM].map(String::from);
                rng.shuffle(&mut managers);
                let [current, former] = managers;
                (policy.managed_by, policy.superseded_managed_by) = (current, vec![former]);
            }
            _ => {
                self.unpublish = one_in(rng, 4);
                service.r#type = if one_in(rng, 4) { "ExternalName" } else { "ClusterIP" }.into();
            }
        }
    }

    fn pod(&self, rng: &mut Rng, number: u32) -> Pod {
        // Pods on the host's network share an address.
        let host = if one_in(rng, 6) { rng.u32(1..4) } else { number + 1 };
        let (v4, v6) = (format!("10.1.0.{host}"), format!("fd00::{host}"));
        let (ips, ip) = match rng.u32(..16) {
            0 => (vec![], String::new()),
            1 => (vec![], v4),
            2 => (vec![v4], String::new()),
            3 => (vec![pick(rng, &["127.0.0.1", "169.254.1.1", "nonsense"]).into(), v6], String::new()),
            4 => (vec![v6, v4], String::new()),
            _ => (vec![v4, v6], String::new()),
        };
        let port = ContainerPort {
            name: pick(rng, &["http", "http", "http", "other"]).into(),
            protocol: pick(rng, &[Protocol::Unspecified, Protocol::Tcp, Protocol::Tcp, Protocol::Udp]).into(),
            port: pick(rng, &[8080, 8080, 8081]),
        };
        let labels = [
            ("app", if one_in(rng, 8) { "api" } else { "web" }),
            ("track", pick(rng, &["stable", "canary"])),
        ];
        Pod {
            namespace: if one_in(rng, 20) { "elsewhere" } else { "shop" }.into(),
            name: format!("pod-{number}"),
            uid: format!("uid-{}", rng.u32(..)),
            labels: labels.map(|(key, value)| (key.into(), value.into())).into(),
            node_name: format!("node-{}", rng.u32(..NODES + u32::from(!self.tidy))),
            hostname: pick(rng, &["", "host"]).into(),
            subdomain: pick(rng, &["", "web", "api"]).into(),
            ports: vec![port],
            phase: PodPhase::Running.into(),
            ready: !one_in(rng, 6),
            ips,
            ip,
            ..Pod::default()
        }
    }

    fn node(&self, rng: &mut Rng, number: u32) -> Node {
        let zone = if one_in(rng, 4) { rng.u32(..3) } else { number % 3 };
        let zone = (self.tidy || !one_in(rng, 4)).then(|| (names::ZONE.into(), format!("zone-{zone}")));
        let role = one_in(rng, 10).then(|| ("node-role.kubernetes.io/control-plane".into(), String::new()));
        Node {
            name: format!("node-{number}"),
            labels: zone.into_iter().chain(role).collect(),
            ready: !one_in(rng, 10),
            allocatable_cpu_millis: pick(rng, &[2000, 4000, 4000, 7900]),
            ..Node::default()
        }
    }
}

fn service_ports(rng: &mut Rng) -> Vec<ServicePort> {
    let names = pick(rng, &[&[][..], &[""], &["web"], &["web", "admin"]]);
    let named = Some(Target::TargetPortName("http".into()));
    let port = |name: &&str| ServicePort {
        name: (*name).into(),
        protocol: pick(rng, &[Protocol::Unspecified, Protocol::Tcp, Protocol::Udp, Protocol::Sctp]).into(),
        port: 80,
        target: pick(rng, &[None, Some(Target::TargetPort(8080)), named.clone(), named.clone()]),
        app_protocol: one_in(rng, 4).then(|| "kubernetes.io/h2c".into()),
    };
    names.iter().map(port).collect()
}
