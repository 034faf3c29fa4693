//! An AdmissionReview: any body is read without a panic, and no pod is ever refused.
#![no_main]

use sluice_actuator::admission::{EvictionRequest, review_pod};

libfuzzer_sys::fuzz_target!(|body: &[u8]| {
    EvictionRequest::read(body);
    for reply in review_pod(body) {
        let reply: serde_json::Value = serde_json::from_slice(&reply).expect("the reply is JSON");
        assert_eq!(reply["response"]["allowed"], true);
    }
});
