//! Turns a Service's pods into endpoints, and explains each.

use std::borrow::Cow;

use sluice_names::{self as names, Selector, syntax::quoted};
use sluice_proto::planner::v1::{MissingNode, Service, Severity};

use super::{
    borrowed::Pod,
    hash::{Map, Set},
    notes::Notes,
    ports::Ports,
    validate::Snapshot,
    wanted::{Endpoint, Target, Wanted},
};
use crate::{
    InvalidRequest,
    membership::{self, Addresses, FAMILIES, LeftOut, Membership, Network, Oddity},
};

/// Why a pod of the request is not an endpoint.
#[derive(Clone, Copy)]
enum Omitted {
    OtherNamespace,
    NotSelected,
    NodeUnknown,
    LeftOut(LeftOut),
}

struct Rules<'a, 'r> {
    snapshot: &'r Snapshot<'a>,
    selector: &'r Selector,
    membership: Membership<'a>,
    /// The zone, if any, of every known Node.
    zones: Map<&'a str, Option<&'a str>>,
    departed: Set<&'a str>,
}

pub(super) fn endpoints<'a>(
    snapshot: &Snapshot<'a>,
    selector: &Selector,
    network: Option<Network<'a>>,
    notes: &mut Notes,
) -> Result<Wanted<'a>, InvalidRequest> {
    let service = snapshot.service;
    let zones = (snapshot.nodes.iter())
        .map(|node| {
            (
                node.name.as_str(),
                node.labels.get(names::ZONE).map(String::as_str).filter(|zone| !zone.is_empty()),
            )
        })
        .collect();
    let departed = snapshot.request.departed_nodes.iter().map(String::as_str).collect();
    let rules = Rules { snapshot, selector, membership: Membership::new(service, network), zones, departed };

    let mut wanted = Wanted::default();
    wanted.endpoints.reserve(snapshot.pods.len() * rules.membership.families.len());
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
    wanted.address_types = rules.membership.families;
    Ok(wanted)
}

fn endpoint<'a>(
    pod: &'a Pod,
    service: &Service,
    group: usize,
    address: Cow<'a, str>,
    zone: Option<&'a str>,
) -> Endpoint<'a> {
    Endpoint {
        group,
        address,
        more_addresses: Box::default(),
        // Peers find each other through such a Service, so even a withdrawn pod stays ready in it.
        ready: Some(service.publish_not_ready_addresses || membership::takes_traffic(pod)),
        serving: Some(pod.ready),
        terminating: Some(membership::is_leaving(pod)),
        hostname: Some(pod.hostname).filter(|name| !name.is_empty() && pod.subdomain == service.name),
        node_name: Some(pod.node_name).filter(|name| !name.is_empty()),
        zone,
        target: Some(Target::Pod(pod)),
        zone_hints: Vec::new(),
        node_hints: Vec::new(),
    }
}

impl<'a> Rules<'a, '_> {
    /// The addresses and zone of a pod that is an endpoint.
    fn admit(&self, pod: &'a Pod, notes: &mut Notes) -> Result<(Addresses<'a>, Option<&'a str>), Omitted> {
        if pod.namespace != self.snapshot.service.namespace {
            return Err(Omitted::OtherNamespace);
        }
        if !self.snapshot.request.pods_preselected && !pod.is_selected_by(self.selector) {
            return Err(Omitted::NotSelected);
        }
        let zone = self.zones.get(pod.node_name);
        let departed = zone.is_none() && self.departed.contains(pod.node_name);
        let admitted = self.membership.admit(pod, departed, |oddity| note_oddity(pod, oddity, notes));
        let addresses = admitted.map_err(Omitted::LeftOut)?;
        match zone {
            Some(zone) => Ok((addresses, *zone)),
            None => self.admit_on_unknown_node(pod, notes).map(|()| (addresses, None)),
        }
    }

    fn admit_on_unknown_node(&self, pod: &Pod, notes: &mut Notes) -> Result<(), Omitted> {
        let item = format!("{} on {}", quoted(pod.name), quoted(pod.node_name));
        if self.snapshot.policy.missing_node() == MissingNode::Skip
            && !self.snapshot.service.publish_not_ready_addresses
        {
            notes.gather(Severity::Warning, "NodeUnknown", "Pods whose Node is unknown are left out", item);
            return Err(Omitted::NodeUnknown);
        }
        notes.gather(
            Severity::Normal,
            "NodeUnknown",
            "Pods whose Node is unknown are published without a zone",
            item,
        );
        Ok(())
    }
}

fn note_oddity(pod: &Pod, oddity: Oddity, notes: &mut Notes) {
    let (reason, text, problem) = match oddity {
        Oddity::UnreadableNetworkStatus => {
            let summary = "Pods whose network-status annotation cannot be read are left out";
            return notes.gather(Severity::Warning, "InvalidNetworkStatus", summary, quoted(pod.name));
        }
        Oddity::OutsideRanges(text) => {
            ("AddressNotAllowed", text, "is outside the network's allowed ranges".into())
        }
        Oddity::Unusable(text, why) => ("InvalidAddress", text, why.to_string()),
    };
    let item = format!("{} of {} {problem}", quoted(text), quoted(pod.name));
    notes.gather(Severity::Warning, reason, "Addresses of pods are left out", item);
}

impl Omitted {
    fn explain(self, pod: &Pod) -> (&'static str, String) {
        let node = quoted(pod.node_name);
        let (reason, why) = match self {
            Self::OtherNamespace => ("OtherNamespace", "it is in another namespace"),
            Self::NotSelected => ("NotSelected", "its labels do not match the selector"),
            Self::LeftOut(LeftOut::Finished) => ("Finished", "it has finished"),
            Self::LeftOut(LeftOut::NodeDeparted) => {
                ("NodeDeparted", &*format!("its Node {node} was deleted"))
            }
            Self::NodeUnknown => ("NodeUnknown", &*format!("its Node {node} is unknown")),
            Self::LeftOut(LeftOut::NoAddress) => ("NoAddress", "it has no IP address yet"),
            Self::LeftOut(LeftOut::NotOnNetwork) => {
                ("NotOnNetwork", "it reports no address on the Service's network")
            }
            Self::LeftOut(LeftOut::UnusableAddress) => ("InvalidAddress", "its address may not be published"),
            Self::LeftOut(LeftOut::OtherFamily) => {
                ("OtherFamily", "it has no address in the Service's IP family")
            }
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
        _ if pod.deleted => ("Terminating", "terminating"),
        _ if membership::is_leaving(pod) => ("Withdrawn", "withdrawn ahead of its eviction"),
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
