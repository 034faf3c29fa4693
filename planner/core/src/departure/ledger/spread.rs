//! Whether a release could break a topology spread.
//!
//! The scheduler counts the released pod when it places the replacement. With one pod in each of three zones,
//! it may so put the replacement in any zone, and the old pod's zone is then left empty.

use foldhash::HashMap;
use sluice_names::Selector;
use sluice_proto::planner::v1;

use crate::departure::facts::{pod::Pod, snapshot::Snapshot};

/// Whether the scheduler would count the pod for a hard spread even without the label that its release removes.
pub(crate) fn counts_released(pod: &Pod, removed: &str) -> bool {
    constraints(pod, removed).next().is_some()
}

/// Whether every spread holds once the pod has gone, wherever the scheduler may put its replacement.
pub(crate) fn survives_release(snapshot: &Snapshot, pod: &Pod, removed: &str) -> bool {
    constraints(pod, removed).all(|(spread, constraint, selector)| {
        survives(snapshot, pod, spread, constraint, &selector).unwrap_or(false)
    })
}

fn constraints<'p>(
    pod: &'p Pod,
    removed: &'p str,
) -> impl Iterator<Item = (&'p v1::Spread, &'p v1::SpreadConstraint, Selector)> {
    let all =
        pod.lifecycle.spread.iter().flat_map(|spread| spread.constraints.iter().map(move |it| (spread, it)));
    all.filter_map(move |(spread, constraint)| {
        let selector = Selector::try_from(constraint.selector.as_ref()?).ok()?;
        let label = |key: &str| pod.labels.get(key).filter(|_| key != removed).map(String::as_str);
        let counts =
            selector.matches_with(label) && constraint.match_label_keys.iter().all(|key| key != removed);
        counts.then_some((spread, constraint, selector))
    })
}

/// `None` if the snapshot lacks a Node that it takes to tell.
fn survives(
    snapshot: &Snapshot,
    pod: &Pod,
    spread: &v1::Spread,
    constraint: &v1::SpreadConstraint,
    selector: &Selector,
) -> Option<bool> {
    let key = &constraint.topology_key;
    let is_eligible =
        |node: &&v1::Node| spread.node_selector.iter().all(|(k, v)| node.labels.get(k) == Some(v));
    let is_counted = |other: &&Pod| {
        other.is_live()
            && selector.matches(&other.message.labels)
            && constraint.match_label_keys.iter().all(|it| other.labels.get(it) == pod.labels.get(it))
    };
    let mut counts = HashMap::<&str, i64>::default();
    for other in snapshot.pods.iter().filter(is_counted) {
        if let Some(domain) =
            Some(snapshot.node_of(other)?).filter(is_eligible).and_then(|it| it.labels.get(key))
        {
            *counts.entry(domain).or_default() += 1;
        }
    }
    let own = counts.remove(snapshot.node_of(pod)?.labels.get(key)?.as_str())?;
    let own_domain = snapshot.node_of(pod)?.labels.get(key);
    let is_empty = |domain: &String| Some(domain) != own_domain && !counts.contains_key(domain.as_str());
    let has_empty =
        snapshot.nodes().filter(is_eligible).filter_map(|node| node.labels.get(key)).any(is_empty);

    let holds = |with_empty: bool| {
        let others: Vec<_> = counts.values().copied().chain(with_empty.then_some(0)).collect();
        holds_after(own, &others, constraint.max_skew.into())
    };
    Some(if spread.has_other_rules { holds(true) && holds(false) } else { holds(has_empty) })
}

/// `own` counts the pods in the released pod's domain, and `others` those in each other domain.
fn holds_after(own: i64, others: &[i64], max_skew: i64) -> bool {
    let (Some(&least), Some(&most)) = (others.iter().min(), others.iter().max()) else { return true };
    // A replacement in the pod's own domain changes nothing. Of the others, the fullest that is allowed is the worst.
    let limit = least.min(own) + max_skew;
    let Some(target) = others.iter().copied().filter(|&count| count < limit).max() else { return true };
    let is_only_least = target == least && others.iter().filter(|&&count| count == least).count() == 1;
    let least_after = (least + i64::from(is_only_least)).min(own - 1);
    let skew_before = most.max(own) - least.min(own);
    most.max(target + 1).max(own - 1) - least_after <= max_skew.max(skew_before)
}

#[cfg(test)]
mod tests {
    use super::holds_after;

    #[test]
    fn a_release_is_safe_only_where_no_allowed_placement_breaks_the_skew() {
        assert!(holds_after(1, &[], 1), "one domain");
        assert!(holds_after(1, &[0], 1), "a single replica");
        assert!(holds_after(1, &[1, 0], 1), "an empty domain takes the replacement");
        assert!(holds_after(2, &[1, 1], 1), "the pod leaves the fullest domain");
        assert!(!holds_after(1, &[1, 1], 1), "the replacement may join another pod");
        assert!(!holds_after(1, &[1], 1), "the same with two domains");
        assert!(!holds_after(1, &[2, 1], 1), "the pod leaves one of the emptiest");
    }
}
