//! A Pod in Kubernetes' protobuf: what is read survives the index's encoding.
#![no_main]

use prost::Message;
use sluice_objects::Pod;
use sluice_proto::planner::v1;

libfuzzer_sys::fuzz_target!(|encoded: &[u8]| {
    if let Ok(pod) = Pod::from_protobuf(encoded.to_vec().into()) {
        let pod = v1::Pod::from(pod);
        assert_eq!(v1::Pod::decode(&pod.encode_to_vec()[..]), Ok(pod));
    }
});
