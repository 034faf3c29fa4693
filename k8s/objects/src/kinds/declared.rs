//! Objects as their authors declare them, with the fields that only `kubectl sluice check` reads.
//!
//! A plan looks at running pods and at a budget's status. A check must also judge manifests that have neither.

use std::collections::BTreeMap;

use serde::{
    Deserialize, Deserializer,
    de::{DeserializeOwned, Error, IgnoredAny},
};
use serde_json::Value;

use super::{Hooks, Metadata, Object, Quantity, meta::IntOrString};

/// The usual slim form of an object, and the further fields in `More`.
#[derive(Debug, Clone, Default)]
pub struct Declared<Slim, More> {
    pub slim: Slim,
    pub more: More,
}

impl<'de, Slim: DeserializeOwned, More: DeserializeOwned> Deserialize<'de> for Declared<Slim, More> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let json = Value::deserialize(from)?;
        let at_path = |error: serde_path_to_error::Error<_>| D::Error::custom(error);
        Ok(Self {
            slim: serde_path_to_error::deserialize(&json).map_err(at_path)?,
            more: serde_path_to_error::deserialize(&json).map_err(at_path)?,
        })
    }
}

impl<Slim: Object, More: DeserializeOwned> Object for Declared<Slim, More> {
    const GROUP: &'static str = Slim::GROUP;
    const VERSION: &'static str = Slim::VERSION;
    const KIND: &'static str = Slim::KIND;
    const PLURAL: &'static str = Slim::PLURAL;

    fn metadata(&self) -> &Metadata {
        self.slim.metadata()
    }
}

pub type Deployment = Declared<super::Deployment, Spec<Workload>>;
pub type StatefulSet = Declared<super::StatefulSet, Spec<Workload>>;
pub type DaemonSet = Declared<super::DaemonSet, Spec<Workload>>;
pub type Pod = Declared<super::Pod, Template>;
pub type PodDisruptionBudget = Declared<super::PodDisruptionBudget, Spec<Limits>>;

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct Spec<T> {
    pub spec: T,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Workload {
    pub template: Pod,
    /// A StatefulSet's.
    pub service_name: String,
    strategy: Strategy,
    update_strategy: Strategy,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Strategy {
    r#type: String,
    rolling_update: RollingUpdate,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct RollingUpdate {
    max_unavailable: Option<IntOrString>,
    max_surge: Option<IntOrString>,
}

impl RollingUpdate {
    /// By a Deployment's rules. With no surge it stops one pod even if it may stop none.
    pub(super) fn stopped_first(&self, replicas: i64) -> i64 {
        let of = |limit: &Option<_>| limit.as_ref().map_or(25 * replicas, |it| hundredths(it, replicas));
        (of(&self.max_unavailable) / 100).max((of(&self.max_surge) == 0).into())
    }
}

impl Workload {
    /// How many pods an update of a workload of this kind may stop before any new one is ready.
    pub fn stopped_first(&self, kind: &str, replicas: i64) -> i64 {
        let Strategy { r#type, rolling_update } =
            if kind == "Deployment" { &self.strategy } else { &self.update_strategy };
        let of = |limit: &Option<_>| limit.as_ref().map_or(0, |it| hundredths(it, replicas));
        match kind {
            _ if r#type == "Recreate" => replicas,
            "Deployment" => rolling_update.stopped_first(replicas),
            "DaemonSet" if of(&rolling_update.max_surge) > 0 => 0,
            _ => (of(&rolling_update.max_unavailable) / 100).max(1),
        }
    }
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct Template {
    metadata: TemplateMetadata,
    pub spec: PodSpec,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
struct TemplateMetadata {
    annotations: BTreeMap<String, IgnoredAny>,
}

impl Template {
    /// Such a pod runs once, as a chart's test does.
    pub fn is_helm_hook(&self) -> bool {
        self.metadata.annotations.contains_key("helm.sh/hook")
    }
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodSpec {
    pub containers: Vec<Container>,
    node_name: String,
    node_selector: BTreeMap<String, String>,
    host_network: bool,
    affinity: Value,
}

impl PodSpec {
    /// The only node on which a pod of this template can run.
    pub fn only_node(&self) -> Option<&str> {
        const HOSTNAME: &str = "kubernetes.io/hostname";
        let terms = &self.affinity["nodeAffinity"][REQUIRED]["nodeSelectorTerms"];
        let rules = terms[0]["matchExpressions"].as_array().filter(|_| terms[1].is_null());
        let names_one =
            |it: &&Value| it["key"] == HOSTNAME && it["operator"] == "In" && it["values"][1].is_null();
        let by_affinity = rules.into_iter().flatten().find(names_one).and_then(|it| it["values"][0].as_str());
        let by_name = Some(&self.node_name).filter(|it| !it.is_empty()).or(self.node_selector.get(HOSTNAME));
        by_name.map(String::as_str).or(by_affinity)
    }

    /// Whether an anti-affinity or a host port keeps its replicas on different nodes.
    pub fn keeps_apart(&self) -> bool {
        let mut ports = self.containers.iter().flat_map(|it| &it.ports);
        !self.affinity["podAntiAffinity"][REQUIRED][0].is_null()
            || ports.any(|it| self.host_network || it.host_port > 0)
    }

    /// What one pod adds to a quota's resource, such as `pods` or `limits.memory`.
    pub fn usage(&self, resource: &str) -> f64 {
        let of = |Container { resources: Resources { requests, limits }, .. }: &Container| {
            let requested = resource.strip_prefix("requests.").unwrap_or(resource);
            let amount = resource
                .strip_prefix("limits.")
                .map_or(requests.get(requested).or(limits.get(requested)), |it| limits.get(it));
            amount.map_or(0.0, Quantity::value)
        };
        if matches!(resource, "pods" | "count/pods") { 1.0 } else { self.containers.iter().map(of).sum() }
    }
}

const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Container {
    pub name: String,
    pub lifecycle: Hooks,
    pub ports: Vec<Port>,
    pub readiness_probe: Option<IgnoredAny>,
    pub startup_probe: Option<IgnoredAny>,
    resources: Resources,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Port {
    pub name: String,
    pub container_port: i32,
    host_port: i32,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
struct Resources {
    requests: BTreeMap<String, Quantity>,
    limits: BTreeMap<String, Quantity>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Limits {
    min_available: Option<IntOrString>,
    max_unavailable: Option<IntOrString>,
}

impl Limits {
    /// How many of so many pods a budget wants healthy. One that names no limit allows no disruption.
    pub fn desired_healthy(&self, pods: i64) -> i64 {
        let rounded_up = |limit| (hundredths(limit, pods) + 99) / 100;
        match (&self.max_unavailable, &self.min_available) {
            (Some(unavailable), _) => (pods - rounded_up(unavailable)).max(0),
            (None, Some(available)) => rounded_up(available),
            (None, None) => pods,
        }
    }
}

/// A count, or a percentage of `total`, times 100. The caller chooses how to round.
fn hundredths(limit: &IntOrString, total: i64) -> i64 {
    match limit {
        IntOrString::Int(count) => 100 * i64::from(*count),
        IntOrString::String(text) => text.trim_end_matches('%').parse::<u16>().map_or(0, i64::from) * total,
    }
}
