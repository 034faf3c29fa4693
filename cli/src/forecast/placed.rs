//! What the scheduler reads of Nodes and Pods.

use std::collections::BTreeMap;

use k8s_openapi::{
    api::core::v1::{
        Affinity, NodeSelectorRequirement, NodeSelectorTerm, PodAffinityTerm, Taint, Toleration,
    },
    apimachinery::pkg::apis::meta::v1::LabelSelectorRequirement,
};
use serde::Deserialize;
use sluice_objects::{Metadata, Quantity};

type Quantities = BTreeMap<String, Quantity>;
pub(super) type Amounts = BTreeMap<String, f64>;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Node {
    pub metadata: Metadata,
    spec: NodeSpec,
    status: NodeStatus,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct NodeSpec {
    taints: Vec<Taint>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct NodeStatus {
    allocatable: Quantities,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Pod {
    pub metadata: Metadata,
    pub spec: PodSpec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct PodSpec {
    pub node_name: String,
    node_selector: BTreeMap<String, String>,
    affinity: Box<Affinity>,
    tolerations: Vec<Toleration>,
    containers: Vec<Container>,
    init_containers: Vec<Container>,
    overhead: Quantities,
    resources: Resources,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Container {
    resources: Resources,
    restart_policy: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Resources {
    requests: Quantities,
}

impl Node {
    pub(super) fn allocatable(&self) -> Amounts {
        amounts(&self.status.allocatable).collect()
    }
}

impl Pod {
    pub(super) fn requests(&self) -> Amounts {
        let add = |sum: &mut Amounts, more| {
            amounts(more).for_each(|(name, it)| *sum.entry(name).or_default() += it)
        };
        // Sidecars run beside everything that starts after them. Other init containers run one at a time.
        let (mut running, mut peak) = (Amounts::new(), Amounts::new());
        for init in &self.spec.init_containers {
            let mut during = running.clone();
            add(&mut during, &init.resources.requests);
            if init.restart_policy == "Always" {
                running.clone_from(&during);
            }
            raise(&mut peak, during);
        }
        self.spec.containers.iter().for_each(|container| add(&mut running, &container.resources.requests));
        raise(&mut peak, running);
        peak.extend(amounts(&self.spec.resources.requests));
        add(&mut peak, &self.spec.overhead);
        peak.insert("pods".into(), 1.0);
        peak
    }

    pub(super) fn tolerates(&self, node: &Node) -> bool {
        let covers = |it: &Toleration, taint: &Taint| {
            let text = |it: &Option<String>| it.clone().unwrap_or_default();
            [String::new(), taint.effect.clone()].contains(&text(&it.effect))
                && [String::new(), taint.key.clone()].contains(&text(&it.key))
                && match text(&it.operator).as_str() {
                    "Exists" => true,
                    order @ ("Gt" | "Lt") => {
                        satisfies(taint.value.as_ref(), order, Some(it.value.as_slice()))
                    }
                    _ => text(&it.value) == text(&taint.value),
                }
        };
        let mut taints = node.spec.taints.iter().filter(|taint| taint.effect != "PreferNoSchedule");
        taints.all(|taint| self.spec.tolerations.iter().any(|it| covers(it, taint)))
    }

    pub(super) fn selects(&self, node: &Node) -> bool {
        let labels = &node.metadata.labels;
        let holds =
            |it: &NodeSelectorRequirement, value| satisfies(value, &it.operator, it.values.as_deref());
        let matches = |term: &NodeSelectorTerm| {
            term.match_expressions.iter().flatten().all(|it| holds(it, labels.get(&it.key)))
                && term.match_fields.iter().flatten().all(|it| holds(it, Some(&node.metadata.name)))
        };
        let affinity = self.spec.affinity.node_affinity.as_ref();
        let required =
            affinity.and_then(|it| it.required_during_scheduling_ignored_during_execution.as_ref());
        self.spec.node_selector.iter().all(|(key, value)| labels.get(key) == Some(value))
            && required.is_none_or(|it| it.node_selector_terms.iter().any(matches))
    }

    /// The terms of its required anti-affinity.
    pub(super) fn aversions(&self) -> impl Iterator<Item = &PodAffinityTerm> {
        let anti_affinity = self.spec.affinity.pod_anti_affinity.iter();
        anti_affinity.flat_map(|it| it.required_during_scheduling_ignored_during_execution.iter().flatten())
    }

    /// A term's `namespaceSelector` is not followed, so only the namespaces that it names count.
    pub(super) fn is_averse_to(&self, term: &PodAffinityTerm, other: &Pod) -> bool {
        let (namespace, labels) = (&other.metadata.namespace, &other.metadata.labels);
        let is_within = term
            .namespaces
            .as_ref()
            .map_or(*namespace == self.metadata.namespace, |it| it.contains(namespace));
        let holds = |it: &LabelSelectorRequirement| {
            satisfies(labels.get(&it.key), &it.operator, it.values.as_deref())
        };
        is_within
            && term.label_selector.as_ref().is_some_and(|it| {
                it.match_labels.iter().flatten().all(|(key, value)| labels.get(key) == Some(value))
                    && it.match_expressions.iter().flatten().all(holds)
            })
    }
}

fn amounts(quantities: &Quantities) -> impl Iterator<Item = (String, f64)> {
    quantities.iter().map(|(name, quantity)| (name.clone(), quantity.value()))
}

fn raise(peak: &mut Amounts, to: Amounts) {
    for (name, amount) in to {
        let known = peak.entry(name).or_default();
        *known = known.max(amount);
    }
}

fn satisfies(value: Option<&String>, operator: &str, values: Option<&[String]>) -> bool {
    let values = values.unwrap_or_default();
    let number = |text: Option<&String>| text?.parse::<i64>().ok();
    let numbers = number(value).zip(number(values.first()));
    match operator {
        "In" => value.is_some_and(|it| values.contains(it)),
        "NotIn" => value.is_none_or(|it| !values.contains(it)),
        "Exists" => value.is_some(),
        "DoesNotExist" => value.is_none(),
        "Gt" => numbers.is_some_and(|(value, bound)| value > bound),
        "Lt" => numbers.is_some_and(|(value, bound)| value < bound),
        _ => false,
    }
}
