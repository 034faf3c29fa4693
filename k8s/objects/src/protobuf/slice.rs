//! An EndpointSlice as the API server stores it. The field numbers are those of `k8s.io/api/discovery/v1`.
//!
//! It stays encoded. That is compact, lets a write copy the endpoints that it does not change, and keeps
//! whatever Sluice does not know.

use std::ops::Range;

use jiff::Timestamp;
use prost::{DecodeError, Message, bytes::Bytes};
use serde::{Deserialize, de::IgnoredAny};
use sluice_proto::planner::v1;

use super::{
    envelope::Unreadable,
    fields::{fields, get, put, try_fields},
};
use crate::kinds::{
    Metadata,
    wire::{WireMetadata, WireName, WireTime, messages, text, time},
};

pub(super) const METADATA: u32 = 1;
pub(super) const ENDPOINT: u32 = 2;
pub(super) const PORT: u32 = 3;
pub(super) const ADDRESS_TYPE: u32 = 4;
const MANAGED_FIELDS: u32 = 17;

messages! {
    WireEndpoint {
        addresses: Vec<Bytes> = (bytes = "bytes", repeated, tag = 1),
        conditions: WireConditions = (message, required, tag = 2),
        hostname: Option<Bytes> = (bytes = "bytes", optional, tag = 3),
        target_ref: Option<WireTarget> = (message, optional, tag = 4),
        node_name: Option<Bytes> = (bytes = "bytes", optional, tag = 6),
        zone: Option<Bytes> = (bytes = "bytes", optional, tag = 7),
        hints: Option<WireHints> = (message, optional, tag = 8),
    }
    WireConditions {
        ready: Option<bool> = (bool, optional, tag = 1),
        serving: Option<bool> = (bool, optional, tag = 2),
        terminating: Option<bool> = (bool, optional, tag = 3),
    }
    WireTarget {
        kind: Bytes = (bytes = "bytes", tag = 1),
        namespace: Bytes = (bytes = "bytes", tag = 2),
        name: Bytes = (bytes = "bytes", tag = 3),
        uid: Bytes = (bytes = "bytes", tag = 4),
        api_version: Bytes = (bytes = "bytes", tag = 5),
    }
    WireHints {
        for_zones: Vec<WireName> = (message, repeated, tag = 1),
        for_nodes: Vec<WireName> = (message, repeated, tag = 2),
    }
    WirePort {
        name: Option<Bytes> = (bytes = "bytes", optional, tag = 1),
        protocol: Bytes = (bytes = "bytes", tag = 2),
        port: Option<i32> = (int32, optional, tag = 3),
        app_protocol: Option<Bytes> = (bytes = "bytes", optional, tag = 4),
    }
    WireManager {
        name: Bytes = (bytes = "bytes", tag = 1),
        time: WireTime = (message, required, tag = 4),
        fields: WireName = (message, required, tag = 7),
    }
}

#[derive(Debug)]
pub struct StoredSlice {
    /// What the rules read, but for the endpoints.
    pub header: v1::EndpointSlice,
    /// When kube-controller-manager last wrote it: all that is kept of `managedFields`.
    pub upstream_write: Option<Timestamp>,
    /// The whole object, less `managedFields`.
    pub(super) encoded: Box<[u8]>,
    /// Sorted by the name of their pod.
    places: Box<[Place]>,
}

/// Where an endpoint, and its pod's name, stand in the encoded slice.
#[derive(Debug)]
struct Place {
    endpoint: Range<u32>,
    pod: Range<u32>,
}

#[derive(Debug, Clone, Copy)]
pub struct StoredEndpoint<'a> {
    /// The name of its target, or nothing.
    pub pod: &'a str,
    pub(super) encoded: &'a [u8],
}

impl StoredSlice {
    /// Decodes a slice that is already out of its envelope.
    pub fn decode(object: &[u8]) -> Result<Self, Unreadable> {
        Self::assemble(object, object)
    }

    /// The slice that a write left: the API server's answer, with the endpoints and ports that were sent. A
    /// mutating webhook may have changed those, and to see that would be to fight it.
    pub fn written(sent: &[u8], answer: &[u8]) -> Result<Self, Unreadable> {
        Self::assemble(answer, sent)
    }

    fn assemble(object: &[u8], content: &[u8]) -> Result<Self, Unreadable> {
        let (mut encoded, mut metadata) = (Vec::with_capacity(content.len()), Vec::new());
        let mut upstream_write = None;
        for field in try_fields(object) {
            let field = field.ok_or(Unreadable::Garbled)?;
            match field.tag {
                METADATA => {
                    for field in try_fields(field.content) {
                        let field = field.ok_or(Unreadable::Garbled)?;
                        match field.tag {
                            MANAGED_FIELDS => {
                                upstream_write = upstream_write.max(by_upstream(field.content)?)
                            }
                            _ => metadata.extend_from_slice(field.whole),
                        }
                    }
                }
                ENDPOINT | PORT => {}
                _ => encoded.extend_from_slice(field.whole),
            }
        }
        put(&mut encoded, METADATA, &metadata);
        let mut header =
            header(WireMetadata::decode(Bytes::from(metadata))?.into(), get(object, ADDRESS_TYPE));
        for field in try_fields(content) {
            let field = field.ok_or(Unreadable::Garbled)?;
            if field.tag == PORT {
                header.ports.push(WirePort::decode(field.content)?.into());
            }
            if [ENDPOINT, PORT].contains(&field.tag) {
                encoded.extend_from_slice(field.whole);
            }
        }
        header.ports.shrink_to_fit();
        Ok(Self { header, upstream_write, places: places(&encoded), encoded: encoded.into() })
    }

