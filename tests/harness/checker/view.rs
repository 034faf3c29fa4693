//! What a consumer learns from slices, whatever their names and packing.

use sluice_proto::planner::v1::{AddressType, Endpoint, EndpointPort, EndpointSlice, Protocol};

/// One endpoint with its ports.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Entry {
    pub target_name: String,
    pub addresses: Vec<String>,
    pub address_type: AddressType,
    /// Name, protocol, number and application protocol, sorted.
    pub ports: Vec<(String, Protocol, Option<i32>, Option<String>)>,
    pub ready: Option<bool>,
    pub serving: Option<bool>,
    pub terminating: Option<bool>,
    pub hostname: Option<String>,
    pub node_name: Option<String>,
    pub zone: Option<String>,
    /// API version, kind, namespace and UID.
    pub target: Option<[String; 4]>,
    pub zone_hints: Vec<String>,
    pub node_hints: Vec<String>,
}

/// Every endpoint of the slices, sorted. One that is published twice is there twice.
pub fn view<'a>(slices: impl IntoIterator<Item = &'a EndpointSlice>) -> Vec<Entry> {
    let entries = |slice: &'a EndpointSlice| {
        slice.endpoints.iter().map(|endpoint| Entry::new(slice.address_type(), &slice.ports, endpoint))
    };
    let mut entries: Vec<_> = slices.into_iter().flat_map(entries).collect();
    entries.sort();
    entries
}

pub(super) fn identity(endpoint: &Endpoint) -> (String, String) {
    let name = endpoint.target_ref.as_ref().map(|target| target.name.clone());
    (name.unwrap_or_default(), endpoint.addresses.first().cloned().unwrap_or_default())
}

impl Entry {
    pub(super) fn new(address_type: AddressType, ports: &[EndpointPort], endpoint: &Endpoint) -> Self {
        let port = |port: &EndpointPort| {
            (port.name.clone(), port.protocol().max(Protocol::Tcp), port.port, port.app_protocol.clone())
        };
        let mut ports: Vec<_> = ports.iter().map(port).collect();
        ports.sort();
        let endpoint = endpoint.clone();
        Self {
            target_name: identity(&endpoint).0,
            addresses: endpoint.addresses,
            address_type,
            ports,
            ready: endpoint.ready,
            serving: endpoint.serving,
            terminating: endpoint.terminating,
            hostname: endpoint.hostname,
            node_name: endpoint.node_name,
            zone: endpoint.zone,
            target: endpoint.target_ref.map(|to| [to.api_version, to.kind, to.namespace, to.uid]),
            zone_hints: endpoint.zone_hints,
            node_hints: endpoint.node_hints,
        }
    }

    /// The target's name and the first address.
    pub fn identity(&self) -> (String, String) {
        (self.target_name.clone(), self.addresses.first().cloned().unwrap_or_default())
    }
}
