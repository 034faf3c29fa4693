//! An EndpointSlice in Kubernetes' protobuf: what is read can be written back, and then reads the same.
#![no_main]

use sluice_objects::{
    protobuf::{self, StoredEndpoint, StoredSlice},
    requests::slice_protobuf_request,
};
use sluice_proto::planner::v1;

fn endpoints(slice: &StoredSlice) -> Vec<v1::Endpoint> {
    slice.endpoints().map(StoredEndpoint::message).collect()
}

libfuzzer_sys::fuzz_target!(|encoded: &[u8]| {
    let answer = encoded.to_vec().into();
    _ = (protobuf::List::read(&answer), protobuf::Status::read(&answer));
    let Ok(stored) = StoredSlice::decode(encoded) else { return };
    assert!(stored.endpoints().all(|endpoint| stored.endpoints_of(endpoint.pod).next().is_some()));

    let omitted: Vec<_> = stored.endpoints().collect();
    let [namespace, name, uid, resource_version] = ["shop", "web", "uid", "1"].map(String::from);
    let (address_type, omitted_count) = (v1::AddressType::Ipv4.into(), omitted.len() as u32);
    let header = stored.header.clone();
    let slice =
        v1::EndpointSlice { namespace, name, uid, resource_version, address_type, omitted_count, ..header };
    let operation = v1::SliceOperation::Update.into();
    let write = v1::SliceWrite { operation, slice: Some(slice.clone()), ..Default::default() };
    let body = slice_protobuf_request(&write, Some(&stored), &omitted).expect("a valid write").body;
    let again = StoredSlice::decode(&protobuf::open(&body).expect("an envelope")).expect("a slice");
    assert_eq!(endpoints(&again), endpoints(&stored));
    assert_eq!(v1::EndpointSlice { omitted_count, ..again.header }, slice);
});
