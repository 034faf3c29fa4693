use prost::bytes::Bytes;
use serde::Serialize;
use serde_json::{Value, json};
use sluice_proto::planner::v1::{self, SliceOperation};

use super::{JSON, MERGE_PATCH, Owner, Request, RequestError, map_patch, precondition, segment};
use crate::protobuf::{self, StoredEndpoint, StoredSlice};

/// The request, in JSON, that carries out a write from a complete snapshot.
///
/// An update is a merge patch, so other people's annotations and finalizers survive it.
pub fn slice_request(write: &v1::SliceWrite) -> Result<Request, RequestError> {
    let Located { slice, collection, path } = locate(write, 0)?;
    match write.operation() {
        SliceOperation::Create => {
            let body = body(write, slice, json!({"namespace": slice.namespace, "name": slice.name}))?;
            Ok(Request { method: "POST", path: collection, content_type: JSON, body })
        }
        SliceOperation::Update => {
            let body = body(write, slice, preconditions(slice)?)?;
            Ok(Request { method: "PATCH", path, content_type: MERGE_PATCH, body })
        }
        SliceOperation::Delete => {
            let body =
                json!({"apiVersion": "v1", "kind": "DeleteOptions", "preconditions": preconditions(slice)?});
            Ok(Request { method: "DELETE", path, content_type: JSON, body: body.to_string() })
        }
        SliceOperation::Unspecified => Err(RequestError::Lacks("operation")),
    }
}

/// The same in protobuf, where an update replaces the object. `stored` is the slice that an update was planned
/// against, and `omitted` holds those of its endpoints that the snapshot left out.
pub fn slice_protobuf_request(
    write: &v1::SliceWrite,
    stored: Option<&StoredSlice>,
    omitted: &[StoredEndpoint],
) -> Result<Request<Bytes>, RequestError> {
    let (method, stored) = match write.operation() {
        SliceOperation::Create => ("POST", None),
        SliceOperation::Update => ("PUT", Some(stored.ok_or(RequestError::Lacks("earlier version"))?)),
        _ if !omitted.is_empty() => return Err(RequestError::DeletesOmitted),
        _ => {
            let Request { method, path, content_type, body } = slice_request(write)?;
            return Ok(Request { method, path, content_type, body: body.into() });
        }
    };
    let Located { slice, collection, path } = locate(write, omitted.len())?;
    let path = if stored.is_some() { preconditions(slice).map(|_| path)? } else { collection };
    let body = protobuf::slice_body(write, slice, address_type(slice)?, stored, omitted).into();
    Ok(Request { method, path, content_type: protobuf::CONTENT_TYPE, body })
}

struct Located<'a> {
    slice: &'a v1::EndpointSlice,
    collection: String,
    path: String,
}

fn locate(write: &v1::SliceWrite, omitted: usize) -> Result<Located<'_>, RequestError> {
    let slice = write.slice.as_ref().ok_or(RequestError::Lacks("slice"))?;
    if slice.omitted_count as usize != omitted {
        return Err(RequestError::Omitted { planned: slice.omitted_count, known: omitted });
    }
    let namespace = segment("namespace", &slice.namespace)?;
    let collection = format!("/apis/discovery.k8s.io/v1/namespaces/{namespace}/endpointslices");
    let path = format!("{collection}/{}", segment("name", &slice.name)?);
    Ok(Located { slice, collection, path })
}

fn preconditions(slice: &v1::EndpointSlice) -> Result<Value, RequestError> {
    Ok(json!({
        "uid": precondition("uid", &slice.uid)?,
        "resourceVersion": precondition("resource_version", &slice.resource_version)?,
    }))
}

fn address_type(slice: &v1::EndpointSlice) -> Result<&'static str, RequestError> {
    match slice.address_type() {
        v1::AddressType::Ipv4 => Ok("IPv4"),
        v1::AddressType::Ipv6 => Ok("IPv6"),
        v1::AddressType::Fqdn => Ok("FQDN"),
        v1::AddressType::Unspecified => Err(RequestError::Lacks("address_type")),
    }
}

