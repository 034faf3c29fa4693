//! The body of a write to a slice.
//!
//! An update replaces the whole object. So it starts from the stored slice, and copies every field that the plan
//! does not set: other people's annotations and finalizers, and whatever a newer Kubernetes has added.

use std::collections::BTreeMap;

use prost::encoding::{bool, int32};
use sluice_proto::planner::v1;

use super::{
    envelope::seal,
    fields::{fields, get, put, unknown},
    slice::{ADDRESS_TYPE, ENDPOINT, METADATA, PORT, StoredEndpoint, StoredSlice},
};

const LABEL: u32 = 11;
const ANNOTATION: u32 = 12;
const OWNER: u32 = 13;

/// `stored` is the slice that an update replaces, and `omitted` those of its endpoints that the plan did not see.
pub(crate) fn slice_body(
    write: &v1::SliceWrite,
    slice: &v1::EndpointSlice,
    address_type: &str,
    stored: Option<&StoredSlice>,
    omitted: &[StoredEndpoint],
) -> Vec<u8> {
    let before = stored.map_or(&[][..], |stored| &stored.encoded);
    let mut object = unknown(before, &[METADATA, ENDPOINT, PORT, ADDRESS_TYPE]);
    object.reserve(before.len());
    put(&mut object, METADATA, &metadata(write, slice, get(before, METADATA)));
    put(&mut object, ADDRESS_TYPE, address_type.as_bytes());
    for kept in omitted {
        put(&mut object, ENDPOINT, kept.encoded);
    }
    for planned in &slice.endpoints {
        put(
            &mut object,
            ENDPOINT,
            &endpoint(planned, stored.map_or(&[], |it| earlier_endpoint(it, planned))),
        );
    }
    let earlier_ports = by_field(before, PORT, 1);
    for planned in &slice.ports {
        let earlier = earlier_ports.get(planned.name.as_bytes()).copied().unwrap_or_default();
        put(&mut object, PORT, &port(planned, earlier));
    }
    seal("discovery.k8s.io/v1", "EndpointSlice", &object)
}

/// The messages under `tag`, by their field `key`.
fn by_field(message: &[u8], tag: u32, key: u32) -> BTreeMap<&[u8], &[u8]> {
    fields(message).filter(|it| it.tag == tag).map(|it| (get(it.content, key), it.content)).collect()
}

fn earlier_endpoint<'a>(stored: &'a StoredSlice, planned: &v1::Endpoint) -> &'a [u8] {
    let (Some(target), Some(address)) = (&planned.target_ref, planned.addresses.first()) else { return &[] };
    let is_same =
        |it: &&[u8]| get(it, 1) == address.as_bytes() && get(get(it, 4), 4) == target.uid.as_bytes();
    stored.endpoints_of(&target.name).map(|it| it.encoded).find(is_same).unwrap_or_default()
}

fn metadata(write: &v1::SliceWrite, slice: &v1::EndpointSlice, before: &[u8]) -> Vec<u8> {
    let mut encoded = unknown(before, &[1, 3, 5, 6, LABEL, ANNOTATION, OWNER]);
    // The UID and the resourceVersion are the write's preconditions.
    put_texts(
        &mut encoded,
        [(1, &slice.name), (3, &slice.namespace), (5, &slice.uid), (6, &slice.resource_version)],
    );
    for (tag, set, removed) in [
        (LABEL, &slice.labels, &write.remove_labels),
        (ANNOTATION, &slice.annotations, &write.remove_annotations),
    ] {
        let mut entries = by_field(before, tag, 1);
        for key in removed.iter().chain(set.keys()) {
            entries.remove(key.as_bytes());
        }
        entries.values().for_each(|entry| put(&mut encoded, tag, entry));
        for (key, value) in set {
            let mut entry = Vec::new();
            put(&mut entry, 1, key.as_bytes());
            put(&mut entry, 2, value.as_bytes());
            put(&mut encoded, tag, &entry);
        }
    }
    let earlier_owners = by_field(before, OWNER, 4);
    for planned in &slice.owners {
        let earlier = earlier_owners.get(planned.uid.as_bytes()).copied().unwrap_or_default();
        put(&mut encoded, OWNER, &owner(planned, earlier));
    }
    encoded
}

fn owner(owner: &v1::OwnerRef, before: &[u8]) -> Vec<u8> {
    let mut encoded = unknown(before, &[1, 3, 4, 5, 6, 7]);
    put_texts(&mut encoded, [(1, &owner.kind), (3, &owner.name), (4, &owner.uid), (5, &owner.api_version)]);
    put_flags(&mut encoded, [(6, owner.controller), (7, owner.block_owner_deletion)]);
    encoded
}

fn port(port: &v1::EndpointPort, before: &[u8]) -> Vec<u8> {
    let protocol = match port.protocol() {
        v1::Protocol::Unspecified | v1::Protocol::Tcp => "TCP",
        v1::Protocol::Udp => "UDP",
        v1::Protocol::Sctp => "SCTP",
    };
    let mut encoded = unknown(before, &[1, 2, 3, 4]);
    put(&mut encoded, 1, port.name.as_bytes());
    put(&mut encoded, 2, protocol.as_bytes());
    port.port.iter().for_each(|number| int32::encode(3, number, &mut encoded));
    port.app_protocol.iter().for_each(|name| put(&mut encoded, 4, name.as_bytes()));
    encoded
}

