//! The topology spread constraints that the scheduler may not break.

use std::collections::BTreeMap;

use serde::{Deserialize, de::IgnoredAny};
use sluice_proto::planner::v1;

use crate::kinds::meta::LabelSelector;

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Affinity {
    pub node_affinity: Option<IgnoredAny>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Constraint {
    pub max_skew: i32,
    pub topology_key: String,
    pub when_unsatisfiable: String,
    pub label_selector: Option<LabelSelector>,
    pub min_domains: Option<i32>,
    pub node_affinity_policy: String,
    pub node_taints_policy: String,
    pub match_label_keys: Vec<String>,
}

pub(super) fn of(
    mut constraints: Vec<Constraint>,
    node_selector: BTreeMap<String, String>,
    affinity: &Affinity,
) -> Option<v1::Spread> {
    constraints.retain(|it| it.when_unsatisfiable == "DoNotSchedule");
    constraints.first()?;
    let is_unusual = |it: &Constraint| {
        it.min_domains.is_some() || it.node_affinity_policy == "Ignore" || it.node_taints_policy == "Honor"
    };
    let convert = |it: Constraint| v1::SpreadConstraint {
        topology_key: it.topology_key,
        max_skew: it.max_skew,
        selector: it.label_selector.map(Into::into),
        match_label_keys: it.match_label_keys,
    };
    Some(v1::Spread {
        has_other_rules: affinity.node_affinity.is_some() || constraints.iter().any(is_unusual),
        constraints: constraints.into_iter().map(convert).collect(),
        node_selector,
    })
}
