use k8s_openapi::api::core::v1::Node;
use serde_json::json;

use super::{Builder, object, push, ready_condition};

/// A Ready node with room for pods, and no kubelet behind it.
pub fn node(name: &str) -> Builder<Node> {
    let room = json!({"cpu": "4", "memory": "16Gi", "pods": "110"});
    object(name)
        .label("kubernetes.io/hostname", name)
        .status(json!({"capacity": room, "allocatable": room, "conditions": [ready_condition(true)]}))
}

impl Builder<Node> {
    pub fn zone(self, zone: &str) -> Self {
        self.label("topology.kubernetes.io/zone", zone)
    }

    pub fn cpu(self, quantity: &str) -> Self {
        self.status(json!({"capacity": {"cpu": quantity}, "allocatable": {"cpu": quantity}}))
    }

    pub fn not_ready(self) -> Self {
        self.status(json!({"conditions": [ready_condition(false)]}))
    }

    pub fn provider_id(self, id: &str) -> Self {
        self.spec(json!({"providerID": id}))
    }

    pub fn taint(mut self, key: &str, effect: &str) -> Self {
        push(&mut self.json["spec"]["taints"], json!({"key": key, "effect": effect}));
        self
    }
}