fn endpoint(endpoint: &v1::Endpoint, before: &[u8]) -> Vec<u8> {
    let mut encoded = unknown(before, &[1, 2, 3, 4, 6, 7, 8]);
    endpoint.addresses.iter().for_each(|address| put(&mut encoded, 1, address.as_bytes()));
    let mut conditions = unknown(get(before, 2), &[1, 2, 3]);
    put_flags(&mut conditions, [(1, endpoint.ready), (2, endpoint.serving), (3, endpoint.terminating)]);
    put(&mut encoded, 2, &conditions);
    for (tag, text) in [(3, &endpoint.hostname), (6, &endpoint.node_name), (7, &endpoint.zone)] {
        text.iter().for_each(|text| put(&mut encoded, tag, text.as_bytes()));
    }
    if let Some(to) = &endpoint.target_ref {
        let mut target = unknown(get(before, 4), &[1, 2, 3, 4, 5]);
        put_texts(
            &mut target,
            [(1, &to.kind), (2, &to.namespace), (3, &to.name), (4, &to.uid), (5, &to.api_version)],
        );
        put(&mut encoded, 4, &target);
    }
    let mut hints = unknown(get(before, 8), &[1, 2]);
    for (tag, names) in [(1, &endpoint.zone_hints), (2, &endpoint.node_hints)] {
        for name in names {
            let mut hint = Vec::new();
            put(&mut hint, 1, name.as_bytes());
            put(&mut hints, tag, &hint);
        }
    }
    if !hints.is_empty() {
        put(&mut encoded, 8, &hints);
    }
    encoded
}

fn put_texts<const N: usize>(message: &mut Vec<u8>, texts: [(u32, &String); N]) {
    for (tag, text) in texts.into_iter().filter(|(_, text)| !text.is_empty()) {
        put(message, tag, text.as_bytes());
    }
}

fn put_flags<const N: usize>(message: &mut Vec<u8>, flags: [(u32, Option<bool>); N]) {
    for (tag, flag) in flags {
        flag.iter().for_each(|flag| bool::encode(tag, flag, message));
    }
}

/// For tests and benchmarks, which have no API server to encode a slice.
impl From<v1::EndpointSlice> for StoredSlice {
    fn from(mut slice: v1::EndpointSlice) -> Self {
        let sealed = slice_body(&v1::SliceWrite::default(), &slice, "", None, &[]);
        let object = super::envelope::open(&sealed.into()).expect("sealed just now");
        let mut stored = Self::decode(&object).expect("encoded just now");
        slice.endpoints = Vec::new();
        stored.header = slice;
        stored
    }
}

#[cfg(test)]
mod tests {
    use super::{super::envelope::open, *};

    const NEW: u32 = 900;

    /// A message with a field that no Kubernetes has today.
    fn newer(mark: &str, parts: &[(u32, &[u8])]) -> Vec<u8> {
        let mut message = Vec::new();
        parts.iter().for_each(|(tag, content)| put(&mut message, *tag, content));
        put(&mut message, NEW, mark.as_bytes());
        message
    }

    fn newer_endpoint(pod: &str) -> Vec<u8> {
        let target = newer("target", &[(3, pod.as_bytes()), (4, b"uid")]);
        newer(
            pod,
            &[(1, b"10.1.0.1"), (2, &newer("conditions", &[])), (4, &target), (8, &newer("hints", &[]))],
        )
    }

    #[test]
    fn an_update_keeps_the_fields_of_a_newer_kubernetes_at_every_depth() {
        let before = newer(
            "slice",
            &[
                (
                    METADATA,
                    &newer("metadata", &[(1, b"web-1"), (OWNER, &newer("owner", &[(4, b"service")]))]),
                ),
                (ENDPOINT, &newer_endpoint("changed")),
                (ENDPOINT, &newer_endpoint("omitted")),
                (PORT, &newer("port", &[(1, b"http")])),
            ],
        );
        let stored = StoredSlice::decode(&before).unwrap();
        let [changed, omitted] = Vec::from_iter(stored.endpoints())[..] else { panic!("two endpoints") };
        let endpoints = vec![v1::Endpoint { ready: Some(false), ..changed.message() }];
        let slice = v1::EndpointSlice { endpoints, ..stored.header.clone() };

        let body = slice_body(&v1::SliceWrite::default(), &slice, "IPv4", Some(&stored), &[omitted]);
        let after = StoredSlice::decode(&open(&body.into()).unwrap()).unwrap();
        let [changed, omitted] = Vec::from_iter(after.endpoints())[..] else { panic!("two endpoints") };
        assert_eq!(changed.message(), slice.endpoints[0]);
        assert_eq!(omitted.encoded, newer_endpoint("omitted"));
        let (metadata, changed) = (get(&after.encoded, METADATA), changed.encoded);
        for (message, mark) in [
            (&after.encoded[..], "slice"),
            (metadata, "metadata"),
            (get(metadata, OWNER), "owner"),
            (get(&after.encoded, PORT), "port"),
            (changed, "changed"),
            (get(changed, 2), "conditions"),
            (get(changed, 4), "target"),
            (get(changed, 8), "hints"),
        ] {
            let marks: Vec<_> = fields(message).filter(|it| it.tag == NEW).map(|it| it.content).collect();
            assert_eq!(marks, [mark.as_bytes()]);
        }
    }

    #[test]
    fn another_pod_of_the_same_name_inherits_nothing() {
        let stored = StoredSlice::decode(&newer("slice", &[(ENDPOINT, &newer_endpoint("web-0"))])).unwrap();
        let mut successor = stored.endpoints().next().unwrap().message();
        assert!(!earlier_endpoint(&stored, &successor).is_empty());
        successor.target_ref.as_mut().unwrap().uid = "another".into();
        assert!(earlier_endpoint(&stored, &successor).is_empty());
    }
}
