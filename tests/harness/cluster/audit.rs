//! The API server's own record of what controllers asked of it.

use std::path::Path;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::access::{ADMIN, CONTROLLER_MANAGER, SLUICE};
use crate::{patch, process::logs};

const WRITES: [&str; 5] = ["create", "update", "patch", "delete", "deletecollection"];

/// One answered request.
#[derive(Clone, Debug)]
pub struct Call {
    pub user: String,
    /// `get`, `list`, `watch`, `create`, `update`, `patch` or `delete`.
    pub verb: String,
    /// As in RBAC: `endpointslices`, `nodes/status`, `pods/eviction`.
    pub resource: String,
    pub namespace: String,
    pub name: String,
    pub uri: String,
    /// The object, patch or delete options that were sent. Recorded for Sluice only.
    pub body: Value,
    pub code: u16,
    pub received: Timestamp,
}

impl Call {
    pub fn is_write(&self) -> bool {
        WRITES.contains(&self.verb.as_str())
    }

    pub fn succeeded(&self) -> bool {
        (200..300).contains(&self.code)
    }

    /// Whether it is an eviction or a delete of a pod that was accepted, and that its sender meant.
    pub fn removed_a_pod(&self) -> bool {
        let removes = self.resource == "pods/eviction" || (self.resource == "pods" && self.verb == "delete");
        removes && self.succeeded() && !self.is_dry_run()
    }

    pub fn is_dry_run(&self) -> bool {
        let in_body = [&self.body["dryRun"], &self.body["deleteOptions"]["dryRun"]];
        self.uri.contains("dryRun=") || in_body.iter().any(|option| option[0] == "All")
    }
}

pub(super) fn policy() -> Value {
    let accounts = ["system:serviceaccounts"];
    json!({
        "apiVersion": "audit.k8s.io/v1",
        "kind": "Policy",
        "omitStages": ["RequestReceived", "ResponseStarted"],
        "rules": [
            {"level": "Request", "users": [SLUICE]},
            {"level": "Request", "userGroups": accounts},
            {"level": "Metadata", "users": [CONTROLLER_MANAGER], "verbs": WRITES},
            {"level": "Metadata", "users": [ADMIN], "resources": [{"resources": ["pods/eviction"]}]},
        ],
    })
}

pub(super) fn read(log: &Path, namespace: Option<&str>) -> Vec<Call> {
    let text = logs::read(log);
    // Parsing every other test's calls would cost a second or more.
    let lines = text.lines().filter(|line| namespace.is_none_or(|namespace| line.contains(namespace)));
    // The last line may be half written, as may one from before a restart.
    let events = lines.filter_map(|line| serde_json::from_str(line).ok());
    let mut calls: Vec<_> = events.filter_map(parse).collect();
    calls.retain(|call| namespace.is_none_or(|namespace| namespace == call.namespace));
    calls.sort_by_key(|call| call.received);
    calls
}

fn parse(mut event: Value) -> Option<Call> {
    let body = event.get_mut("requestObject").map(Value::take).map(patch::as_object).unwrap_or_default();
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let object = event.get("objectRef")?;
    let resource = match object["subresource"].as_str() {
        Some(subresource) => format!("{}/{subresource}", text(&object["resource"])),
        None => text(&object["resource"]),
    };
    Some(Call {
        user: text(&event["user"]["username"]),
        verb: text(&event["verb"]),
        resource,
        namespace: text(&object["namespace"]),
        name: text(&object["name"]),
        uri: text(&event["requestURI"]),
        body,
        code: event["responseStatus"]["code"].as_u64()?.try_into().ok()?,
        received: event["requestReceivedTimestamp"].as_str()?.parse().ok()?,
    })
}