    /// Sorted by the name of their pod.
    pub fn endpoints(&self) -> impl ExactSizeIterator<Item = StoredEndpoint<'_>> {
        self.places.iter().map(|place| self.endpoint(place))
    }

    /// The endpoints that point at a pod's name.
    pub fn endpoints_of(&self, pod: &str) -> impl Iterator<Item = StoredEndpoint<'_>> {
        let first = self.places.partition_point(|place| part(&self.encoded, &place.pod) < pod.as_bytes());
        self.places[first..].iter().map(|place| self.endpoint(place)).take_while(move |it| it.pod == pod)
    }

    fn endpoint(&self, place: &Place) -> StoredEndpoint<'_> {
        let pod = str::from_utf8(part(&self.encoded, &place.pod)).unwrap_or_default();
        StoredEndpoint { pod, encoded: part(&self.encoded, &place.endpoint) }
    }
}

impl StoredEndpoint<'_> {
    /// One that cannot be read shows as empty, so a plan replaces it.
    pub fn message(self) -> v1::Endpoint {
        WireEndpoint::decode(Bytes::copy_from_slice(self.encoded)).unwrap_or_default().into()
    }
}

fn part<'a>(encoded: &'a [u8], range: &Range<u32>) -> &'a [u8] {
    &encoded[range.start as usize..range.end as usize]
}

fn places(encoded: &[u8]) -> Box<[Place]> {
    let range = |within: &[u8]| {
        let start = within.as_ptr().addr() - encoded.as_ptr().addr();
        start as u32..(start + within.len()) as u32
    };
    let place = |endpoint: &[u8]| {
        let pod = get(get(endpoint, 4), 3);
        let pod = if str::from_utf8(pod).is_ok() { pod } else { &pod[..0] };
        Place { endpoint: range(endpoint), pod: range(pod) }
    };
    let endpoints = fields(encoded).filter(|field| field.tag == ENDPOINT);
    let mut places: Box<[_]> = endpoints.map(|field| place(field.content)).collect();
    places.sort_by_key(|place| part(encoded, &place.pod));
    places
}

fn header(metadata: Metadata, address_type: &[u8]) -> v1::EndpointSlice {
    let address_type = match address_type {
        b"IPv4" => v1::AddressType::Ipv4,
        b"IPv6" => v1::AddressType::Ipv6,
        b"FQDN" => v1::AddressType::Fqdn,
        _ => v1::AddressType::Unspecified,
    };
    v1::EndpointSlice { address_type: address_type.into(), ..metadata.into() }
}

/// The time of an entry of `managedFields`, if it is upstream's.
///
/// A manager is named after its program, and k3s, MicroK8s and others build upstream's controller into their
/// own. So any program that writes a slice's endpoints is taken for it, but for Sluice and a person's tools.
fn by_upstream(entry: &[u8]) -> Result<Option<Timestamp>, DecodeError> {
    #[derive(Deserialize)]
    struct Fields {
        #[serde(rename = "f:endpoints")]
        endpoints: Option<IgnoredAny>,
    }
    let entry = WireManager::decode(Bytes::copy_from_slice(entry))?;
    let is_upstream = match text(entry.name).as_str() {
        "kube-controller-manager" | "k3s" | "kubelite" => true,
        "sluice-actuator" | "unknown" | "curl" => false,
        name if name.starts_with("kubectl") => false,
        _ => serde_json::from_slice(&entry.fields.first_field).is_ok_and(|it: Fields| it.endpoints.is_some()),
    };
    Ok(time(entry.time).filter(|_| is_upstream).map(|time| time.0))
}

impl From<WirePort> for v1::EndpointPort {
    fn from(wire: WirePort) -> Self {
        let protocol = match &wire.protocol[..] {
            b"UDP" => v1::Protocol::Udp,
            b"SCTP" => v1::Protocol::Sctp,
            _ => v1::Protocol::Tcp,
        };
        Self {
            name: wire.name.map(text).unwrap_or_default(),
            protocol: protocol.into(),
            port: wire.port,
            app_protocol: wire.app_protocol.map(text),
        }
    }
}

impl From<WireEndpoint> for v1::Endpoint {
    fn from(wire: WireEndpoint) -> Self {
        let names = |hints: Vec<WireName>| hints.into_iter().map(|hint| text(hint.first_field)).collect();
        let hints = wire.hints.unwrap_or_default();
        Self {
            addresses: wire.addresses.into_iter().map(text).collect(),
            ready: wire.conditions.ready,
            serving: wire.conditions.serving,
            terminating: wire.conditions.terminating,
            hostname: wire.hostname.map(text),
            node_name: wire.node_name.map(text),
            zone: wire.zone.map(text),
            target_ref: wire.target_ref.map(|target| v1::ObjectRef {
                api_version: text(target.api_version),
                kind: text(target.kind),
                namespace: text(target.namespace),
                name: text(target.name),
                uid: text(target.uid),
            }),
            zone_hints: names(hints.for_zones),
            node_hints: names(hints.for_nodes),
        }
    }
}
