//! What a request's slices should come to.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::IpAddr,
};

use sluice_names::Selector;
use sluice_proto::planner::v1::{
    AddressType, Endpoint, EndpointPort, MissingNode, ObjectRef, PlanEndpointsRequest, PlanSlicesRequest,
    Pod, PodPhase, Protocol, Service, service_port::Target,
};

use super::{AutoHints, Entry};

pub(super) const MANAGED_BY: &str = "endpointslice.kubernetes.io/managed-by";
const HEADLESS: &str = "service.kubernetes.io/headless";

#[derive(Debug, Clone)]
pub struct Expected {
    /// Without zone hints where `auto_hints` is set.
    pub entries: BTreeSet<Entry>,
    pub(super) auto_hints: Option<AutoHints>,
    pub(super) address_types: BTreeSet<AddressType>,
    pub(super) namespace: String,
    pub(super) service_name: String,
    pub(super) managers: Vec<String>,
    pub(super) labels: BTreeMap<String, String>,
    pub(super) selector: Option<String>,
    pub(super) owner_uid: Option<String>,
    pub(super) max_endpoints: usize,
    pub(super) may_create: bool,
}

/// For a complete snapshot whose annotations are valid and whose addresses are in canonical form.
pub fn expected_of_service(request: &PlanSlicesRequest) -> Expected {
    let service = request.service.clone().expect("the request has a Service");
    let policy = request.policy.clone().unwrap_or_default();
    let managed_by = if policy.managed_by.is_empty() { "sluice.dev".into() } else { policy.managed_by };
    let mut labels = labels(&service.labels, &service.name, &managed_by);
    labels.remove(HEADLESS);
    labels.extend((service.cluster_ip == "None").then(|| (HEADLESS.into(), String::new())));

    let annotation = service.annotations.get("sluice.dev/selector").filter(|_| service.selector.is_empty());
    let selector = annotation.map(|text| text.parse::<Selector>().expect("a valid selector"));
    let selects = |pod: &&Pod| match &selector {
        _ if pod.namespace != service.namespace => false,
        _ if request.pods_preselected => true,
        Some(selector) => selector.matches(&pod.labels),
        None => service.selector.iter().all(|(key, value)| pod.labels.get(key) == Some(value)),
    };
    let published = !request.unpublish
        && service.r#type != "ExternalName"
        && (selector.is_some() || !service.selector.is_empty());
    let address_types: BTreeSet<_> = service.ip_families().filter(|_| published).collect();

    let mut entries = BTreeSet::new();
    for pod in request.pods.iter().filter(selects) {
        for &family in &address_types {
            let endpoint = endpoint(request, &service, pod, family);
            entries.extend(endpoint.map(|endpoint| Entry::new(family, &ports(&service, pod), &endpoint)));
        }
    }
    Expected {
        entries,
        auto_hints: is_auto(&service).then(|| AutoHints::of(&request.nodes)),
        address_types,
        managers: [managed_by].into_iter().chain(policy.superseded_managed_by).collect(),
        labels,
        selector: annotation.cloned(),
        max_endpoints: or_100(policy.max_endpoints_per_slice),
        may_create: !service.deleting,
        namespace: service.namespace,
        service_name: service.name,
        owner_uid: Some(service.uid),
    }
}

/// For a request whose endpoints are valid, and given once in each group.
pub fn expected_of_endpoints(request: &PlanEndpointsRequest) -> Expected {
    let entries = request.groups.iter().flat_map(|group| {
        group.endpoints.iter().map(|endpoint| Entry::new(group.address_type(), &group.ports, endpoint))
    });
    Expected {
        entries: entries.collect(),
        auto_hints: None,
        address_types: request.groups.iter().map(|group| group.address_type()).collect(),
        namespace: request.namespace.clone(),
        service_name: request.service_name.clone(),
        managers: vec![request.managed_by.clone()],
        labels: labels(&request.labels, &request.service_name, &request.managed_by),
        selector: None,
        owner_uid: request.owner.as_ref().map(|owner| owner.uid.clone()),
        max_endpoints: or_100(request.max_endpoints_per_slice),
        may_create: true,
    }
}

