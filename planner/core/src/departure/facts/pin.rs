//! Which labels a pod must keep, so that the same budgets and NetworkPolicies go on selecting it.

use std::collections::{BTreeMap, BTreeSet};

use sluice_names::{self as names, Selector};
use sluice_proto::planner::v1;

/// The selector of a budget, a NetworkPolicy or a peer, with those of its keys that a departure might remove.
#[derive(Debug)]
pub struct Pin<'a> {
    selector: Selector,
    read: BTreeSet<&'a str>,
    negated: BTreeSet<&'a str>,
}

impl<'a> Pin<'a> {
    /// `None` if the selector reads no removable label, or is invalid and so selects nothing.
    pub fn read(message: &'a v1::LabelSelector, is_removable: impl Fn(&str) -> bool) -> Option<Self> {
        let read: BTreeSet<_> = Self::keys(message).filter(|key| is_removable(key)).collect();
        read.first()?;
        let negated = (message.match_expressions.iter())
            .filter(|expression| matches!(expression.operator.as_str(), "NotIn" | "DoesNotExist"))
            .filter_map(|expression| read.get(expression.key.as_str()).copied())
            .collect();
        Some(Self { selector: Selector::try_from(message).ok()?, read, negated })
    }

    /// The labels that a selector looks at.
    pub fn keys(message: &v1::LabelSelector) -> impl Iterator<Item = &str> {
        let of_expressions = message.match_expressions.iter().map(|expression| &expression.key);
        message.match_labels.keys().chain(of_expressions).map(String::as_str)
    }

    pub(crate) fn selector(&self) -> &Selector {
        &self.selector
    }

    /// How many keys [`Self::held`] can yield.
    pub(crate) fn size(&self) -> usize {
        self.read.len()
    }

    /// The labels whose removal could take a pod out of the selection, or bring it in.
    pub fn held(&self, labels: &BTreeMap<String, String>) -> impl Iterator<Item = &'a str> {
        let has = |(key, values): (&str, &[String])| labels.get(key).is_some_and(|it| values.contains(it));
        let keys = match self.selector.matches(labels) {
            true => Some(&self.read),
            false => self.selector.required().all(has).then_some(&self.negated),
        };
        keys.into_iter().flatten().copied()
    }

    /// Whether a peer with this `namespaceSelector` applies to pods of the namespace.
    pub fn reaches(selector: &v1::LabelSelector, namespace: &v1::Namespace) -> bool {
        let label = |key: &str| match key {
            names::NAMESPACE_NAME => Some(namespace.name.as_str()),
            key => namespace.labels.get(key).map(String::as_str),
        };
        let reaches =
            |it: &v1::LabelSelector| Selector::try_from(it).map_or(true, |it| it.matches_with(label));
        if !namespace.labels.is_empty() {
            return reaches(selector);
        }
        // Only the name is known, so any other term is taken to hold.
        let mut about_the_name = selector.clone();
        about_the_name.match_labels.retain(|key, _| key == names::NAMESPACE_NAME);
        about_the_name.match_expressions.retain(|expression| expression.key == names::NAMESPACE_NAME);
        reaches(&about_the_name)
    }
}
