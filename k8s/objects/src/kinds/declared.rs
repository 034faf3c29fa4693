//! Objects as their authors declare them, with the fields that only `kubectl sluice check` reads.
//!
//! A plan looks at running pods and at a budget's status. A check must also judge manifests that have neither.

use serde::{
    Deserialize, Deserializer,
    de::{DeserializeOwned, Error, IgnoredAny},
};
use serde_json::Value;

use super::{Hooks, Metadata, Object, meta::IntOrString};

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
pub type Pod = Declared<super::Pod, Spec<Containers>>;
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
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Strategy {
    rolling_update: Limits,
}

impl Workload {
    /// How many of a Deployment's pods a rolling update may stop before any new one is ready.
    pub fn most_unavailable(&self, replicas: i64) -> i64 {
        let limit = self.strategy.rolling_update.max_unavailable.as_ref();
        limit.map_or(25 * replicas, |limit| hundredths(limit, replicas)) / 100
    }
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct Containers {
    pub containers: Vec<Container>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Container {
    pub name: String,
    pub lifecycle: Hooks,
    pub ports: Vec<IgnoredAny>,
    pub readiness_probe: Option<IgnoredAny>,
    pub startup_probe: Option<IgnoredAny>,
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
