//! A Pod in Kubernetes' protobuf encoding, which costs the API server far less than JSON.
//!
//! The field numbers are those of `k8s.io/api/core/v1/generated.proto`.

use prost::{DecodeError, Message, bytes::Bytes};
use serde::de::IgnoredAny;

use super::{
    ClaimSource, Container, Ip, Pod, Port, Probe, ReadinessGate, Spec, Status, Toleration, Volume,
    holdup::{ContainerStatus, State, Waiting},
    hooks::{Exec, Handler, Hooks, Sleep},
    spread::{Affinity, Constraint},
};
use crate::kinds::{
    meta::{Condition, LabelSelector, Protocol, Requirement},
    wire::{WireEntry, WireMetadata, WireName, WireTime, messages, pair, text, time},
};

impl Pod {
    /// Decodes a `k8s.io.api.core.v1.Pod`, already taken out of its envelope.
    pub fn from_protobuf(encoded: Bytes) -> Result<Self, DecodeError> {
        let WirePod { metadata, spec, status } = WirePod::decode(encoded)?;
        Ok(Self { metadata: metadata.into(), spec: spec.into(), status: status.into() })
    }
}

messages! {
    WirePod {
        metadata: WireMetadata = (message, required, tag = 1),
        spec: WireSpec = (message, required, tag = 2),
        status: WireStatus = (message, required, tag = 3),
    }
    WireSpec {
        volumes: Vec<WireVolume> = (message, repeated, tag = 1),
        containers: Vec<WireContainer> = (message, repeated, tag = 2),
        termination_grace_period_seconds: Option<i64> = (int64, optional, tag = 4),
        node_name: Bytes = (bytes = "bytes", tag = 10),
        hostname: Bytes = (bytes = "bytes", tag = 16),
        subdomain: Bytes = (bytes = "bytes", tag = 17),
        init_containers: Vec<WireContainer> = (message, repeated, tag = 20),
        tolerations: Vec<WireToleration> = (message, repeated, tag = 22),
        priority_class_name: Bytes = (bytes = "bytes", tag = 24),
        node_selector: Vec<WireEntry> = (message, repeated, tag = 7),
        affinity: WireAffinity = (message, required, tag = 18),
        topology_spread_constraints: Vec<WireConstraint> = (message, repeated, tag = 33),
        readiness_gates: Vec<WireName> = (message, repeated, tag = 28),
    }
    WireAffinity {
        node_affinity: Option<()> = (message, optional, tag = 1),
    }
    WireConstraint {
        max_skew: i32 = (int32, tag = 1),
        topology_key: Bytes = (bytes = "bytes", tag = 2),
        when_unsatisfiable: Bytes = (bytes = "bytes", tag = 3),
        label_selector: Option<WireSelector> = (message, optional, tag = 4),
        min_domains: Option<i32> = (int32, optional, tag = 5),
        node_affinity_policy: Bytes = (bytes = "bytes", tag = 6),
        node_taints_policy: Bytes = (bytes = "bytes", tag = 7),
        match_label_keys: Vec<Bytes> = (bytes = "bytes", repeated, tag = 8),
    }
    WireSelector {
        match_labels: Vec<WireEntry> = (message, repeated, tag = 1),
        match_expressions: Vec<WireRequirement> = (message, repeated, tag = 2),
    }
    WireRequirement {
        key: Bytes = (bytes = "bytes", tag = 1),
        operator: Bytes = (bytes = "bytes", tag = 2),
        values: Vec<Bytes> = (bytes = "bytes", repeated, tag = 3),
    }
    WireVolume {
        name: Bytes = (bytes = "bytes", tag = 1),
        source: WireSource = (message, required, tag = 2),
    }
    WireSource {
        empty_dir: Option<()> = (message, optional, tag = 2),
        gce_persistent_disk: Option<()> = (message, optional, tag = 3),
        aws_elastic_block_store: Option<()> = (message, optional, tag = 4),
        iscsi: Option<()> = (message, optional, tag = 8),
        persistent_volume_claim: Option<WireName> = (message, optional, tag = 10),
        rbd: Option<()> = (message, optional, tag = 11),
        cinder: Option<()> = (message, optional, tag = 13),
        fc: Option<()> = (message, optional, tag = 17),
        vsphere_volume: Option<()> = (message, optional, tag = 20),
        azure_disk: Option<()> = (message, optional, tag = 22),
        portworx_volume: Option<()> = (message, optional, tag = 24),
        ephemeral: Option<()> = (message, optional, tag = 29),
    }
    WireContainer {
        ports: Vec<WirePort> = (message, repeated, tag = 6),
        lifecycle: Option<WireHooks> = (message, optional, tag = 12),
        restart_policy: Bytes = (bytes = "bytes", tag = 24),
        liveness_probe: Option<WireProbe> = (message, optional, tag = 10),
        readiness_probe: Option<WireProbe> = (message, optional, tag = 11),
    }
    WireProbe {
        period_seconds: i32 = (int32, tag = 4),
    }
    WireHooks {
        pre_stop: Option<WireHandler> = (message, optional, tag = 2),
    }
    WireHandler {
        exec: Option<WireExec> = (message, optional, tag = 1),
        sleep: Option<WireSleep> = (message, optional, tag = 4),
    }
    WireExec {
        command: Vec<Bytes> = (bytes = "bytes", repeated, tag = 1),
    }
    WireSleep {
        seconds: i64 = (int64, tag = 1),
    }
    WirePort {
        name: Bytes = (bytes = "bytes", tag = 1),
        container_port: i32 = (int32, tag = 3),
        protocol: Bytes = (bytes = "bytes", tag = 4),
    }
    WireToleration {
        key: Bytes = (bytes = "bytes", tag = 1),
        operator: Bytes = (bytes = "bytes", tag = 2),
        value: Bytes = (bytes = "bytes", tag = 3),
        effect: Bytes = (bytes = "bytes", tag = 4),
    }
    WireStatus {
        phase: Bytes = (bytes = "bytes", tag = 1),
        conditions: Vec<WireCondition> = (message, repeated, tag = 2),
        pod_ip: Bytes = (bytes = "bytes", tag = 6),
        start_time: WireTime = (message, required, tag = 7),
        pod_ips: Vec<WireName> = (message, repeated, tag = 12),
        container_statuses: Vec<WireContainerStatus> = (message, repeated, tag = 8),
        init_container_statuses: Vec<WireContainerStatus> = (message, repeated, tag = 10),
    }
    WireContainerStatus {
        state: WireState = (message, required, tag = 2),
    }
    WireState {
        waiting: WireName = (message, required, tag = 1),
    }
    WireCondition {
        kind: Bytes = (bytes = "bytes", tag = 1),
        status: Bytes = (bytes = "bytes", tag = 2),
        last_transition_time: WireTime = (message, required, tag = 4),
        reason: Bytes = (bytes = "bytes", tag = 5),
        message: Bytes = (bytes = "bytes", tag = 6),
    }
}

