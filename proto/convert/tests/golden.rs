//! The cases in proto/golden, which the Go converters must pass too.

#![allow(clippy::unwrap_used, reason = "tests")]

use std::{fmt::Debug, fs, path::Path};

use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use sluice_convert::{objects, requests::slice_request};
use sluice_proto::planner::v1;

fn cases(folder: &str) -> Vec<Value> {
    let files = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("../golden").join(folder)).unwrap();
    let read = |file: fs::DirEntry| serde_json::from_slice(&fs::read(file.path()).unwrap()).unwrap();
    let cases: Vec<_> = files.map(Result::unwrap).map(read).collect();
    assert!(!cases.is_empty(), "no golden files in {folder}");
    cases
}

fn decode<T: DeserializeOwned>(value: &Value) -> T {
    T::deserialize(value).unwrap()
}

fn check<T: DeserializeOwned, M: DeserializeOwned + PartialEq + Debug>(case: &Value, convert: fn(T) -> M) {
    assert_eq!(convert(decode(&case["object"])), decode(&case["message"]));
}

#[test]
fn objects_convert_to_the_golden_messages() {
    for case in cases("objects") {
        match case["object"]["kind"].as_str().unwrap() {
            "Service" => check::<objects::Service, v1::Service>(&case, Into::into),
            "EndpointSlice" => check::<objects::EndpointSlice, v1::EndpointSlice>(&case, Into::into),
            "Pod" => check(&case, |pod: objects::Pod| v1::Pod { lifecycle: None, ..pod.into() }),
            "Node" => check(&case, |node: objects::Node| v1::Node { lifecycle: None, ..node.into() }),
            kind => panic!("no converter for {kind}"),
        }
    }
}

#[test]
fn writes_become_the_golden_requests() {
    for case in cases("writes") {
        let request = slice_request(&decode(&case["write"]), &[]).unwrap();
        let body: Value = serde_json::from_str(&request.body).unwrap();
        let name = body["metadata"]["name"].as_str().or(request.path.rsplit('/').next());
        assert_eq!(json!({"method": request.method, "name": name, "body": body}), case["request"]);
    }
}
