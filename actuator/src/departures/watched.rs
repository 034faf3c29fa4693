//! What a write takes on the word of a watch, and the lists that check it before the write is sent.

use std::{collections::BTreeMap, time::Duration};

use jiff::Timestamp;
use kube::api::ListParams;
use sluice_names::{self as names, Selector};
use sluice_objects as objects;
use sluice_plan::shared::{is_asked_to_drain, lost_readiness_time};
use sluice_proto::planner::v1::{self, assumption::Fact, termination_write::Action};

use crate::{
    cluster::Api,
    index::{Index, Key, Slice},
};

/// How often the index is looked at while the slice watch catches up with a list.
pub(super) const CATCH_UP_PAUSE: Duration = Duration::from_millis(50);

/// The withdrawal that lets a pod stop. The slice watch may be showing the pod as it was before it turned ready, or
/// may not have shown that another leader has listed it as ready again.
#[derive(Debug)]
pub(super) struct Shown {
    pub services: Vec<String>,
    pub since: sluice_proto::Timestamp,
}

/// What the plan saw of the pods that a write names as [`v1::Siblings`].
#[derive(Debug)]
pub(super) struct Siblings {
    named: v1::Siblings,
    /// By UID.
    seen: BTreeMap<String, Serving>,
}

#[derive(Debug, PartialEq)]
enum Serving {
    Now,
    Withdrawn,
    Until(Timestamp),
}

impl Shown {
    /// A delete may be a deadline's, which waits for nothing.
    pub(super) fn of(
        write: &v1::TerminationWrite,
        plan: &v1::DeparturePlan,
        snapshot: &v1::PlanDeparturesRequest,
    ) -> Option<Self> {
        let is_delete = matches!(write.action, Some(Action::Delete(_)));
        let pod = write
            .target
            .as_ref()
            .filter(|_| write.effect() == v1::Effect::TakesOutOfService && !is_delete)?;
        let since = snapshot.histories.iter().find(|it| it.uid == pod.uid)?.withdrawal_shown_time?;
        let withdrawal = plan.withdrawals.iter().find(|it| it.pod.as_ref() == Some(pod))?;
        Some(Self { services: withdrawal.services.clone(), since })
    }
}

impl Siblings {
    pub(super) fn of(write: &v1::TerminationWrite, snapshot: &[v1::Pod]) -> Option<Self> {
        let named = write.rests_on.iter().find_map(|it| match &it.fact {
            Some(Fact::ServeAsKnown(named)) => Some(named.clone()),
            _ => None,
        })?;
        let selector: Selector = named.selector.parse().unwrap_or_default();
        let selected = snapshot.iter().filter(|pod| selector.matches(&pod.labels));
        let seen =
            selected.filter_map(|pod| Some((pod.uid.clone(), serving(pod, &named.owner_uid)?))).collect();
        Some(Self { named, seen })
    }

    pub(super) async fn are_known(&self, api: &Api, namespace: &str) -> bool {
        let fresh =
            api.list::<objects::Pod>(namespace, ListParams::default().labels(&self.named.selector)).await;
        fresh.is_ok_and(|(fresh, _)| !fresh.into_iter().any(|pod| self.is_news(&pod.into())))
    }

    fn is_news(&self, fresh: &v1::Pod) -> bool {
        serving(fresh, &self.named.owner_uid).is_some_and(|it| self.seen.get(&fresh.uid) != Some(&it))
    }
}

/// `None` for a pod that has never served, is terminating, or lacks the owner.
fn serving(pod: &v1::Pod, owner_uid: &str) -> Option<Serving> {
    let mut owners = pod.lifecycle.iter().flat_map(|it| &it.owners);
    match () {
        () if pod.deletion_time.is_some()
            || !(owner_uid.is_empty() || owners.any(|it| it.uid == owner_uid)) =>
        {
            None
        }
        () if !pod.ready => lost_readiness_time(pod).map(Serving::Until),
        () if pod.annotations.contains_key(names::WITHDRAWN) => Some(Serving::Withdrawn),
        () => Some(Serving::Now),
    }
}

/// Whether no cancel has come that the Node watch has yet to show. A Node that is gone has had none.
pub(super) async fn still_drains(api: &Api, node: &str) -> bool {
    let is_asked = |node| v1::Node::from(node).lifecycle.is_some_and(|it| is_asked_to_drain(&it));
    api.get::<objects::Node>("", node).await.is_ok_and(|node| node.is_none_or(is_asked))
}

/// `None` if they could not be listed.
pub(super) async fn list_slices(api: &Api, service: &Key) -> Option<Vec<Slice>> {
    let selector = format!("{}={}", names::SERVICE_NAME, service.name);
    let (slices, _) =
        api.list_slices(&service.namespace, ListParams::default().labels(&selector)).await.ok()?;
    Some(slices.into_iter().map(Slice::from).collect())
}

/// Whether the index is as new as every listed slice that has the pod. A list cannot tell since when a pod has been
/// unready, so only the watch's events can.
pub(super) fn has_caught_up(index: &Index, service: &Key, listed: &[Slice], pod: &str) -> bool {
    let mut with_pod = listed.iter().filter(|slice| slice.endpoints_of(pod).next().is_some());
    !with_pod.any(|slice| index.slices.is_news(service, slice))
}

#[cfg(test)]
mod tests {
    use serde::Deserialize;

    use super::{super::job::Witness, *};

    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Case {
        name: String,
        planned: objects::Pod,
        fresh: objects::Pod,
        still_serves: bool,
        serves_as_known: bool,
    }

    /// The Go applier is held to the same cases.
    #[test]
    fn a_pod_that_is_read_afresh_stops_the_golden_writes() {
        let cases: Vec<Case> =
            serde_json::from_str(include_str!("../../../proto/golden/reads/pods.json")).unwrap();
        let fact = Fact::ServeAsKnown(v1::Siblings { selector: "app=web".into(), owner_uid: String::new() });
        let write = v1::TerminationWrite {
            rests_on: vec![v1::Assumption { fact: Some(fact) }],
            ..Default::default()
        };
        assert!(!cases.is_empty());
        for Case { name, planned, fresh, still_serves, serves_as_known } in cases {
            let (planned, fresh) = (v1::Pod::from(planned), v1::Pod::from(fresh));
            let siblings = Siblings::of(&write, std::slice::from_ref(&planned)).unwrap();
            assert_eq!(!siblings.is_news(&fresh), serves_as_known, "{name}");
            let witness = Witness::of(&planned);
            assert_eq!(
                witness.still_serves(Some(fresh), "2030-01-01T00:10:00Z".parse().unwrap()),
                still_serves,
                "{name}"
            );
        }
    }
}
