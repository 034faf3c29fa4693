//! Text that users control, in a sound snapshot: addresses, annotations and `maxSurge`. None may fail a plan.
//!
//! Each line of the input is `KEY=VALUE`, and every object gets it as an annotation.
#![no_main]

use std::collections::BTreeMap;

use serde_json::{from_value, json};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let given: BTreeMap<_, _> = text.lines().filter_map(|line| line.split_once('=')).collect();
    let [ip, surge] = ["ip", "maxSurge"].map(|key| given.get(key).copied().unwrap_or_default());
    let owner = |kind| json!({"kind": kind, "uid": kind, "controller": true});
    let labels = json!({"app": "web", "pod-template-hash": "abc"});
    let service = json!({"namespace": "ns", "name": "web", "uid": "s", "selector": {"app": "web"}, "annotations": given});
    let pod = json!({
        "namespace": "ns", "name": "web-1", "uid": "p", "labels": labels, "annotations": given,
        "nodeName": "n1", "ready": true, "ip": ip,
        "lifecycle": {"resourceVersion": "1", "startTime": "2026-01-01T00:00:00Z", "owners": [owner("ReplicaSet")]},
    });

    let policy = json!({"explain": true, "networks": [{"name": "storage", "cidr": "10.0.0.0/8"}]});
    let slices = json!({"service": service, "pods": [pod], "policy": policy});
    sluice_plan::plan_slices(&from_value(slices).expect("a request")).expect("a plan");

    let termination = json!({
        "now": "2026-01-01T00:01:00Z",
        "policy": {"forecast": true, "withdrawByLabel": true},
        "nodes": [{"name": "n1", "lifecycle": {"uid": "n", "resourceVersion": "1", "annotations": given}}],
        "pods": [pod],
        "services": [service],
        "workloads": [
            {"kind": "ReplicaSet", "uid": "ReplicaSet", "controller": owner("Deployment")},
            {"kind": "Deployment", "uid": "Deployment", "maxSurge": surge},
        ],
    });
    sluice_plan::plan_termination(&from_value(termination).expect("a request")).expect("a plan");
});
