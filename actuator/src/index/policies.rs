//! NetworkPolicies, filed by the labels that their selectors read. A policy with thousands of peers then costs
//! nothing to a pod whose removable labels it does not read.

use std::collections::{BTreeMap, BTreeSet};

use sluice_plan::shared::Pin;
use sluice_proto::planner::v1;

use super::{
    Change, Diff, Key, Name,
    labels::{Bucket, remove_member},
    store::{Store, Stored},
};

#[derive(Debug, Default)]
pub struct Policies {
    store: Store<v1::NetworkPolicy>,
    selectors: BTreeMap<SelectorKey, BTreeSet<(Key, usize)>>,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
struct SelectorKey {
    /// `None` for peers that have a namespace selector.
    namespace: Option<Name>,
    /// The key of a label that the selector reads.
    reads: Bucket,
    /// One label that it requires, with its value.
    requires: Bucket,
}

impl Policies {
    pub(super) fn apply(&mut self, change: Change<v1::NetworkPolicy>) -> Vec<Diff<v1::NetworkPolicy>> {
        let diffs = self.store.apply(change);
        for Diff { old, new } in &diffs {
            for (selector_key, place) in old.iter().flat_map(|policy| filings(policy)) {
                remove_member(&mut self.selectors, &selector_key, &place);
            }
            for (selector_key, place) in new.iter().flat_map(|policy| filings(policy)) {
                self.selectors.entry(selector_key).or_default().insert(place);
            }
        }
        diffs
    }

    pub(super) fn is_synced(&self) -> bool {
        self.store.is_synced()
    }

    /// A policy, and one of its selectors that applies in the namespace, for whose sake a pod must keep this label.
    pub fn pinning(
        &self,
        namespace: &v1::Namespace,
        labels: &BTreeMap<String, String>,
        key: &str,
    ) -> Option<(&v1::NetworkPolicy, &v1::LabelSelector)> {
        let reads = Bucket::of(key, "");
        [Some(Name::from(namespace.name.as_str())), None].into_iter().find_map(|scope| {
            let selector_key = |requires| SelectorKey { namespace: scope.clone(), reads, requires };
            let (first, _) = self.selectors.range(selector_key(Bucket::ANY)..).next()?;
            if (&first.namespace, first.reads) != (&scope, reads) {
                return None;
            }
            let buckets = labels.iter().map(|(key, value)| Bucket::of(key, value)).chain([Bucket::ANY]);
            buckets.filter_map(|it| self.selectors.get(&selector_key(it))).flatten().find_map(
                |(policy, at)| {
                    let policy = self.store.get(&policy.namespace, &policy.name)?;
                    let (selector, reach) = match scope {
                        Some(_) => (&policy.local_selectors[*at], None),
                        None => (&policy.remote_selectors[*at], policy.remote_namespace_selectors.get(*at)),
                    };
                    let pins = reach.is_none_or(|reach| Pin::reaches(reach, namespace))
                        && Pin::read(selector, |it| it == key)?.held(labels).next().is_some();
                    pins.then_some((policy, selector))
                },
            )
        })
    }
}

fn filings(policy: &v1::NetworkPolicy) -> impl Iterator<Item = (SelectorKey, (Key, usize))> {
    let key = policy.key();
    let lists = [(Some(key.namespace.clone()), &policy.local_selectors), (None, &policy.remote_selectors)];
    let selectors = lists
        .into_iter()
        .flat_map(|(scope, list)| list.iter().enumerate().map(move |it| (scope.clone(), it)));
    selectors.flat_map(move |(namespace, (at, selector))| {
        let requires = selector
            .match_labels
            .first_key_value()
            .map_or(Bucket::ANY, |(key, value)| Bucket::of(key, value));
        let key = key.clone();
        Pin::keys(selector).map(move |read| {
            (
                SelectorKey { namespace: namespace.clone(), reads: Bucket::of(read, ""), requires },
                (key.clone(), at),
            )
        })
    })
}
