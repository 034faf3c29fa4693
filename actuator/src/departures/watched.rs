//! What a write takes on the word of a watch, and the lists that check it before the write is sent.

use std::{collections::BTreeMap, time::Duration};

use jiff::Timestamp;
use kube::api::ListParams;
use sluice_names as names;
use sluice_objects as objects;
use sluice_plan::shared::{is_asked_to_drain, lost_readiness_time};
use sluice_proto::planner::v1::{self, termination_write::Action};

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

/// What the plan saw of the pods that the write takes to be out of service. If the pod watch has not shown that one
/// serves or lately has, a give-back would have a ReplicaSet delete that one, and a pod would be evicted in service as
/// a last endpoint that it no longer is.
#[derive(Debug)]
pub(super) struct Siblings {
    /// For a give-back, the ReplicaSet.
    set_uid: Option<String>,
    selector: String,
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
    pub(super) fn of(
        write: &v1::TerminationWrite,
        plan: &v1::DeparturePlan,
        snapshot: &v1::PlanDeparturesRequest,
    ) -> Option<Self> {
        let (set_uid, labels) = match write.action.as_ref()? {
            Action::Patch(patch) => {
                let set = patch
                    .owners
                    .as_ref()?
                    .items
                    .iter()
                    .find(|it| it.controller() && it.kind == "ReplicaSet")?;
                (Some(set.uid.clone()), &patch.set_labels)
            }
            Action::Evict(eviction) if !eviction.dry_run => {
                let departure = plan.departures.iter().find(|it| it.pod == write.target)?;
                departure.waivers().find(|it| *it == v1::Waiver::LastEndpoint)?;
                let uid = &write.target.as_ref()?.uid;
                let pod = snapshot.pods.iter().find(|it| it.uid == *uid)?;
                let mut selectors =
                    snapshot.services.iter().map(|it| &it.selector).filter(|it| !it.is_empty());
                (None, selectors.find(|it| it.iter().all(|(key, value)| pod.labels.get(key) == Some(value)))?)
            }
            _ => return None,
        };
        let labels: Vec<_> = labels.iter().map(|(key, value)| format!("{key}={value}")).collect();
        let seen =
            snapshot.pods.iter().filter_map(|pod| Some((pod.uid.clone(), serving(pod, set_uid.as_deref())?)));
        Some(Self { selector: labels.join(","), seen: seen.collect(), set_uid })
    }

    pub(super) async fn are_known(&self, api: &Api, namespace: &str) -> bool {
        let fresh = api.list::<objects::Pod>(namespace, ListParams::default().labels(&self.selector)).await;
        let is_news = |pod: v1::Pod| {
            serving(&pod, self.set_uid.as_deref()).is_some_and(|it| self.seen.get(&pod.uid) != Some(&it))
        };
        fresh.is_ok_and(|(fresh, _)| !fresh.into_iter().map(Into::into).any(is_news))
    }
}

/// `None` for a pod that has never served, is terminating, or is not the ReplicaSet's.
fn serving(pod: &v1::Pod, set_uid: Option<&str>) -> Option<Serving> {
    let mut owners = pod.lifecycle.iter().flat_map(|it| &it.owners);
    match () {
        () if pod.deletion_time.is_some() || set_uid.is_some_and(|set| owners.all(|it| it.uid != set)) => {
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
