//! Refuses a request that is malformed or too large, naming the field.

use std::{collections::BTreeMap, ops::RangeInclusive, sync::LazyLock};

use ipnet::IpNet;
use jiff::Timestamp;
use sluice_names::{
    self as names,
    syntax::{is_dns_label, is_label_key, is_label_value, is_subdomain, quoted},
};
use sluice_proto::planner::v1::{
    AddressType, MissingNode, Node, PlanEndpointsRequest, PlanSlicesRequest, Protocol, Scope, Service,
    SlicePolicy, SliceWrite, service_port::Target,
};

use super::{
    borrowed::{Pod, Slice},
    hash::{Map, Set},
    ports::{PORT_NUMBERS, target_name},
};
use crate::InvalidRequest;

// The API server's own limits.
const MAX_ENDPOINTS_PER_SLICE: usize = 1_000;
const MAX_PORTS: usize = 20_000;
// Ours, each several times what a cluster of 150,000 pods needs. slices.proto states them.
const MAX_PODS: usize = 500_000;
const MAX_ENDPOINTS: usize = 1_000_000;
const MAX_NODES: usize = 100_000;
const MAX_SLICES: usize = 500_000;
const MAX_POLICY_ENTRIES: usize = 1_000;
// These bound what grows as a product of two lists, so that a small request cannot cost much.
const MAX_COMPARISONS: usize = 1_000_000_000;
const MAX_PLAN_BYTES: usize = 512 << 20;

type Checked<T = ()> = Result<T, InvalidRequest>;

/// A PlanSlices request that has passed. No two objects of a kind share a name.
pub(super) struct Snapshot<'a> {
    pub request: &'a PlanSlicesRequest,
    pub service: &'a Service,
    pub policy: &'a SlicePolicy,
    pub pods: Vec<&'a Pod<'a>>,
    pub nodes: Vec<&'a Node>,
    /// Those of the Service's namespace, by name.
    pub slices: Vec<&'a Slice<'a>>,
    pub networks: Vec<(&'a str, IpNet)>,
    pub trigger_time: Option<Timestamp>,
}

pub(super) fn slices_request<'a>(
    request: &'a PlanSlicesRequest,
    pods: &'a [Pod],
    slices: &'a [Slice],
) -> Checked<Snapshot<'a>> {
    static DEFAULT_POLICY: LazyLock<SlicePolicy> = LazyLock::new(SlicePolicy::default);
    let service = request.service.as_ref().ok_or_else(|| InvalidRequest::new("service", "is required"))?;
    let policy = request.policy.as_ref().unwrap_or(&DEFAULT_POLICY);
    text("service.namespace", &service.namespace, is_dns_label, "namespace")?;
    if request.unpublish {
        // The name may come from a slice's label, and need not be one that a Service could have.
        required("service.name", &service.name)?;
    } else {
        published_service(service)?;
    }
    ensure(Scope::try_from(request.scope).is_ok(), || "scope".into(), "is not a known scope")?;
    at_most("pods", pods.len(), MAX_PODS)?;
    at_most("nodes", request.nodes.len(), MAX_NODES)?;
    at_most("departed_nodes", request.departed_nodes.len(), MAX_NODES)?;
    at_most("taken_names", request.taken_names.len(), MAX_SLICES)?;
    comparisons(request, service, pods)?;
    Ok(Snapshot {
        request,
        service,
        policy,
        networks: self::policy(policy)?,
        pods: distinct("pods", pods, |pod| (pod.namespace, pod.name))?,
        nodes: distinct("nodes", &request.nodes, |node| ("", &node.name))?,
        slices: self::slices(slices, &service.namespace, request.scope())?,
        trigger_time: trigger_time(request.trigger_time)?,
    })
}

/// The slices of the request's namespace, by name, and the trigger time.
pub(super) fn endpoints_request<'a>(
    request: &PlanEndpointsRequest,
    slices: &'a [Slice],
) -> Checked<(Vec<&'a Slice<'a>>, Option<Timestamp>)> {
    text("namespace", &request.namespace, is_dns_label, "namespace")?;
    text("service_name", &request.service_name, is_dns_label, "Service name")?;
    text("managed_by", &request.managed_by, is_label_value, "label value")?;
    if let Some(owner) = &request.owner {
        required("owner.api_version", &owner.api_version)?;
        required("owner.kind", &owner.kind)?;
        required("owner.name", &owner.name)?;
        required("owner.uid", &owner.uid)?;
    }
    let starts_a_name =
        request.name_prefix.len() <= 200 && is_subdomain(&format!("{}0", request.name_prefix));
    ensure(
        starts_a_name,
        || "name_prefix".into(),
        "must be the start of a DNS subdomain, in at most 200 characters",
    )?;
    labels("labels", &request.labels)?;
    at_most("max_endpoints_per_slice", request.max_endpoints_per_slice as usize, MAX_ENDPOINTS_PER_SLICE)?;
    at_most("taken_names", request.taken_names.len(), MAX_SLICES)?;
    at_most("groups", request.groups.len(), MAX_SLICES)?;
    at_most(
        "groups.endpoints",
        request.groups.iter().map(|group| group.endpoints.len()).sum(),
        MAX_ENDPOINTS,
    )?;
    for (i, group) in request.groups.iter().enumerate() {
        ensure(
            group.address_type() != AddressType::Unspecified,
            || format!("groups[{i}].address_type"),
            "is required",
        )?;
        let each =
            group.ports.iter().map(|port| (port.name.as_str(), port.protocol, port.port, &port.app_protocol));
        ports(&format!("groups[{i}].ports"), each)?;
    }
    Ok((self::slices(slices, &request.namespace, Scope::Complete)?, trigger_time(request.trigger_time)?))
}

