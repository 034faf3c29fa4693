//! Which Services, budgets and NetworkPolicies select each pod.

use std::cell::Cell;

use foldhash::{HashMap, HashSet};
use sluice_names::Selector;
use sluice_proto::planner::v1;

use super::{pin::Pin, pod::Pod, service::Service};
use crate::{
    InvalidRequest,
    membership::{Membership, Network},
};

/// The most times that one request may try a selector on a pod. Only selectors that require no label
/// value can come near it, since the others are tried only on pods that have the value.
const MAX_TRIES: usize = 20_000_000;
/// A plan names each Service of each pod that it withdraws. These keep it near the size of its snapshot.
const FREE_PAIRS: usize = 250_000;
const PAIRS_PER_OBJECT: usize = 100;

/// Counts a request's selector matches.
#[derive(Default)]
pub(crate) struct Tries(Cell<usize>);

impl Tries {
    pub(crate) fn spend(&self, tries: usize) -> Result<(), InvalidRequest> {
        self.0.set(self.0.get().saturating_add(tries));
        self.check()
    }

    pub(crate) fn check(&self) -> Result<(), InvalidRequest> {
        match self.0.get() {
            ..=MAX_TRIES => Ok(()),
            _ => Err(InvalidRequest::new("pods", format!("need over {MAX_TRIES} selector matches"))),
        }
    }
}

/// Fills in each pod's `services`, `endpoint_of`, `budgets` and `pinned`.
pub(crate) fn select<'a>(
    pods: &mut [Pod<'a>],
    services: &[Service<'a>],
    budgets: &[&'a v1::Budget],
    pins: &[&Pin<'a>],
    departed_nodes: &HashSet<&str>,
    tries: &Tries,
) -> Result<(), InvalidRequest> {
    let index = LabelIndex::new(pods, tries);
    let most_pairs = FREE_PAIRS + PAIRS_PER_OBJECT * (pods.len() + services.len());
    let (mut of_services, mut pairs) = (Vec::new(), 0);
    for service in services {
        let selected = index.selected(&service.selector)?;
        pairs += selected.len();
        if pairs > most_pairs {
            let problem = format!("select their pods more than {most_pairs} times in all");
            return Err(InvalidRequest::new("services", problem));
        }
        of_services.push(selected);
    }
    let mut of_budgets = Vec::new();
    for budget in budgets {
        // The Eviction API also takes an invalid selector to select nothing.
        let selector = budget.selector.as_ref().and_then(|it| Selector::try_from(it).ok());
        of_budgets.push(selector.map(|it| index.selected(&it)).transpose()?.unwrap_or_default());
    }
    let mut pinned = vec![HashSet::default(); pods.len()];
    for pin in pins {
        for pod in index.candidates(pin.selector(), pin.size())? {
            pinned[pod].extend(pin.held(&pods[pod].labels));
        }
    }

    for (number, (service, selected)) in services.iter().zip(of_services).enumerate() {
        let membership = Membership::new(service.message, Network::unrestricted(service.message));
        for pod in selected {
            let pod = &mut pods[pod];
            pod.services.push(number);
            let node_departed = departed_nodes.contains(pod.message.node_name.as_str());
            if pod.is_ready() && membership.admit(pod.message, node_departed, |_| ()).is_ok() {
                pod.endpoint_of.push(number);
            }
        }
    }
    for (budget, selected) in of_budgets.into_iter().enumerate() {
        selected.into_iter().for_each(|pod| pods[pod].budgets.push(budget));
    }
    pods.iter_mut().zip(pinned).for_each(|(pod, keys)| pod.pinned = keys);
    Ok(())
}

struct LabelIndex<'p, 'a> {
    pods: &'p [Pod<'a>],
    holders: HashMap<(&'p str, &'p str), Vec<usize>>,
    tries: &'p Tries,
}

impl<'p, 'a> LabelIndex<'p, 'a> {
    fn new(pods: &'p [Pod<'a>], tries: &'p Tries) -> Self {
        let mut holders = HashMap::<_, Vec<_>>::default();
        for (number, pod) in pods.iter().enumerate() {
            for (key, value) in pod.labels.iter() {
                holders.entry((key.as_str(), value.as_str())).or_default().push(number);
            }
        }
        Self { pods, holders, tries }
    }

    fn selected(&self, selector: &Selector) -> Result<Vec<usize>, InvalidRequest> {
        let mut selected = self.candidates(selector, 1)?;
        selected.retain(|&pod| selector.matches(&self.pods[pod].labels));
        Ok(selected)
    }

    /// The holders of the selector's rarest required label, in order. Each is charged as `cost` tries.
    fn candidates(&self, selector: &Selector, cost: usize) -> Result<Vec<usize>, InvalidRequest> {
        let holders: &HashMap<(&str, &str), _> = &self.holders;
        let rarest = (selector.required())
            .map(|(key, values)| values.iter().filter_map(|it| holders.get(&(key, it.as_str()))).collect())
            .min_by_key(|lists: &Vec<&Vec<usize>>| lists.iter().map(|list| list.len()).sum::<usize>());
        let mut candidates: Vec<_> = match rarest {
            Some(lists) => lists.into_iter().flatten().copied().collect(),
            None => (0..self.pods.len()).collect(),
        };
        self.tries.spend(candidates.len().saturating_mul(cost))?;
        candidates.sort_unstable();
        Ok(candidates)
    }
}
