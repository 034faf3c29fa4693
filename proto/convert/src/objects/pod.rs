use serde::Deserialize;
use sluice_proto::planner::v1;

use super::{
    Metadata, Time,
    meta::{Condition, Protocol},
    object,
};

/// A Pod.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct Pod {
    pub metadata: Metadata,
    spec: Spec,
    status: Status,
}
object!(Pod, "", "v1", "pods");

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    node_name: String,
    hostname: String,
    subdomain: String,
    containers: Vec<Container>,
    init_containers: Vec<Container>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Container {
    ports: Vec<Port>,
    restart_policy: String,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Port {
    name: String,
    protocol: Protocol,
    container_port: i32,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
struct Status {
    phase: String,
    conditions: Vec<Condition>,
    #[serde(rename = "podIP")]
    pod_ip: String,
    #[serde(rename = "podIPs")]
    pod_ips: Vec<Ip>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
struct Ip {
    ip: String,
}

impl Pod {
    /// When the Ready condition last changed.
    pub fn ready_transition(&self) -> Option<Time> {
        Condition::find(&self.status.conditions, "Ready")?.last_transition_time
    }
}

impl From<Pod> for v1::Pod {
    fn from(Pod { metadata, spec, status }: Pod) -> Self {
        let sidecars = spec.init_containers.into_iter().filter(|init| init.restart_policy == "Always");
        let ports = (spec.containers.into_iter().chain(sidecars))
            .flat_map(|container| container.ports)
            .filter(|port| !port.name.is_empty())
            .map(|port| v1::ContainerPort {
                name: port.name,
                protocol: port.protocol.into(),
                port: port.container_port,
            });
        let phase = match status.phase.as_str() {
            "Pending" => v1::PodPhase::Pending,
            "Running" => v1::PodPhase::Running,
            "Succeeded" => v1::PodPhase::Succeeded,
            "Failed" => v1::PodPhase::Failed,
            _ => v1::PodPhase::Unspecified,
        };
        Self {
            namespace: metadata.namespace,
            name: metadata.name,
            uid: metadata.uid,
            labels: metadata.labels,
            annotations: metadata.annotations,
            deletion_time: metadata.deletion_timestamp.map(Into::into),
            node_name: spec.node_name,
            hostname: spec.hostname,
            subdomain: spec.subdomain,
            ports: ports.collect(),
            phase: phase.into(),
            ready: Condition::holds(&status.conditions, "Ready"),
            ip: if status.pod_ips.is_empty() { status.pod_ip } else { String::new() },
            ips: status.pod_ips.into_iter().map(|entry| entry.ip).collect(),
            lifecycle: Some(Box::new(v1::PodLifecycle { resource_version: metadata.resource_version })),
        }
    }
}