fn published_service(service: &Service) -> Checked {
    text("service.name", &service.name, is_dns_label, "Service name")?;
    required("service.uid", &service.uid)?;
    labels("service.labels", &service.labels)?;
    for (i, family) in service.ip_families.iter().enumerate() {
        let is_ip = matches!(AddressType::try_from(*family), Ok(AddressType::Ipv4 | AddressType::Ipv6));
        ensure(is_ip, || format!("service.ip_families[{i}]"), "must be IPv4 or IPv6")?;
    }
    // Kubernetes checks appProtocol by the same rule in a Service as in a slice.
    let each = service
        .ports
        .iter()
        .map(|port| (port.name.as_str(), port.protocol, Some(port.port), &port.app_protocol));
    ports("service.ports", each)?;
    for (i, port) in service.ports.iter().enumerate() {
        let in_range =
            !matches!(port.target, Some(Target::TargetPort(n)) if n != 0 && !PORT_NUMBERS.contains(&n));
        ensure(in_range, || format!("service.ports[{i}].target_port"), "must be from 1 to 65535")?;
    }
    Ok(())
}

/// Each port is its name, protocol, number and application protocol.
fn ports<'a>(
    field: &str,
    ports: impl ExactSizeIterator<Item = (&'a str, i32, Option<i32>, &'a Option<String>)>,
) -> Checked {
    at_most(field, ports.len(), MAX_PORTS)?;
    let mut seen = Set::default();
    for (i, (name, protocol, number, app_protocol)) in ports.enumerate() {
        let check = |holds, part, problem| ensure(holds, || format!("{field}[{i}].{part}"), problem);
        check(name.is_empty() || is_dns_label(name), "name", "must be a DNS label")?;
        check(seen.insert(name), "name", "is the name of an earlier port")?;
        check(Protocol::try_from(protocol).is_ok(), "protocol", "is not a known protocol")?;
        check(number.is_none_or(|number| PORT_NUMBERS.contains(&number)), "port", "must be from 1 to 65535")?;
        check(
            app_protocol.as_deref().is_none_or(is_label_key),
            "app_protocol",
            "must have the form of a label key",
        )?;
    }
    Ok(())
}

fn policy(policy: &SlicePolicy) -> Checked<Vec<(&str, IpNet)>> {
    ensure(is_label_value(&policy.managed_by), || "policy.managed_by".into(), "is not a valid label value")?;
    let is_known = MissingNode::try_from(policy.missing_node).is_ok();
    ensure(is_known, || "policy.missing_node".into(), "is not a known choice")?;
    at_most(
        "policy.max_endpoints_per_slice",
        policy.max_endpoints_per_slice as usize,
        MAX_ENDPOINTS_PER_SLICE,
    )?;
    at_most("policy.superseded_managed_by", policy.superseded_managed_by.len(), MAX_POLICY_ENTRIES)?;
    at_most("policy.networks", policy.networks.len(), MAX_POLICY_ENTRIES)?;
    let mut networks = Vec::new();
    for (i, network) in policy.networks.iter().enumerate() {
        ensure(!network.name.is_empty(), || format!("policy.networks[{i}].name"), "is required")?;
        let not_a_range = |_| {
            let problem = format!("{} is not in CIDR notation", quoted(&network.cidr));
            InvalidRequest::new(format!("policy.networks[{i}].cidr"), problem)
        };
        networks.push((network.name.as_str(), network.cidr.parse().map_err(not_a_range)?));
    }
    Ok(networks)
}

fn slices<'a>(slices: &'a [Slice], namespace: &str, scope: Scope) -> Checked<Vec<&'a Slice<'a>>> {
    at_most("slices", slices.len(), MAX_SLICES)?;
    at_most("slices.endpoints", slices.iter().map(|slice| slice.endpoints.len()).sum(), MAX_ENDPOINTS)?;
    for (i, slice) in slices.iter().enumerate() {
        let may_omit = slice.omitted_count == 0 || scope == Scope::Partial;
        ensure(may_omit, || format!("slices[{i}].omitted_count"), "must be 0 in a complete snapshot")?;
    }
    let mut slices = distinct("slices", slices, |slice| (&slice.namespace, &slice.name))?;
    slices.retain(|slice| slice.namespace == namespace);
    slices.sort_unstable_by_key(|slice| &slice.name);
    Ok(slices)
}

