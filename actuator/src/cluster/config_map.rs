//! The ConfigMaps in which the leader publishes its status and its history. Each has one key.

use std::time::Duration;

use serde_json::json;
use sluice_objects::requests::{APPLY_PATCH, Request};

/// Every write is a whole new copy in etcd, so a large one is written less often.
const BYTES_PER_SECOND: f64 = 32_768.0;

/// An apply creates the ConfigMap too, and RBAC can then allow that for this one name.
pub(crate) fn apply(namespace: &str, name: &str, key: &str, text: &str) -> Request {
    let labels = json!({sluice_names::APP_NAME: "sluice"});
    let body = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name, "labels": labels}, "data": {key: text}});
    Request {
        method: "PATCH",
        path: format!("{}?fieldManager=sluice-actuator&force=true", path(namespace, name)),
        content_type: APPLY_PATCH,
        body: body.to_string(),
    }
}

pub(super) fn path(namespace: &str, name: &str) -> String {
    format!("/api/v1/namespaces/{namespace}/configmaps/{name}")
}

/// The least time from a write of this text to the next.
pub(crate) fn pause_after(text: &str) -> Duration {
    Duration::from_secs_f64(text.len() as f64 / BYTES_PER_SECOND)
}
