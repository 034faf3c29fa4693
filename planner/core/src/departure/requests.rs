//! Other callers' evictions, as admission records them on the pod.

use std::fmt;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use sluice_names as names;
use sluice_proto::planner::v1;

use crate::view::{clock, policy::Policy, wording::short};

pub(super) const MAX_REQUESTERS: usize = 8;
/// Some drainers give up after 15 minutes, so Sluice stops refusing well before that.
const LONGEST_REFUSAL: SignedDuration = SignedDuration::from_mins(10);
/// A caller that asks once can never take its request back, so every request ends by itself.
const LIFETIME: SignedDuration = SignedDuration::from_mins(20);
/// How far another replica's clock may be ahead of the planner's caller.
pub(super) const CLOCK_SKEW: SignedDuration = SignedDuration::from_secs(5);
/// Long enough for every drainer that retries to ask again.
pub(super) const CALLERS_RETRY: SignedDuration = SignedDuration::from_secs(30);
/// Stands for a cordon among a node's marks, where the others are the keys of taints.
const CORDON: &str = "unschedulable";

/// The annotation `sluice.dev/requesters`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Requests {
    /// A copy of the annotation on another pod asks for nothing.
    pub pod_uid: String,
    /// The oldest comes first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub requesters: Vec<Requester>,
    /// The message of the last blocker, with which any replica can answer a retry.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub waits_for: Option<String>,
    /// When Sluice's own eviction was refused. For a while, callers then get the API server's own answer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stood_aside: Option<Timestamp>,
}

/// One caller's first eviction of the pod.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Requester {
    /// The caller's user name.
    pub user: String,
    /// When it first asked.
    pub time: Timestamp,
    /// The grace that it gave in place of the pod's own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub grace_seconds: Option<i64>,
    /// How the node was closed at that time. Opening it withdraws the request.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub node_marks: Vec<String>,
    /// The Node's resourceVersion at that time. An older view of it cannot show that it was opened.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub node_version: String,
}

impl Requests {
    /// What the pod's annotation says, if that is readable and is about this pod.
    pub fn of(pod: &v1::Pod) -> Option<Self> {
        let mut requests: Self = serde_json::from_str(pod.annotations.get(names::REQUESTERS)?).ok()?;
        requests.requesters.truncate(MAX_REQUESTERS);
        (requests.pod_uid == pod.uid).then_some(requests)
    }

    /// Whether this caller's request is on record.
    pub fn has_requester(&self, user: &str) -> bool {
        self.requesters.iter().any(|it| it.user == short(user))
    }

    /// The requests that still stand, or `None` if there is nothing left to remember.
    pub(super) fn standing(&self, node: Option<&v1::Node>, released: bool, now: Timestamp) -> Option<Self> {
        let stands = |it: &&Requester| is_within(it.time, LIFETIME, now) && !it.is_withdrawn(node, released);
        let standing = Self {
            requesters: self.requesters.iter().filter(stands).cloned().collect(),
            stood_aside: self.stood_aside.filter(|&time| is_within(time, CALLERS_RETRY, now)),
            ..self.clone()
        };
        (!standing.requesters.is_empty() || standing.stood_aside.is_some()).then_some(standing)
    }

    /// When [`Self::standing`] next changes by itself.
    pub(super) fn next_expiry(&self) -> Option<Timestamp> {
        let requests = self.requesters.iter().map(|it| clock::after(it.time, LIFETIME));
        requests.chain(self.stood_aside.map(|time| clock::after(time, CALLERS_RETRY))).min()
    }

    pub(super) fn first_time(&self) -> Option<Timestamp> {
        self.requesters.iter().map(|requester| requester.time).min()
    }

    /// From this time on, the callers' evictions are no longer refused.
    pub(super) fn give_way_time(&self, policy: &Policy) -> Option<Timestamp> {
        Some(clock::after(self.first_time()?, policy.replacement_timeout.min(LONGEST_REFUSAL)))
    }

    /// The shortest grace that any caller gave.
    pub(super) fn grace_seconds(&self) -> Option<i64> {
        self.requesters.iter().filter_map(|it| it.grace_seconds).filter(|&grace| grace >= 0).min()
    }
}

/// The annotation's value.
impl fmt::Display for Requests {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&serde_json::to_string(self).map_err(|_| fmt::Error)?)
    }
}

impl Requester {
    fn is_withdrawn(&self, node: Option<&v1::Node>, released: bool) -> bool {
        // cluster-autoscaler gives up after two minutes. If that undid a release, a slow starter could never move.
        if released && self.node_marks.iter().any(|mark| mark == names::AUTOSCALER_TAINT) {
            return false;
        }
        node.and_then(|node| node.lifecycle.as_deref()).is_some_and(|node| {
            names::syntax::is_later(&node.resource_version, &self.node_version)
                && self.node_marks.iter().any(|mark| !marks_of(node).any(|it| it == mark))
        })
    }
}

/// A time in the future counts as over, or a forged one would last for ever.
fn is_within(start: Timestamp, span: SignedDuration, now: Timestamp) -> bool {
    start <= clock::after(now, CALLERS_RETRY) && now < clock::after(start, span)
}

/// The cordon and the taints by which drainers have closed the node.
pub(super) fn marks_of(node: &v1::NodeLifecycle) -> impl Iterator<Item = &'static str> {
    let taints = names::DRAINER_TAINTS.into_iter().filter(|key| node.taints.iter().any(|it| it.key == *key));
    node.unschedulable.then_some(CORDON).into_iter().chain(taints)
}

/// Whether a drainer has closed the node to new pods.
pub fn is_closed(node: &v1::Node) -> bool {
    node.lifecycle.as_deref().is_some_and(|node| marks_of(node).next().is_some())
}