impl From<WireSpec> for Spec {
    fn from(wire: WireSpec) -> Self {
        let toleration = |wire: WireToleration| Toleration {
            key: text(wire.key),
            operator: text(wire.operator),
            value: text(wire.value),
            effect: text(wire.effect),
        };
        Self {
            node_name: text(wire.node_name),
            hostname: text(wire.hostname),
            subdomain: text(wire.subdomain),
            containers: wire.containers.into_iter().map(Into::into).collect(),
            init_containers: wire.init_containers.into_iter().map(Into::into).collect(),
            termination_grace_period_seconds: wire.termination_grace_period_seconds,
            priority_class_name: text(wire.priority_class_name),
            tolerations: wire.tolerations.into_iter().map(toleration).collect(),
            volumes: wire.volumes.into_iter().map(Into::into).collect(),
            node_selector: wire.node_selector.into_iter().map(pair).collect(),
            affinity: Affinity { node_affinity: wire.affinity.node_affinity.map(|()| IgnoredAny) },
            topology_spread_constraints: wire
                .topology_spread_constraints
                .into_iter()
                .map(Into::into)
                .collect(),
            readiness_gates: (wire.readiness_gates.into_iter())
                .map(|gate| ReadinessGate { condition_type: text(gate.first_field) })
                .collect(),
        }
    }
}