fn endpoint(
    request: &PlanSlicesRequest,
    service: &Service,
    pod: &Pod,
    family: AddressType,
) -> Option<Endpoint> {
    let node = request.nodes.iter().find(|node| node.name == pod.node_name);
    let skips = request.policy.as_ref().is_some_and(|policy| policy.missing_node() == MissingNode::Skip);
    let lost =
        request.departed_nodes.contains(&pod.node_name) || (skips && !service.publish_not_ready_addresses);
    if [PodPhase::Succeeded, PodPhase::Failed].contains(&pod.phase()) || (node.is_none() && lost) {
        return None;
    }
    let ips = if pod.ips.is_empty() { vec![pod.ip.clone()] } else { pod.ips.clone() };
    let address = ips.into_iter().find(|ip| usable_family(ip) == Some(family))?;
    let terminating = pod.deletion_time.is_some() || pod.annotations.contains_key("sluice.dev/withdrawn");
    let ready = service.publish_not_ready_addresses || (pod.ready && !terminating);
    let zone =
        node.and_then(|node| node.labels.get("topology.kubernetes.io/zone")).and_then(|zone| some(zone));
    let prefers =
        |values: &[&str]| ready && !is_auto(service) && values.contains(&&*service.traffic_distribution);
    Some(Endpoint {
        addresses: vec![address],
        ready: Some(ready),
        serving: Some(pod.ready),
        terminating: Some(terminating),
        hostname: some(&pod.hostname).filter(|_| pod.subdomain == service.name),
        node_name: some(&pod.node_name),
        zone_hints: Vec::from_iter(
            zone.clone().filter(|_| prefers(&["PreferClose", "PreferSameZone", "PreferSameNode"])),
        ),
        node_hints: Vec::from_iter(some(&pod.node_name).filter(|_| prefers(&["PreferSameNode"]))),
        zone,
        target_ref: Some(ObjectRef {
            api_version: String::new(),
            kind: "Pod".into(),
            namespace: pod.namespace.clone(),
            name: pod.name.clone(),
            uid: pod.uid.clone(),
        }),
    })
}

fn ports(service: &Service, pod: &Pod) -> Vec<EndpointPort> {
    let mut ports = Vec::new();
    for port in &service.ports {
        let protocol = port.protocol().max(Protocol::Tcp);
        let number = match &port.target {
            None => Some(port.port),
            Some(Target::TargetPort(number)) => Some(*number),
            Some(Target::TargetPortName(name)) => (pod.ports.iter())
                .find(|its| its.name == *name && its.protocol().max(Protocol::Tcp) == protocol)
                .map(|its| its.port),
        };
        let (name, app_protocol) = (port.name.clone(), port.app_protocol.clone());
        ports.extend(number.map(|_| EndpointPort {
            name,
            protocol: protocol.into(),
            port: number,
            app_protocol,
        }));
    }
    ports
}

fn usable_family(ip: &str) -> Option<AddressType> {
    let special =
        ["127.", "169.254.", "224.0.0.", "fe80:", "ff02:"].iter().any(|prefix| ip.starts_with(prefix));
    match ip.parse::<IpAddr>().ok()? {
        ip if special || ip.is_loopback() || ip.is_unspecified() => None,
        IpAddr::V4(_) => Some(AddressType::Ipv4),
        IpAddr::V6(_) => Some(AddressType::Ipv6),
    }
}

/// Whether the Service asks for `topology-mode: Auto`.
pub fn is_auto(service: &Service) -> bool {
    let keys = ["service.kubernetes.io/topology-aware-hints", "service.kubernetes.io/topology-mode"];
    keys.iter()
        .find_map(|key| service.annotations.get(*key))
        .is_some_and(|mode| mode == "Auto" || mode == "auto")
}

fn labels(
    given: &BTreeMap<String, String>,
    service_name: &str,
    managed_by: &str,
) -> BTreeMap<String, String> {
    let mut labels = given.clone();
    labels.insert("kubernetes.io/service-name".into(), service_name.into());
    labels.insert(MANAGED_BY.into(), managed_by.into());
    labels
}

fn some(text: &str) -> Option<String> {
    (!text.is_empty()).then(|| text.into())
}

fn or_100(max: u32) -> usize {
    if max == 0 { 100 } else { max as usize }
}
