use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::{Value, json};
use sluice_proto::planner::v1::{self, SliceOperation};

use super::{JSON, JSON_PATCH, MERGE_PATCH, Owner, Request, RequestError, map_patch, precondition, segment};

/// The request that carries out a write. `omitted` holds the endpoints that the snapshot left out of
/// the slice, and is empty for a complete snapshot.
///
/// An update is a merge patch, so other people's annotations and finalizers survive it.
pub fn slice_request(write: &v1::SliceWrite, omitted: &[v1::Endpoint]) -> Result<Request, RequestError> {
    let Located { slice, collection, path } = locate(write, omitted)?;
    let preconditions = || -> Result<Value, RequestError> {
        Ok(json!({
            "uid": precondition("uid", &slice.uid)?,
            "resourceVersion": precondition("resource_version", &slice.resource_version)?,
        }))
    };
    match write.operation() {
        SliceOperation::Create => {
            let body =
                body(write, slice, omitted, json!({"namespace": slice.namespace, "name": slice.name}))?;
            Ok(Request { method: "POST", path: collection, content_type: JSON, body })
        }
        SliceOperation::Update => {
            let body = body(write, slice, omitted, preconditions()?)?;
            Ok(Request { method: "PATCH", path, content_type: MERGE_PATCH, body })
        }
        SliceOperation::Delete if !omitted.is_empty() => Err(RequestError::DeletesOmitted),
        SliceOperation::Delete => {
            let body =
                json!({"apiVersion": "v1", "kind": "DeleteOptions", "preconditions": preconditions()?});
            Ok(Request { method: "DELETE", path, content_type: JSON, body: body.to_string() })
        }
        SliceOperation::Unspecified => Err(RequestError::Lacks("operation")),
    }
}

/// An update as a JSON patch, which takes the API server half the CPU of a merge patch.
///
/// It replaces the labels and annotations whole, so `existing` must have every one that the slice has.
pub fn slice_json_patch(
    write: &v1::SliceWrite,
    omitted: &[v1::Endpoint],
    existing: &v1::EndpointSlice,
) -> Result<Request, RequestError> {
    #[derive(Serialize)]
    struct Set<T> {
        op: &'static str,
        path: &'static str,
        value: T,
    }
    // `add` works whether or not the field is there, so a stale patch fails as a conflict and nothing else.
    fn set<T>(path: &'static str, value: T) -> Set<T> {
        Set { op: "add", path, value }
    }
    let edited = |old: &BTreeMap<String, String>, new: &BTreeMap<_, _>, removed: &[String]| {
        let mut edited = old.clone();
        removed.iter().for_each(|key| drop(edited.remove(key)));
        edited.extend(new.clone());
        edited
    };
    let Located { slice, path, .. } = locate(write, omitted)?;
    let annotations = edited(&existing.annotations, &slice.annotations, &write.remove_annotations);
    let body = serde_json::to_string(&(
        set("/metadata/uid", precondition("uid", &slice.uid)?),
        set("/metadata/resourceVersion", precondition("resource_version", &slice.resource_version)?),
        set("/metadata/labels", edited(&existing.labels, &slice.labels, &write.remove_labels)),
        set("/metadata/annotations", annotations),
        set("/metadata/ownerReferences", slice.owners.iter().map(Owner::from).collect::<Vec<_>>()),
        set("/ports", slice.ports.iter().map(Port::from).collect::<Vec<_>>()),
        set("/endpoints", endpoints(slice, omitted)),
    ))?;
    Ok(Request { method: "PATCH", path, content_type: JSON_PATCH, body })
}

struct Located<'a> {
    slice: &'a v1::EndpointSlice,
    collection: String,
    path: String,
}

fn locate<'a>(write: &'a v1::SliceWrite, omitted: &[v1::Endpoint]) -> Result<Located<'a>, RequestError> {
    let slice = write.slice.as_ref().ok_or(RequestError::Lacks("slice"))?;
    if slice.omitted_count as usize != omitted.len() {
        return Err(RequestError::Omitted { planned: slice.omitted_count, known: omitted.len() });
    }
    let namespace = segment("namespace", &slice.namespace)?;
    let collection = format!("/apis/discovery.k8s.io/v1/namespaces/{namespace}/endpointslices");
    let path = format!("{collection}/{}", segment("name", &slice.name)?);
    Ok(Located { slice, collection, path })
}

fn endpoints<'a>(slice: &'a v1::EndpointSlice, omitted: &'a [v1::Endpoint]) -> Vec<Endpoint<'a>> {
    omitted.iter().chain(&slice.endpoints).map(Endpoint::from).collect()
}

fn body(
    write: &v1::SliceWrite,
    slice: &v1::EndpointSlice,
    omitted: &[v1::Endpoint],
    mut metadata: Value,
) -> Result<String, RequestError> {
    metadata["labels"] = map_patch(&slice.labels, &write.remove_labels);
    metadata["annotations"] = map_patch(&slice.annotations, &write.remove_annotations);
    metadata["ownerReferences"] = json!(slice.owners.iter().map(Owner::from).collect::<Vec<_>>());
    let address_type = match slice.address_type() {
        v1::AddressType::Ipv4 => "IPv4",
        v1::AddressType::Ipv6 => "IPv6",
        v1::AddressType::Fqdn => "FQDN",
        v1::AddressType::Unspecified => return Err(RequestError::Lacks("address_type")),
    };
    Ok(serde_json::to_string(&Slice {
        api_version: "discovery.k8s.io/v1",
        kind: "EndpointSlice",
        metadata,
        address_type,
        ports: slice.ports.iter().map(Port::from).collect(),
        endpoints: endpoints(slice, omitted),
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