fn body(
    write: &v1::SliceWrite,
    slice: &v1::EndpointSlice,
    mut metadata: Value,
) -> Result<String, RequestError> {
    metadata["labels"] = map_patch(&slice.labels, &write.remove_labels);
    metadata["annotations"] = map_patch(&slice.annotations, &write.remove_annotations);
    metadata["ownerReferences"] = json!(slice.owners.iter().map(Owner::from).collect::<Vec<_>>());
    Ok(serde_json::to_string(&Slice {
        api_version: "discovery.k8s.io/v1",
        kind: "EndpointSlice",
        metadata,
        address_type: address_type(slice)?,
        ports: slice.ports.iter().map(Port::from).collect(),
        endpoints: slice.endpoints.iter().map(Endpoint::from).collect(),
    })?)
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Slice<'a> {
    api_version: &'static str,
    kind: &'static str,
    metadata: Value,
    address_type: &'static str,
    ports: Vec<Port<'a>>,
    endpoints: Vec<Endpoint<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Port<'a> {
    name: &'a str,
    protocol: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    port: Option<i32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    app_protocol: Option<&'a str>,
}

impl<'a> From<&'a v1::EndpointPort> for Port<'a> {
    fn from(port: &'a v1::EndpointPort) -> Self {
        let protocol = match port.protocol() {
            v1::Protocol::Unspecified | v1::Protocol::Tcp => "TCP",
            v1::Protocol::Udp => "UDP",
            v1::Protocol::Sctp => "SCTP",
        };
        Self { name: &port.name, protocol, port: port.port, app_protocol: port.app_protocol.as_deref() }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Endpoint<'a> {
    addresses: &'a [String],
    conditions: Conditions,
    #[serde(skip_serializing_if = "Option::is_none")]
    hostname: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    node_name: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    zone: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    target_ref: Option<Target<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    hints: Option<Hints<'a>>,
}

#[derive(Serialize)]
struct Conditions {
    #[serde(skip_serializing_if = "Option::is_none")]
    ready: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    serving: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    terminating: Option<bool>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Target<'a> {
    #[serde(skip_serializing_if = "str::is_empty")]
    api_version: &'a str,
    #[serde(skip_serializing_if = "str::is_empty")]
    kind: &'a str,
    #[serde(skip_serializing_if = "str::is_empty")]
    namespace: &'a str,
    #[serde(skip_serializing_if = "str::is_empty")]
    name: &'a str,
    #[serde(skip_serializing_if = "str::is_empty")]
    uid: &'a str,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Hints<'a> {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    for_zones: Vec<Hint<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    for_nodes: Vec<Hint<'a>>,
}

#[derive(Serialize)]
struct Hint<'a> {
    name: &'a str,
}

impl<'a> From<&'a v1::Endpoint> for Endpoint<'a> {
    fn from(endpoint: &'a v1::Endpoint) -> Self {
        let hints = |names: &'a [String]| names.iter().map(|name| Hint { name }).collect();
        let hinted = !endpoint.zone_hints.is_empty() || !endpoint.node_hints.is_empty();
        Self {
            addresses: &endpoint.addresses,
            conditions: Conditions {
                ready: endpoint.ready,
                serving: endpoint.serving,
                terminating: endpoint.terminating,
            },
            hostname: endpoint.hostname.as_deref(),
            node_name: endpoint.node_name.as_deref(),
            zone: endpoint.zone.as_deref(),
            target_ref: endpoint.target_ref.as_ref().map(|target| Target {
                api_version: &target.api_version,
                kind: &target.kind,
                namespace: &target.namespace,
                name: &target.name,
                uid: &target.uid,
            }),
            hints: hinted.then(|| Hints {
                for_zones: hints(&endpoint.zone_hints),
                for_nodes: hints(&endpoint.node_hints),
            }),
        }
    }
}