impl From<WireConstraint> for Constraint {
    fn from(wire: WireConstraint) -> Self {
        let requirement = |wire: WireRequirement| Requirement {
            key: text(wire.key),
            operator: text(wire.operator),
            values: wire.values.into_iter().map(text).collect(),
        };
        Self {
            max_skew: wire.max_skew,
            topology_key: text(wire.topology_key),
            when_unsatisfiable: text(wire.when_unsatisfiable),
            label_selector: wire.label_selector.map(|wire| LabelSelector {
                match_labels: wire.match_labels.into_iter().map(pair).collect(),
                match_expressions: wire.match_expressions.into_iter().map(requirement).collect(),
            }),
            min_domains: wire.min_domains,
            node_affinity_policy: text(wire.node_affinity_policy),
            node_taints_policy: text(wire.node_taints_policy),
            match_label_keys: wire.match_label_keys.into_iter().map(text).collect(),
        }
    }
}

impl From<WireContainer> for Container {
    fn from(wire: WireContainer) -> Self {
        let port = |wire: WirePort| Port {
            name: text(wire.name),
            protocol: match &wire.protocol[..] {
                b"UDP" => Protocol::Udp,
                b"SCTP" => Protocol::Sctp,
                _ => Protocol::Tcp,
            },
            container_port: wire.container_port,
        };
        let handler = |wire: WireHandler| Handler {
            sleep: wire.sleep.map(|sleep| Sleep { seconds: sleep.seconds }),
            exec: wire.exec.map(|exec| Exec { command: exec.command.into_iter().map(text).collect() }),
        };
        Self {
            ports: wire.ports.into_iter().map(port).collect(),
            restart_policy: text(wire.restart_policy),
            liveness_probe: wire.liveness_probe.map(|it| Probe { period_seconds: it.period_seconds }),
            readiness_probe: wire.readiness_probe.map(|it| Probe { period_seconds: it.period_seconds }),
            lifecycle: wire.lifecycle.map(|hooks| Hooks { pre_stop: hooks.pre_stop.map(handler) }),
        }
    }
}

impl From<WireVolume> for Volume {
    fn from(WireVolume { name, source }: WireVolume) -> Self {
        let disks = [
            source.gce_persistent_disk,
            source.aws_elastic_block_store,
            source.iscsi,
            source.rbd,
            source.cinder,
            source.fc,
            source.vsphere_volume,
            source.azure_disk,
            source.portworx_volume,
        ];
        let claim = |claim: WireName| ClaimSource { claim_name: text(claim.first_field) };
        Self {
            name: text(name),
            persistent_volume_claim: source.persistent_volume_claim.map(claim),
            ephemeral: source.ephemeral.map(|()| IgnoredAny),
            empty_dir: source.empty_dir.map(|()| IgnoredAny),
            disk: disks.contains(&Some(())).then_some(IgnoredAny),
        }
    }
}

impl From<WireStatus> for Status {
    fn from(wire: WireStatus) -> Self {
        let condition = |wire: WireCondition| Condition {
            r#type: text(wire.kind),
            status: text(wire.status),
            reason: text(wire.reason),
            message: text(wire.message),
            last_transition_time: time(wire.last_transition_time),
            observed_generation: None,
        };
        let container = |wire: WireContainerStatus| ContainerStatus {
            state: State { waiting: Waiting { reason: text(wire.state.waiting.first_field) } },
        };
        Self {
            phase: text(wire.phase).into(),
            conditions: wire.conditions.into_iter().map(condition).collect(),
            pod_ip: text(wire.pod_ip),
            pod_ips: wire.pod_ips.into_iter().map(|ip| Ip { ip: text(ip.first_field) }).collect(),
            start_time: time(wire.start_time),
            init_container_statuses: wire.init_container_statuses.into_iter().map(container).collect(),
            container_statuses: wire.container_statuses.into_iter().map(container).collect(),
        }
    }
}
