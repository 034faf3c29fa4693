mod holdup;
mod hooks;
mod protobuf;
mod spread;

use std::collections::BTreeMap;

use serde::{Deserialize, de::IgnoredAny};
use sluice_names as names;
use sluice_proto::planner::v1;

pub use self::hooks::{Hooks, stop_delay_seconds};
use self::{
    holdup::ContainerStatus,
    spread::{Affinity, Constraint},
};
use super::{
    Metadata, Time,
    meta::{Condition, MIRROR, Protocol},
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
    termination_grace_period_seconds: Option<i64>,
    priority_class_name: String,
    tolerations: Vec<Toleration>,
    volumes: Vec<Volume>,
    node_selector: BTreeMap<String, String>,
    affinity: Affinity,
    topology_spread_constraints: Vec<Constraint>,
    readiness_gates: Vec<ReadinessGate>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ReadinessGate {
    condition_type: String,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
struct Toleration {
    key: String,
    operator: String,
    value: String,
    effect: String,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Volume {
    name: String,
    persistent_volume_claim: Option<ClaimSource>,
    ephemeral: Option<IgnoredAny>,
    empty_dir: Option<IgnoredAny>,
    // These all name a block device. A volume has only one source, so they can share one field.
    #[serde(rename = "iscsi", alias = "fc", alias = "rbd", alias = "cinder", alias = "azureDisk")]
    #[serde(alias = "awsElasticBlockStore", alias = "gcePersistentDisk")]
    #[serde(alias = "vsphereVolume", alias = "portworxVolume")]
    disk: Option<IgnoredAny>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ClaimSource {
    claim_name: String,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Container {
    ports: Vec<Port>,
    restart_policy: String,
    lifecycle: Option<Hooks>,
    liveness_probe: Option<Probe>,
    readiness_probe: Option<Probe>,
}

#[derive(Debug, Clone, Copy, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Probe {
    period_seconds: i32,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Port {
    name: String,
    protocol: Protocol,
    container_port: i32,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    phase: Phase,
    conditions: Vec<Condition>,
    #[serde(rename = "podIP")]
    pod_ip: String,
    #[serde(rename = "podIPs")]
    pod_ips: Vec<Ip>,
    start_time: Option<Time>,
    init_container_statuses: Vec<ContainerStatus>,
    container_statuses: Vec<ContainerStatus>,
}

#[derive(Debug, Clone, Copy, Default, Deserialize)]
#[serde(from = "String")]
struct Phase(v1::PodPhase);

impl From<String> for Phase {
    fn from(text: String) -> Self {
        Self(match text.as_str() {
            "Pending" => v1::PodPhase::Pending,
            "Running" => v1::PodPhase::Running,
            "Succeeded" => v1::PodPhase::Succeeded,
            "Failed" => v1::PodPhase::Failed,
            _ => v1::PodPhase::Unspecified,
        })
    }
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
struct Ip {
    ip: String,
}

impl Pod {
    /// Empty until the pod is scheduled.
    pub fn node_name(&self) -> &str {
        &self.spec.node_name
    }

    /// When the Ready condition last changed.
    pub fn ready_transition(&self) -> Option<Time> {
        Condition::find(&self.status.conditions, "Ready")?.last_transition_time
    }
}

impl From<Pod> for v1::Pod {
    fn from(Pod { mut metadata, spec, status }: Pod) -> Self {
        let tolerations = (spec.tolerations.into_iter())
            .filter(|toleration| toleration.key.is_empty() || toleration.key == names::DRAINING_TAINT)
            .map(|Toleration { key, operator, value, effect }| v1::Toleration {
                key,
                operator,
                value,
                effect,
            });
        let ready = status.conditions.iter().find(|condition| condition.holds("Ready"));
        let unready = status.conditions.iter().find(|it| it.r#type == "Ready" && it.status == "False");
        let containers = status.init_container_statuses.iter().chain(&status.container_statuses);
        let no_hooks = Hooks::default();
        let hooks = spec.containers.iter().map(|container| container.lifecycle.as_ref().unwrap_or(&no_hooks));
        let probes = spec
            .containers
            .iter()
            .chain(&spec.init_containers)
            .flat_map(|it| [it.liveness_probe, it.readiness_probe]);
        let mut lifecycle = v1::PodLifecycle {
            probe_periods: probes.flatten().map(|it| it.period_seconds).collect(),
            resource_version: metadata.resource_version,
            creation_time: metadata.creation_timestamp.map(Into::into),
            start_time: status.start_time.map(Into::into),
            owners: metadata.owner_references,
            finalizers: metadata.finalizers,
            grace_seconds: spec.termination_grace_period_seconds,
            deletion_grace_seconds: metadata.deletion_grace_period_seconds,
            priority_class: spec.priority_class_name,
            tolerations: tolerations.collect(),
            mirror: metadata.annotations.kept.remove(MIRROR).is_some(),
            stop_delay_seconds: stop_delay_seconds(hooks, spec.termination_grace_period_seconds),
            ready_time: ready.and_then(|ready| ready.last_transition_time).map(Into::into),
            unready_time: unready.and_then(|it| it.last_transition_time).map(Into::into),
            holdup: ready.is_none().then(|| holdup::of(&status.conditions, containers)).flatten(),
            only_containers_ready: ready.is_none()
                && status.conditions.iter().any(|it| it.holds("ContainersReady")),
            disruption_reason: (status.conditions.iter().find(|it| it.holds("DisruptionTarget")))
                .map(|it| it.reason.clone())
                .unwrap_or_default(),
            spread: spread::of(spec.topology_spread_constraints, spec.node_selector, &spec.affinity),
            readiness_gates: spec.readiness_gates.into_iter().map(|gate| gate.condition_type).collect(),
            ..Default::default()
        };
        for volume in spec.volumes {
            lifecycle.claims.extend(volume.persistent_volume_claim.map(|source| source.claim_name));
            lifecycle.ephemeral_volumes.extend(volume.ephemeral.map(|_| volume.name));
            lifecycle.empty_dir |= volume.empty_dir.is_some();
            lifecycle.inline_disk |= volume.disk.is_some();
        }
        let sidecars = spec.init_containers.into_iter().filter(|init| init.restart_policy == "Always");
        let ports = (spec.containers.into_iter().chain(sidecars))
            .flat_map(|container| container.ports)
            .filter(|port| !port.name.is_empty())
            .map(|port| v1::ContainerPort {
                name: port.name,
                protocol: port.protocol.into(),
                port: port.container_port,
            });
        Self {
            namespace: metadata.namespace,
            name: metadata.name,
            uid: metadata.uid,
            labels: metadata.labels,
            annotations: metadata.annotations.kept,
            deletion_time: metadata.deletion_timestamp.map(Into::into),
            node_name: spec.node_name,
            hostname: spec.hostname,
            subdomain: spec.subdomain,
            ports: ports.collect(),
            phase: status.phase.0.into(),
            ready: ready.is_some(),
            ip: if status.pod_ips.is_empty() { status.pod_ip } else { String::new() },
            ips: status.pod_ips.into_iter().map(|entry| entry.ip).collect(),
            lifecycle: Some(Box::new(lifecycle)),
        }
    }
}
