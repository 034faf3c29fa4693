use k8s_openapi::api::apps::v1::{DaemonSet, Deployment, StatefulSet};
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use serde_json::{Value, json};

use super::{Builder, object};

/// A Deployment that is named after `template`, with pods labelled `app=NAME`.
pub fn deployment(template: Builder<Pod>, replicas: u32) -> Builder<Deployment> {
    workload(template).spec(json!({"replicas": replicas}))
}

/// As [`deployment`].
pub fn stateful_set(template: Builder<Pod>, replicas: u32) -> Builder<StatefulSet> {
    let service = template.json["metadata"]["name"].clone();
    workload(template).spec(json!({"replicas": replicas, "serviceName": service}))
}

/// As [`deployment`].
pub fn daemon_set(template: Builder<Pod>) -> Builder<DaemonSet> {
    workload(template)
}

fn workload<K>(template: Builder<Pod>) -> Builder<K> {
    let name = template.json["metadata"]["name"].as_str().unwrap_or_default().to_owned();
    let template = template.label("app", &name).with(json!({"metadata": {"name": null}, "status": null}));
    object(&name).spec(json!({"selector": {"matchLabels": {"app": name}}, "template": template.json}))
}

/// A PodDisruptionBudget that selects `app=NAME`.
pub fn budget(name: &str) -> Builder<PodDisruptionBudget> {
    object(name).spec(json!({"selector": {"matchLabels": {"app": name}}}))
}

impl Builder<PodDisruptionBudget> {
    pub fn min_available(self, pods: impl Into<Value>) -> Self {
        self.spec(json!({"minAvailable": pods.into()}))
    }

    pub fn max_unavailable(self, pods: impl Into<Value>) -> Self {
        self.spec(json!({"maxUnavailable": pods.into()}))
    }
}
