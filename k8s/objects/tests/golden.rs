//! The cases in proto/golden, which the Go converters must pass too.

#![allow(clippy::unwrap_used, reason = "tests")]

use std::{fmt::Debug, fs, path::Path};

use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use sluice_objects as objects;
use sluice_objects::requests::slice_request;
use sluice_proto::planner::v1;

fn cases(folder: &str) -> Vec<Value> {
    let files =
        fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("../../proto/golden").join(folder)).unwrap();
    let read = |file: fs::DirEntry| serde_json::from_slice(&fs::read(file.path()).unwrap()).unwrap();
    let cases: Vec<_> = files.map(Result::unwrap).map(read).collect();
    assert!(!cases.is_empty(), "no golden files in {folder}");
    cases
}

fn decode<T: DeserializeOwned>(value: &Value) -> T {
    T::deserialize(value).unwrap()
}

fn check<T: DeserializeOwned + Into<M>, M: DeserializeOwned + PartialEq + Debug>(case: &Value) {
    assert_eq!(decode::<T>(&case["object"]).into(), decode::<M>(&case["message"]));
}

#[test]
fn objects_convert_to_the_golden_messages() {
    for case in cases("objects") {
        match case["object"]["kind"].as_str().unwrap() {
            "Service" => check::<objects::Service, v1::Service>(&case),
            "EndpointSlice" => check::<objects::EndpointSlice, v1::EndpointSlice>(&case),
            "Pod" => check::<objects::Pod, v1::Pod>(&case),
            "Node" => check::<objects::Node, v1::Node>(&case),
            "Deployment" => check::<objects::Deployment, v1::Workload>(&case),
            "ReplicaSet" => check::<objects::ReplicaSet, v1::Workload>(&case),
            "StatefulSet" => check::<objects::StatefulSet, v1::Workload>(&case),
            "PodDisruptionBudget" => check::<objects::PodDisruptionBudget, v1::Budget>(&case),
            "Namespace" => check::<objects::Namespace, v1::Namespace>(&case),
            "NetworkPolicy" => check::<objects::NetworkPolicy, v1::NetworkPolicy>(&case),
            "PersistentVolumeClaim" => check::<objects::PersistentVolumeClaim, v1::VolumeClaim>(&case),
            "VolumeAttachment" => check::<objects::VolumeAttachment, v1::VolumeAttachment>(&case),
            kind => {
                let kind = objects::RouteKind::of(case["object"]["apiVersion"].as_str().unwrap(), kind);
                let read = kind.expect("a converter for the kind").read(&case["object"]);
                assert_eq!(read, decode(&case["message"]));
            }
        }
    }
}

#[test]
fn writes_become_the_golden_requests() {
    for case in cases("writes") {
        let request = slice_request(&decode(&case["write"])).unwrap();
        let body: Value = serde_json::from_str(&request.body).unwrap();
        let name = body["metadata"]["name"].as_str().or(request.path.rsplit('/').next());
        assert_eq!(json!({"method": request.method, "name": name, "body": body}), case["request"]);
    }
}

#[test]
fn termination_writes_become_the_golden_requests() {
    for case in cases("termination-writes") {
        let it = objects::requests::termination_request(&decode(&case["write"])).unwrap().unwrap();
        let body: Value = serde_json::from_str(&it.body).unwrap();
        let request =
            json!({"method": it.method, "path": it.path, "contentType": it.content_type, "body": body});
        assert_eq!(request, case["request"]);
    }
}

#[test]
fn follow_ups_are_sent_in_the_golden_order() {
    let golden: Value = serde_json::from_str(include_str!("../../../proto/golden/order.json")).unwrap();
    let plan: v1::DeparturePlan = serde_json::from_value(golden["plan"].clone()).unwrap();
    let writes = [plan.writes, plan.follow_ups].concat();
    for case in golden["cases"].as_array().unwrap() {
        let (mut accepted, mut sent) = (Vec::new(), Vec::new());
        for (write, earlier) in writes.iter().zip(sluice_objects::requests::earlier(&writes)) {
            let request = sluice_objects::requests::termination_request(write).unwrap().unwrap();
            let path = request.path.split_once("/shop/").unwrap().1;
            let is_sent = earlier.accepted.iter().all(|&it| accepted[it]);
            sent.extend(is_sent.then(|| format!("{path} {}", earlier.version_from.map_or(1, |_| 2))));
            accepted.push(is_sent && case["refused"] != path);
        }
        sent.sort();
        assert_eq!(Value::from(sent), case["sent"]);
    }
}
