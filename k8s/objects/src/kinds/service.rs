use std::collections::BTreeMap;

use serde::Deserialize;
use sluice_proto::planner::v1::{self, service_port::Target};

use super::{
    Metadata,
    meta::{AddressType, IntOrString, Protocol},
    object,
};

/// A Service.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct Service {
    pub metadata: Metadata,
    spec: Spec,
}
object!(Service, "", "v1", "services");

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    r#type: String,
    selector: BTreeMap<String, String>,
    ports: Vec<Port>,
    #[serde(rename = "clusterIP")]
    cluster_ip: String,
    ip_families: Vec<AddressType>,
    publish_not_ready_addresses: bool,
    traffic_distribution: String,
    internal_traffic_policy: String,
    external_traffic_policy: String,
    load_balancer_class: String,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Port {
    name: String,
    protocol: Protocol,
    port: i32,
    target_port: Option<IntOrString>,
    app_protocol: Option<String>,
}

impl From<Service> for v1::Service {
    fn from(Service { metadata, spec }: Service) -> Self {
        Self {
            namespace: metadata.namespace,
            name: metadata.name,
            uid: metadata.uid,
            labels: metadata.labels,
            annotations: metadata.annotations.kept,
            creation_time: metadata.creation_timestamp.map(Into::into),
            deleting: metadata.deletion_timestamp.is_some(),
            r#type: spec.r#type,
            selector: spec.selector,
            ports: spec.ports.into_iter().map(Into::into).collect(),
            cluster_ip: spec.cluster_ip,
            ip_families: spec.ip_families.into_iter().map(Into::into).collect(),
            publish_not_ready_addresses: spec.publish_not_ready_addresses,
            traffic_distribution: spec.traffic_distribution,
            internal_traffic_policy: spec.internal_traffic_policy,
            external_traffic_policy: spec.external_traffic_policy,
            load_balancer_class: spec.load_balancer_class,
        }
    }
}

impl From<Port> for v1::ServicePort {
    fn from(port: Port) -> Self {
        // The API server reads 0 and "" as "the same as port".
        let target = port.target_port.and_then(|target| match target {
            IntOrString::Int(number) => (number != 0).then_some(Target::TargetPort(number)),
            IntOrString::String(name) => (!name.is_empty()).then_some(Target::TargetPortName(name)),
        });
        Self {
            name: port.name,
            protocol: port.protocol.into(),
            port: port.port,
            target,
            app_protocol: port.app_protocol,
        }
    }
}
