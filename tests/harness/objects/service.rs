use k8s_openapi::api::core::v1::Service;
use serde_json::{Value, json};

use super::{Builder, object};

/// An IPv4 Service without a selector, whose port `http` goes from 80 to 8080.
pub fn service(name: &str) -> Builder<Service> {
    object(name).target_port(8080)
}

impl Builder<Service> {
    /// Adds a label to `spec.selector`.
    pub fn selects(self, key: &str, value: &str) -> Self {
        self.spec(json!({"selector": {key: value}}))
    }

    /// Sets the annotation `sluice.dev/selector`.
    pub fn sluice_selector(self, selector: &str) -> Self {
        self.annotation("sluice.dev/selector", selector)
    }

    /// Points the one port at a number or a name.
    pub fn target_port(self, target: impl Into<Value>) -> Self {
        self.ports(json!([{"name": "http", "port": 80, "targetPort": target.into()}]))
    }

    pub fn ports(self, ports: Value) -> Self {
        self.spec(json!({"ports": ports}))
    }

    pub fn headless(self) -> Self {
        self.spec(json!({"clusterIP": "None"}))
    }

    pub fn dual_stack(self) -> Self {
        self.spec(json!({"ipFamilyPolicy": "RequireDualStack"}))
    }
}
