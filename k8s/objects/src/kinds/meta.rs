//! The parts that every kind shares.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Deserializer};
use sluice_names as names;
use sluice_proto::planner::v1;

/// Pod annotation: the pod mirrors a static pod of its kubelet.
pub(crate) const MIRROR: &str = "kubernetes.io/config.mirror";
/// Deployment and ReplicaSet annotation: the number of the rollout.
pub(crate) const REVISION: &str = "deployment.kubernetes.io/revision";

/// An object's `metadata`, less the annotations that no rule reads.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Metadata {
    pub namespace: String,
    pub name: String,
    pub uid: String,
    pub resource_version: String,
    pub generation: i64,
    pub labels: BTreeMap<String, String>,
    pub annotations: Annotations,
    pub creation_timestamp: Option<Time>,
    pub deletion_timestamp: Option<Time>,
    pub deletion_grace_period_seconds: Option<i64>,
    pub finalizers: Vec<String>,
    #[serde(deserialize_with = "read_owners")]
    pub owner_references: Vec<v1::OwnerRef>,
}

/// The annotations that some rule reads. Others may be large, or hold secrets.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(from = "BTreeMap<String, String>")]
pub struct Annotations {
    pub kept: BTreeMap<String, String>,
}

impl Annotations {
    pub(crate) fn keeps(key: &str) -> bool {
        key.starts_with("sluice.dev/")
            || names::ROUTE_ANNOTATIONS.contains(&key)
            || [
                names::TRIGGER_TIME,
                names::TOPOLOGY_MODE,
                names::TOPOLOGY_AWARE_HINTS,
                names::NETWORK_STATUS,
                names::KARPENTER_DO_NOT_DISRUPT,
                names::KARPENTER_DEADLINE,
                names::SAFE_TO_EVICT,
                names::DAEMONSET_POD,
                names::DELETION_COST,
                MIRROR,
                REVISION,
            ]
            .contains(&key)
    }
}

impl From<BTreeMap<String, String>> for Annotations {
    fn from(mut kept: BTreeMap<String, String>) -> Self {
        kept.retain(|key, _| Self::keeps(key));
        Self { kept }
    }
}

fn read_owners<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<v1::OwnerRef>, D::Error> {
    #[derive(Default, Deserialize)]
    #[serde(default, rename_all = "camelCase")]
    struct Owner {
        api_version: String,
        kind: String,
        name: String,
        uid: String,
        controller: Option<bool>,
        block_owner_deletion: Option<bool>,
    }
    let convert = |Owner { api_version, kind, name, uid, controller, block_owner_deletion }| v1::OwnerRef {
        api_version,
        kind,
        name,
        uid,
        controller,
        block_owner_deletion,
    };
    Ok(Vec::deserialize(from)?.into_iter().map(convert).collect())
}

/// An RFC 3339 time.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct Time(pub Timestamp);

impl TryFrom<String> for Time {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match text.parse() {
            Ok(time) => Ok(Self(time)),
            // The API server stores times a day or two beyond either end of jiff's range.
            Err(_) if text.starts_with("9999-12-3") || text.starts_with("10000-") => Ok(Self(Timestamp::MAX)),
            Err(_) if text.starts_with("-0001-") => Ok(Self(Timestamp::UNIX_EPOCH)),
            Err(_) => Err(format!("{text:?} is not an RFC 3339 time")),
        }
    }
}

impl From<Time> for sluice_proto::Timestamp {
    fn from(time: Time) -> Self {
        crate::time::to_message(time.0)
    }
}

/// One entry of `status.conditions`.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Condition {
    pub(crate) r#type: String,
    pub(crate) status: String,
    pub(crate) reason: String,
    pub(crate) message: String,
    pub(crate) last_transition_time: Option<Time>,
    pub(crate) observed_generation: Option<i64>,
}

impl Condition {
    pub(crate) fn find<'a>(conditions: &'a [Self], r#type: &str) -> Option<&'a Self> {
        conditions.iter().find(|condition| condition.r#type == r#type)
    }

    pub(crate) fn holds(&self, r#type: &str) -> bool {
        self.r#type == r#type && self.status == "True"
    }
}

impl From<Condition> for v1::Condition {
    fn from(condition: Condition) -> Self {
        Self {
            r#type: condition.r#type,
            status: condition.status,
            reason: condition.reason,
            message: condition.message,
            transition_time: condition.last_transition_time.map(Into::into),
            observed_generation: condition.observed_generation,
        }
    }
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct LabelSelector {
    pub(crate) match_labels: BTreeMap<String, String>,
    pub(crate) match_expressions: Vec<Requirement>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub(crate) struct Requirement {
    pub(crate) key: String,
    pub(crate) operator: String,
    pub(crate) values: Vec<String>,
}

impl From<LabelSelector> for v1::LabelSelector {
    fn from(selector: LabelSelector) -> Self {
        let convert = |Requirement { key, operator, values }| v1::LabelRequirement { key, operator, values };
        Self {
            match_labels: selector.match_labels,
            match_expressions: selector.match_expressions.into_iter().map(convert).collect(),
        }
    }
}

#[derive(Debug, Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub(crate) enum Protocol {
    #[default]
    Tcp,
    Udp,
    Sctp,
}

impl From<Protocol> for i32 {
    fn from(protocol: Protocol) -> i32 {
        match protocol {
            Protocol::Tcp => v1::Protocol::Tcp.into(),
            Protocol::Udp => v1::Protocol::Udp.into(),
            Protocol::Sctp => v1::Protocol::Sctp.into(),
        }
    }
}

#[derive(Debug, Clone, Copy, Deserialize)]
pub(crate) enum AddressType {
    IPv4,
    IPv6,
    #[serde(rename = "FQDN")]
    Fqdn,
}

impl From<AddressType> for i32 {
    fn from(address_type: AddressType) -> i32 {
        match address_type {
            AddressType::IPv4 => v1::AddressType::Ipv4.into(),
            AddressType::IPv6 => v1::AddressType::Ipv6.into(),
            AddressType::Fqdn => v1::AddressType::Fqdn.into(),
        }
    }
}

#[derive(Debug, Clone, Deserialize)]
#[serde(untagged, expecting = "a whole number or a string")]
pub(crate) enum IntOrString {
    Int(i32),
    String(String),
}