/// An object may be given twice, as overlapping dumps do, but not in two versions.
fn distinct<'a, T: PartialEq>(
    field: &str,
    objects: &'a [T],
    key: impl Fn(&'a T) -> (&'a str, &'a str),
) -> Checked<Vec<&'a T>> {
    let mut seen = Map::with_capacity_and_hasher(objects.len(), Default::default());
    let mut distinct = Vec::with_capacity(objects.len());
    for (i, object) in objects.iter().enumerate() {
        let (namespace, name) = key(object);
        let field = || format!("{field}[{i}].name");
        ensure(!name.is_empty(), field, "is required")?;
        match seen.insert((namespace, name), object) {
            None => distinct.push(object),
            Some(twin) => ensure(twin == object, field, "is also the name of an earlier, different entry")?,
        }
    }
    Ok(distinct)
}

fn labels(field: &str, labels: &BTreeMap<String, String>) -> Checked {
    for (key, value) in labels {
        let is_valid = is_label_key(key) && is_label_value(value);
        ensure(is_valid, || format!("{field}[{}]", quoted(key)), "is not a valid label")?;
    }
    Ok(())
}

fn trigger_time(time: Option<sluice_proto::Timestamp>) -> Checked<Option<Timestamp>> {
    // The years 1 to 9999, less the last days, which jiff cannot hold.
    const SECONDS: RangeInclusive<i64> = -62_135_596_800..=253_402_000_000;
    let read = |time: sluice_proto::Timestamp| {
        (SECONDS.contains(&time.seconds) && (0..1_000_000_000).contains(&time.nanos))
            .then(|| Timestamp::new(time.seconds, time.nanos).ok())
            .flatten()
            .ok_or_else(|| InvalidRequest::new("trigger_time", "is not a valid time"))
    };
    time.map(read).transpose()
}

/// Every pod is held against every term of the selector and every named target port.
fn comparisons(request: &PlanSlicesRequest, service: &Service, pods: &[Pod]) -> Checked {
    let annotation = service.annotations.get(names::SELECTOR);
    let terms = service.selector.len() + annotation.map_or(0, |text| text.split(',').count());
    let mut count = if request.pods_preselected { 0 } else { terms.saturating_mul(pods.len()) };
    let named_ports = service.ports.iter().filter_map(target_name).count();
    if named_ports > 0 {
        let pod_ports = pods.iter().map(|pod| 1 + pod.ports.len()).sum();
        count = count.saturating_add(named_ports.saturating_mul(pod_ports));
    }
    ensure(
        count <= MAX_COMPARISONS,
        || "pods".into(),
        "are too many for so long a selector or so many named ports",
    )
}

/// Roughly the memory that a plan's copies of shared labels, ports and zones take.
#[derive(Default)]
pub(super) struct PlanSize(usize);

impl PlanSize {
    pub(super) fn add(&mut self, write: &SliceWrite) -> Checked {
        const ENTRY: usize = 96;
        let Some(slice) = &write.slice else { return Ok(()) };
        let texts = slice.labels.iter().chain(&slice.annotations).map(|(key, value)| key.len() + value.len());
        let owners =
            slice.owners.iter().map(|o| o.api_version.len() + o.kind.len() + o.name.len() + o.uid.len());
        let ports = slice
            .ports
            .iter()
            .map(|port| port.name.len() + port.app_protocol.as_ref().map_or(0, String::len));
        let zones =
            slice.endpoints.iter().flat_map(|endpoint| endpoint.zone.iter().chain(&endpoint.zone_hints));
        self.0 += texts
            .chain(owners)
            .chain(ports)
            .chain(zones.map(String::len))
            .map(|bytes| ENTRY + bytes)
            .sum::<usize>();
        ensure(self.0 <= MAX_PLAN_BYTES, || "slices".into(), "would take a plan of more than 512 MiB")
    }
}

fn text(field: &str, value: &str, is_valid: fn(&str) -> bool, what: &str) -> Checked {
    required(field, value)?;
    match is_valid(value) {
        true => Ok(()),
        false => Err(InvalidRequest::new(field, format!("{} is not a valid {what}", quoted(value)))),
    }
}

fn required(field: &str, value: &str) -> Checked {
    ensure(!value.is_empty(), || field.into(), "is required")
}

fn at_most(field: &str, count: usize, limit: usize) -> Checked {
    match count <= limit {
        true => Ok(()),
        false => Err(InvalidRequest::new(field, format!("{count} is over the limit of {limit}"))),
    }
}

fn ensure(holds: bool, field: impl FnOnce() -> String, problem: &str) -> Checked {
    if holds { Ok(()) } else { Err(InvalidRequest::new(field(), problem)) }
}
