//! Which Services, budgets and NetworkPolicies select each pod.

use foldhash::{HashMap, HashSet};
use sluice_names::Selector;
use sluice_proto::planner::v1;

use super::{floor::Service, pod::Pod};
use crate::InvalidRequest;

/// The most times that one request may try a selector on a pod. Only selectors that require no label
/// value can come near it, since the others are tried only on pods that have the value.
const MAX_TRIES: usize = 20_000_000;

/// The selectors of budgets and NetworkPolicies, which removing a label must not upset.
#[derive(Default)]
pub(super) struct Selectors<'a> {
    guards: Vec<Selector>,
    /// Labels whose absence some guard asks for, by namespace. `None` is every namespace.
    negated: HashSet<(Option<&'a str>, &'a str)>,
}

impl Selectors<'_> {
    /// Whether removing this label could change which budgets or NetworkPolicies select the pod.
    pub(super) fn guard_label(&self, pod: &Pod, key: &str) -> bool {
        pod.guards.iter().any(|&guard| self.guards[guard].reads(key))
            || [None, Some(pod.namespace())].iter().any(|&scope| self.negated.contains(&(scope, key)))
    }
}

/// Fills in each pod's `services`, `budgets` and `guards`.
pub(super) fn select<'a>(
    pods: &mut [Pod<'a>],
    services: &[Service<'a>],
    budgets: &[&'a v1::Budget],
    policies: impl Iterator<Item = &'a v1::NetworkPolicy>,
) -> Result<Selectors<'a>, InvalidRequest> {
    let mut index = LabelIndex::new(pods);
    let mut of_services = Vec::new();
    for service in services {
        of_services.push(index.find(Some(&service.message.namespace), &service.selector)?);
    }

    let of_budgets = budgets.iter().enumerate().filter_map(|(number, budget)| {
        Some((Some(budget.namespace.as_str()), budget.selector.as_ref()?, Some(number)))
    });
    let of_policies = policies.flat_map(|policy| {
        let local = policy.local_selectors.iter().map(|it| (Some(policy.namespace.as_str()), it, None));
        // An empty selector reads no label.
        (local.chain(policy.remote_selectors.iter().map(|it| (None, it, None))))
            .filter(|(_, it, _)| !it.match_labels.is_empty() || !it.match_expressions.is_empty())
    });
    let mut selectors = Selectors::default();
    let mut of_guards = Vec::new();
    for (scope, message, budget) in of_budgets.chain(of_policies) {
        // The Eviction API also takes an invalid selector to select nothing.
        let Ok(selector) = Selector::try_from(message) else { continue };
        let negated = (message.match_expressions.iter())
            .filter(|expression| matches!(expression.operator.as_str(), "NotIn" | "DoesNotExist"));
        selectors.negated.extend(negated.map(|expression| (scope, expression.key.as_str())));
        of_guards.push((budget, index.find(scope, &selector)?));
        selectors.guards.push(selector);
    }

    for (service, selected) in of_services.into_iter().enumerate() {
        selected.into_iter().for_each(|pod| pods[pod].services.push(service));
    }
    for (guard, (budget, selected)) in of_guards.into_iter().enumerate() {
        for pod in selected {
            pods[pod].guards.push(guard);
            pods[pod].budgets.extend(budget);
        }
    }
    Ok(selectors)
}

/// A namespace, or `None` for all, and a label with its value, or `None` for any pod.
type Key<'p> = (Option<&'p str>, Option<(&'p str, &'p str)>);

struct LabelIndex<'p, 'a> {
    pods: &'p [Pod<'a>],
    holders: HashMap<Key<'p>, Vec<usize>>,
    tries: usize,
}

impl<'p, 'a> LabelIndex<'p, 'a> {
    fn new(pods: &'p [Pod<'a>]) -> Self {
        let mut holders = HashMap::<Key, Vec<_>>::default();
        for (number, pod) in pods.iter().enumerate() {
            let labels = pod.labels.iter().map(|(key, value)| Some((key.as_str(), value.as_str())));
            for label in labels.chain([None]) {
                holders.entry((Some(pod.namespace()), label)).or_default().push(number);
                holders.entry((None, label)).or_default().push(number);
            }
        }
        Self { pods, holders, tries: 0 }
    }

    /// Tries the selector on the holders of its rarest required label.
    fn find(&mut self, scope: Option<&str>, selector: &Selector) -> Result<Vec<usize>, InvalidRequest> {
        let holders: &HashMap<Key, _> = &self.holders;
        let size = |lists: &Vec<&Vec<usize>>| lists.iter().map(|list| list.len()).sum::<usize>();
        let rarest = (selector.required())
            .map(|(key, values)| {
                values.iter().filter_map(|value| holders.get(&(scope, Some((key, value.as_str()))))).collect()
            })
            .min_by_key(size);
        let candidates = rarest.unwrap_or_else(|| holders.get(&(scope, None)).into_iter().collect());
        self.tries += size(&candidates);
        if self.tries > MAX_TRIES {
            return Err(InvalidRequest::new("pods", format!("need over {MAX_TRIES} selector matches")));
        }
        let mut selected: Vec<_> = candidates.into_iter().flatten().copied().collect();
        selected.sort_unstable();
        selected.dedup();
        selected.retain(|&pod| selector.matches(&self.pods[pod].labels));
        Ok(selected)
    }
}
