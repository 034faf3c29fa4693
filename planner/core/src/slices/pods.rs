//! Which pods are endpoints, and in what condition.

use std::borrow::Cow;

use sluice_names::{self as names, Selector, syntax::quoted};
use sluice_proto::planner::v1::{AddressType, MissingNode, Pod, PodPhase, Service, Severity};

use super::{
    Map, Set,
    address::{self, Unusable},
    network::Network,
    notes::Notes,
    ports::Ports,
    validate::Snapshot,
    wanted::{Endpoint, Target, Wanted},
};
use crate::InvalidRequest;

const FAMILIES: [AddressType; 2] = [AddressType::Ipv4, AddressType::Ipv6];

/// A pod's address in each of [`FAMILIES`].
type Addresses<'a> = [Option<Cow<'a, str>>; 2];

/// Why a pod is not an endpoint.
#[derive(Clone, Copy)]
enum LeftOut {
    OtherNamespace,
    NotSelected,
    Finished,
    NodeDeparted,
    NodeUnknown,
    NoAddress,
    NotOnNetwork,
    UnusableAddress,
    OtherFamily,
}

struct Rules<'a, 'r> {
    snapshot: &'r Snapshot<'a>,
    selector: &'r Selector,
    network: Option<&'r Network<'a>>,
    families: &'r [AddressType],
    /// The zone, if any, of every known Node.
    zones: Map<&'a str, Option<&'a String>>,
    departed: Set<&'a str>,
}

pub(super) fn endpoints<'a>(
    snapshot: &Snapshot<'a>,
    selector: &Selector,
    network: Option<&Network<'a>>,
    notes: &mut Notes,
) -> Result<Wanted<'a>, InvalidRequest> {
    let service = snapshot.service;
    let families = families(service);
    let zones = (snapshot.nodes.iter())
        .map(|node| (node.name.as_str(), node.labels.get(names::ZONE).filter(|zone| !zone.is_empty())))
        .collect();
    let departed = snapshot.request.departed_nodes.iter().map(String::as_str).collect();
    let rules = Rules { snapshot, selector, network, families: &families, zones, departed };

    let mut wanted = Wanted::default();
    wanted.endpoints.reserve(snapshot.pods.len() * families.len());
    let mut ports = Ports::of(service);
    for &pod in &snapshot.pods {
        let (addresses, zone) = match rules.admit(pod, notes) {
            Ok(admitted) => admitted,
            Err(why) => {
                notes.explain_pod(pod, || why.explain(pod));
                continue;
            }
        };
        ports.resolve(pod, notes);
        notes.explain_pod(pod, || explain_endpoint(pod, service, &addresses, ports.missing()));
        for (family, address) in FAMILIES.into_iter().zip(addresses) {
            let Some(address) = address else { continue };
            let group = ports.group(family, &mut wanted.groups)?;
            wanted.endpoints.push(endpoint(pod, service, group, address, zone));
        }
    }
    wanted.address_types = families;
    Ok(wanted)
}

fn families(service: &Service) -> Vec<AddressType> {
    let has = |family: &AddressType| match service.cluster_ip.as_str() {
        _ if !service.ip_families.is_empty() => service.ip_families().any(|its| its == *family),
        "None" => true,
        cluster_ip => cluster_ip.contains(':') == (*family == AddressType::Ipv6),
    };
    FAMILIES.into_iter().filter(has).collect()
}

fn endpoint<'a>(
    pod: &'a Pod,
    service: &Service,
    group: usize,
    address: Cow<'a, str>,
    zone: Option<&'a String>,
) -> Endpoint<'a> {
    // A withdrawn pod looks exactly like a terminating one, which every consumer already understands. So
    // it too stays ready under publishNotReadyAddresses: peers find each other through such Services.
    let terminating = pod.deletion_time.is_some() || is_withdrawn(pod);
    Endpoint {
        group,
        address,
        more_addresses: Box::default(),
        ready: Some(service.publish_not_ready_addresses || (pod.ready && !terminating)),
        serving: Some(pod.ready),
        terminating: Some(terminating),
        hostname: Some(&pod.hostname).filter(|name| !name.is_empty() && pod.subdomain == service.name),
        node_name: Some(&pod.node_name).filter(|name| !name.is_empty()),
        zone,
        target: Some(Target::Pod(pod)),
        zone_hints: &[],
        node_hints: &[],
    }
}

fn is_withdrawn(pod: &Pod) -> bool {
    pod.annotations.contains_key(names::WITHDRAWN)
}

