use std::collections::BTreeMap;

use serde::{Deserialize, de::IgnoredAny};

use super::{Metadata, Quantity, object};

/// A ResourceQuota.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct ResourceQuota {
    pub metadata: Metadata,
    spec: Spec,
    status: Status,
}
object!(ResourceQuota, "", "v1", "resourcequotas");

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    hard: BTreeMap<String, Quantity>,
    scopes: Vec<String>,
    scope_selector: Option<IgnoredAny>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
struct Status {
    used: BTreeMap<String, Quantity>,
}

impl ResourceQuota {
    /// Each resource that it limits for every pod that serves, with the limit, and the use if that has been counted.
    pub fn limits(&self) -> impl Iterator<Item = (&str, f64, Option<f64>)> {
        let is_for_all =
            self.spec.scope_selector.is_none() && self.spec.scopes.iter().all(|it| it == "NotTerminating");
        let hard = self.spec.hard.iter().filter(move |_| is_for_all);
        hard.map(|(name, limit)| {
            (name.as_str(), limit.value(), self.status.used.get(name).map(Quantity::value))
        })
    }
}
