//! The endpoints that should be published, borrowed from the request.

use std::{borrow::Cow, collections::BTreeMap};

use sluice_proto::planner::v1::{self, AddressType, Protocol};

use super::borrowed::{Pod, Shown, reference_fields};

/// Everything that a Service's slices should hold.
#[derive(Default)]
pub(super) struct Wanted<'a> {
    /// The address types that have at least one slice, if only a placeholder.
    pub address_types: Vec<AddressType>,
    pub groups: Groups<'a>,
    /// No two share both group and identity.
    pub endpoints: Vec<Endpoint<'a>>,
}

/// What the endpoints of one slice share.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Group<'a> {
    pub address_type: AddressType,
    /// Sorted, since their order means nothing.
    pub ports: Vec<Port<'a>>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Port<'a> {
    pub name: &'a str,
    pub protocol: Protocol,
    pub number: Option<i32>,
    pub app_protocol: Option<&'a str>,
}

/// Numbers the groups. The numbers follow the request's order, so no decision may rest on them.
#[derive(Default)]
pub(super) struct Groups<'a> {
    numbers: BTreeMap<Group<'a>, usize>,
    list: Vec<Group<'a>>,
}

/// An endpoint that should be published.
pub(super) struct Endpoint<'a> {
    pub group: usize,
    pub address: Cow<'a, str>,
    /// Only ready-made endpoints have more than one address.
    pub more_addresses: Box<[Cow<'a, str>]>,
    pub ready: Option<bool>,
    pub serving: Option<bool>,
    pub terminating: Option<bool>,
    pub hostname: Option<&'a str>,
    pub node_name: Option<&'a str>,
    pub zone: Option<&'a str>,
    pub target: Option<Target<'a>>,
    pub zone_hints: Vec<&'a str>,
    pub node_hints: Vec<&'a str>,
}

#[derive(Clone, Copy)]
pub(super) enum Target<'a> {
    Pod(&'a Pod<'a>),
    Object(&'a v1::ObjectRef),
}

/// What makes two endpoints the same one, whatever their ports and conditions.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Identity<'a> {
    target: &'a str,
    address: &'a str,
}

impl<'a> Identity<'a> {
    pub(super) fn of(endpoint: &Shown<'a>) -> Self {
        Self {
            target: endpoint.target.map_or("", |[.., name, _uid]| name),
            address: endpoint.addresses.first().copied().unwrap_or_default(),
        }
    }
}

impl<'a> Group<'a> {
    pub(super) fn new(address_type: AddressType, ports: impl IntoIterator<Item = Port<'a>>) -> Self {
        let mut ports: Vec<_> = ports.into_iter().collect();
        ports.sort_unstable();
        Self { address_type, ports }
    }

    pub(super) fn of(slice: &'a v1::EndpointSlice) -> Self {
        Self::new(slice.address_type(), slice.ports.iter().map(Port::from))
    }
}

impl<'a> Groups<'a> {
    pub(super) fn add(&mut self, group: Group<'a>) -> usize {
        *self.numbers.entry(group).or_insert_with_key(|group| {
            self.list.push(group.clone());
            self.list.len() - 1
        })
    }

    pub(super) fn find(&self, group: &Group<'a>) -> Option<usize> {
        self.numbers.get(group).copied()
    }

    pub(super) fn get(&self, number: usize) -> &Group<'a> {
        &self.list[number]
    }

    pub(super) fn len(&self) -> usize {
        self.list.len()
    }

    /// The groups' numbers, in an order that does not depend on the request's.
    pub(super) fn in_order(&self) -> impl Iterator<Item = usize> {
        self.numbers.values().copied()
    }
}

/// Kubernetes reads an unset protocol as TCP.
pub(super) fn or_tcp(protocol: Protocol) -> Protocol {
    if protocol == Protocol::Unspecified { Protocol::Tcp } else { protocol }
}

impl<'a> From<&'a v1::EndpointPort> for Port<'a> {
    fn from(port: &'a v1::EndpointPort) -> Self {
        Self {
            name: &port.name,
            protocol: or_tcp(port.protocol()),
            number: port.port,
            app_protocol: port.app_protocol.as_deref(),
        }
    }
}

impl From<&Port<'_>> for v1::EndpointPort {
    fn from(port: &Port) -> Self {
        Self {
            name: port.name.into(),
            protocol: port.protocol.into(),
            port: port.number,
            app_protocol: port.app_protocol.map(Into::into),
        }
    }
}

impl<'a> Target<'a> {
    /// API version, kind, namespace, name and UID.
    pub(super) fn fields(self) -> [&'a str; 5] {
        match self {
            Self::Pod(pod) => ["", "Pod", pod.namespace, pod.name, pod.uid],
            Self::Object(to) => reference_fields(to),
        }
    }

    fn is(self, [api_version, rest @ ..]: [&str; 5]) -> bool {
        let [our_api_version, our_rest @ ..] = self.fields();
        // A pod's is empty. With AVX-512, glibc's memcmp takes sixty times as long on an empty string's pointer.
        our_api_version.bytes().eq(api_version.bytes()) && our_rest == rest
    }

    fn name(self) -> &'a str {
        match self {
            Self::Pod(pod) => pod.name,
            Self::Object(object) => &object.name,
        }
    }
}

impl From<Target<'_>> for v1::ObjectRef {
    fn from(target: Target) -> Self {
        let [api_version, kind, namespace, name, uid] = target.fields().map(String::from);
        Self { api_version, kind, namespace, name, uid }
    }
}

impl Endpoint<'_> {
    pub(super) fn identity(&self) -> Identity<'_> {
        Identity { target: self.target.map_or("", Target::name), address: &self.address }
    }

    pub(super) fn is_ready(&self) -> bool {
        self.ready != Some(false)
    }

    /// Whether a slice shows exactly this.
    pub(super) fn is_shown_by(&self, shown: &Shown) -> bool {
        (self.ready, self.serving, self.terminating) == (shown.ready, shown.serving, shown.terminating)
            && self.addresses().eq(shown.addresses.iter().copied())
            && self.hostname == shown.hostname
            && self.node_name == shown.node_name
            && self.zone == shown.zone
            && self.zone_hints == shown.zone_hints
            && self.node_hints == shown.node_hints
            && match (self.target, shown.target) {
                (Some(target), Some(shown)) => target.is(shown),
                (ours, theirs) => ours.is_none() && theirs.is_none(),
            }
    }

    fn addresses(&self) -> impl Iterator<Item = &str> {
        std::iter::once(&self.address).chain(&self.more_addresses).map(AsRef::as_ref)
    }
}

impl From<&Endpoint<'_>> for v1::Endpoint {
    fn from(endpoint: &Endpoint) -> Self {
        Self {
            addresses: endpoint.addresses().map(String::from).collect(),
            ready: endpoint.ready,
            serving: endpoint.serving,
            terminating: endpoint.terminating,
            hostname: endpoint.hostname.map(Into::into),
            node_name: endpoint.node_name.map(Into::into),
            zone: endpoint.zone.map(Into::into),
            target_ref: endpoint.target.map(Into::into),
            zone_hints: endpoint.zone_hints.iter().copied().map(Into::into).collect(),
            node_hints: endpoint.node_hints.iter().copied().map(Into::into).collect(),
        }
    }
}