impl<'a> Rules<'a, '_> {
    /// The addresses and zone of a pod that is an endpoint.
    fn admit(&self, pod: &'a Pod, notes: &mut Notes) -> Result<(Addresses<'a>, Option<&'a String>), LeftOut> {
        if pod.namespace != self.snapshot.service.namespace {
            return Err(LeftOut::OtherNamespace);
        }
        if !self.snapshot.request.pods_preselected && !self.selector.matches(&pod.labels) {
            return Err(LeftOut::NotSelected);
        }
        if matches!(pod.phase(), PodPhase::Succeeded | PodPhase::Failed) {
            return Err(LeftOut::Finished);
        }
        Ok((self.addresses(pod, notes)?, self.zone(pod, notes)?))
    }

    fn zone(&self, pod: &Pod, notes: &mut Notes) -> Result<Option<&'a String>, LeftOut> {
        if let Some(zone) = self.zones.get(pod.node_name.as_str()) {
            return Ok(*zone);
        }
        if self.departed.contains(pod.node_name.as_str()) {
            return Err(LeftOut::NodeDeparted);
        }
        let item = format!("{} on {}", quoted(&pod.name), quoted(&pod.node_name));
        if self.snapshot.policy.missing_node() == MissingNode::Skip
            && !self.snapshot.service.publish_not_ready_addresses
        {
            notes.gather(Severity::Warning, "NodeUnknown", "Pods whose Node is unknown are left out", item);
            return Err(LeftOut::NodeUnknown);
        }
        notes.gather(
            Severity::Normal,
            "NodeUnknown",
            "Pods whose Node is unknown are published without a zone",
            item,
        );
        Ok(None)
    }

    fn addresses(&self, pod: &'a Pod, notes: &mut Notes) -> Result<Addresses<'a>, LeftOut> {
        let Some(network) = self.network else {
            return match pod.ips.as_slice() {
                [] if pod.ip.is_empty() => Err(LeftOut::NoAddress),
                [] => self.choose(pod, std::slice::from_ref(&pod.ip), notes),
                ips => self.choose(pod, ips, notes),
            };
        };
        let claims = network.claims(pod).unwrap_or_else(|_| {
            let summary = "Pods whose network-status annotation cannot be read are left out";
            notes.gather(Severity::Warning, "InvalidNetworkStatus", summary, quoted(&pod.name));
            Vec::new()
        });
        if claims.is_empty() {
            return Err(LeftOut::NotOnNetwork);
        }
        Ok(self.choose(pod, &claims, notes)?.map(|address| address.map(|text| text.into_owned().into())))
    }

    /// The first usable address in each of the Service's families. Consumers read no more than one.
    fn choose<'t>(
        &self,
        pod: &Pod,
        texts: &'t [String],
        notes: &mut Notes,
    ) -> Result<Addresses<'t>, LeftOut> {
        let mut chosen = Addresses::default();
        let mut if_none = LeftOut::OtherFamily;
        for text in texts {
            let (reason, problem) = match address::read(text) {
                Ok(address) if !self.families.contains(&address.family()) => continue,
                Ok(address) if self.network.is_none_or(|network| network.allows(&address)) => {
                    chosen[usize::from(address.ip.is_ipv6())].get_or_insert(address.text);
                    continue;
                }
                // Every IPv6 interface has one, and Multus may list it.
                Err(Unusable::LinkLocal) if self.network.is_some() => continue,
                Ok(_) => ("AddressNotAllowed", "is outside the network's allowed ranges".into()),
                Err(unusable) => ("InvalidAddress", unusable.to_string()),
            };
            let item = format!("{} of {} {problem}", quoted(text), quoted(&pod.name));
            notes.gather(Severity::Warning, reason, "Addresses of pods are left out", item);
            if_none = LeftOut::UnusableAddress;
        }
        if chosen.iter().any(Option::is_some) { Ok(chosen) } else { Err(if_none) }
    }
}

impl LeftOut {
    fn explain(self, pod: &Pod) -> (&'static str, String) {
        let node = quoted(&pod.node_name);
        let (reason, why) = match self {
            Self::OtherNamespace => ("OtherNamespace", "it is in another namespace"),
            Self::NotSelected => ("NotSelected", "its labels do not match the selector"),
            Self::Finished => ("Finished", "it has finished"),
            Self::NodeDeparted => ("NodeDeparted", &*format!("its Node {node} was deleted")),
            Self::NodeUnknown => ("NodeUnknown", &*format!("its Node {node} is unknown")),
            Self::NoAddress => ("NoAddress", "it has no IP address yet"),
            Self::NotOnNetwork => ("NotOnNetwork", "it reports no address on the Service's network"),
            Self::UnusableAddress => ("InvalidAddress", "its address may not be published"),
            Self::OtherFamily => ("OtherFamily", "it has no address in the Service's IP family"),
        };
        (reason, format!("Not an endpoint: {why}."))
    }
}

fn explain_endpoint(
    pod: &Pod,
    service: &Service,
    addresses: &Addresses,
    missing_ports: Option<String>,
) -> (&'static str, String) {
    let (reason, state) = match pod.ready {
        _ if pod.deletion_time.is_some() => ("Terminating", "terminating"),
        _ if is_withdrawn(pod) => ("Withdrawn", "withdrawn ahead of its eviction"),
        true => ("Ready", "ready"),
        false => ("NotReady", "not ready"),
    };
    let addresses = addresses.iter().flatten().map(AsRef::as_ref).collect::<Vec<&str>>().join(" and ");
    let mut message = format!("An endpoint at {addresses}, {state}.");
    if service.publish_not_ready_addresses && reason != "Ready" {
        message += " It is published as ready all the same: the Service has publishNotReadyAddresses.";
    }
    if let Some(missing) = missing_ports {
        message += &format!(" It has no container port named {missing}.");
    }
    (reason, message)
}
