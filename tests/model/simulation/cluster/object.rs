//! One version of one object.

use std::{fmt, sync::OnceLock};

use serde_json::Value;

use super::json::Json;

pub(crate) const SERVICE_NAME: &str = "kubernetes.io/service-name";

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Kind {
    Pod,
    Service,
    Node,
    Slice,
    Namespace,
    Budget,
    Deployment,
    ReplicaSet,
    StatefulSet,
    NetworkPolicy,
    Claim,
    Attachment,
    Event,
    /// A ValidatingWebhookConfiguration.
    Webhook,
    /// The machine behind the Node of the same name. Only the instance provider shows it.
    Instance,
}

impl Kind {
    pub(crate) const COUNT: usize = Self::Instance as usize + 1;

    pub(super) fn of_resource(resource: &str) -> Self {
        match resource {
            "pods" => Self::Pod,
            "services" => Self::Service,
            "nodes" => Self::Node,
            "endpointslices" => Self::Slice,
            "namespaces" => Self::Namespace,
            "poddisruptionbudgets" => Self::Budget,
            "deployments" => Self::Deployment,
            "replicasets" => Self::ReplicaSet,
            "statefulsets" => Self::StatefulSet,
            "volumeattachments" => Self::Attachment,
            "validatingwebhookconfigurations" => Self::Webhook,
            "events" => Self::Event,
            _ => panic!("the model API server has no {resource}"),
        }
    }
}

/// The fields beside `json` are copies of those that are read most, which keeps a history cheap.
pub(crate) struct Object {
    pub(crate) kind: Kind,
    pub(crate) namespace: String,
    pub(crate) name: String,
    pub(crate) uid: String,
    /// The label `app`. A workload, its pods, its Service and its budget share it.
    pub(crate) app: String,
    pub(crate) node: String,
    /// The UID of its first owner.
    pub(crate) owner: String,
    pub(crate) is_ready: bool,
    pub(crate) is_deleting: bool,
    pub(crate) json: Value,
    text: OnceLock<String>,
}

impl Object {
    pub(super) fn new(kind: Kind, json: Value) -> Self {
        let metadata = &json["metadata"];
        Self {
            kind,
            namespace: metadata["namespace"].text().into(),
            name: metadata["name"].text().into(),
            uid: metadata["uid"].text().into(),
            app: metadata["labels"]["app"].text().into(),
            node: json["spec"]["nodeName"].text().into(),
            owner: metadata["ownerReferences"][0]["uid"].text().into(),
            is_ready: condition(&json, "Ready")["status"] == "True",
            is_deleting: !metadata["deletionTimestamp"].is_null(),
            json,
            text: OnceLock::new(),
        }
    }

    pub(super) fn text(&self) -> &str {
        self.text.get_or_init(|| self.json.to_string())
    }

    pub(crate) fn metadata(&self) -> &Value {
        &self.json["metadata"]
    }

    pub(crate) fn spec(&self) -> &Value {
        &self.json["spec"]
    }

    pub(crate) fn status(&self) -> &Value {
        &self.json["status"]
    }

    pub(crate) fn label(&self, key: &str) -> Option<&str> {
        self.metadata()["labels"][key].as_str()
    }

    pub(crate) fn annotation(&self, key: &str) -> Option<&str> {
        self.metadata()["annotations"][key].as_str()
    }

    pub(crate) fn condition(&self, r#type: &str) -> &Value {
        condition(&self.json, r#type)
    }

    pub(crate) fn owner_kind(&self) -> &str {
        self.metadata()["ownerReferences"][0]["kind"].text()
    }

    pub(crate) fn is_of_app(&self, other: &Self) -> bool {
        self.app == other.app && self.namespace == other.namespace
    }

    /// How long a pod serves on after it has been told to stop.
    pub(crate) fn stop_delay(&self) -> i64 {
        self.spec()["containers"][0]["lifecycle"]["preStop"]["sleep"]["seconds"].number()
    }

    /// Whether a budget counts the pod.
    pub(crate) fn is_healthy(&self) -> bool {
        self.is_ready && !self.is_deleting
    }
}

fn condition<'a>(object: &'a Value, r#type: &str) -> &'a Value {
    let conditions = object["status"]["conditions"].items();
    conditions.iter().find(|condition| condition["type"] == r#type).unwrap_or(&Value::Null)
}

impl fmt::Display for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let slash = if self.namespace.is_empty() { "" } else { "/" };
        write!(f, "{:?} {}{slash}{}", self.kind, self.namespace, self.name)
    }
}
