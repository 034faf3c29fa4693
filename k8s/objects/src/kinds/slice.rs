use serde::Deserialize;
use sluice_proto::planner::v1;

use super::{
    Metadata,
    meta::{AddressType, Protocol},
    object,
};

/// An EndpointSlice.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct EndpointSlice {
    pub metadata: Metadata,
    address_type: Option<AddressType>,
    // The API server sends null for these two when they are empty.
    ports: Option<Vec<Port>>,
    endpoints: Option<Vec<Endpoint>>,
}
object!(EndpointSlice, "discovery.k8s.io", "v1", "endpointslices");

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Port {
    name: String,
    protocol: Protocol,
    port: Option<i32>,
    app_protocol: Option<String>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Endpoint {
    addresses: Vec<String>,
    conditions: Conditions,
    hostname: Option<String>,
    node_name: Option<String>,
    zone: Option<String>,
    target_ref: Option<Target>,
    hints: Hints,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
struct Conditions {
    ready: Option<bool>,
    serving: Option<bool>,
    terminating: Option<bool>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Target {
    api_version: String,
    kind: String,
    namespace: String,
    name: String,
    uid: String,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Hints {
    for_zones: Vec<Hint>,
    for_nodes: Vec<Hint>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
struct Hint {
    name: String,
}

impl From<EndpointSlice> for v1::EndpointSlice {
    fn from(EndpointSlice { metadata, address_type, ports, endpoints }: EndpointSlice) -> Self {
        Self {
            address_type: address_type.map_or(0, Into::into),
            ports: ports.into_iter().flatten().map(Into::into).collect(),
            endpoints: endpoints.into_iter().flatten().map(Into::into).collect(),
            ..metadata.into()
        }
    }
}

impl From<Metadata> for v1::EndpointSlice {
    fn from(mut metadata: Metadata) -> Self {
        metadata.owner_references.shrink_to_fit();
        Self {
            namespace: metadata.namespace,
            name: metadata.name,
            uid: metadata.uid,
            resource_version: metadata.resource_version,
            labels: metadata.labels,
            annotations: metadata.annotations.kept,
            owners: metadata.owner_references,
            deleting: metadata.deletion_timestamp.is_some(),
            ..Self::default()
        }
    }
}

impl From<Port> for v1::EndpointPort {
    fn from(Port { name, protocol, port, app_protocol }: Port) -> Self {
        Self { name, protocol: protocol.into(), port, app_protocol }
    }
}

impl From<Endpoint> for v1::Endpoint {
    fn from(endpoint: Endpoint) -> Self {
        let names = |hints: Vec<Hint>| hints.into_iter().map(|hint| hint.name).collect();
        let target = |Target { api_version, kind, namespace, name, uid }| v1::ObjectRef {
            api_version,
            kind,
            namespace,
            name,
            uid,
        };
        Self {
            addresses: endpoint.addresses,
            ready: endpoint.conditions.ready,
            serving: endpoint.conditions.serving,
            terminating: endpoint.conditions.terminating,
            hostname: endpoint.hostname,
            node_name: endpoint.node_name,
            zone: endpoint.zone,
            target_ref: endpoint.target_ref.map(target),
            zone_hints: names(endpoint.hints.for_zones),
            node_hints: names(endpoint.hints.for_nodes),
        }
    }
}
