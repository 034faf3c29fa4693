//! Other callers' evictions, as admission records them on the pod.

use std::fmt;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use sluice_names::{self as names, syntax::is_later};
use sluice_proto::planner::v1;

use super::node;
use crate::view::clock;

pub(crate) const MAX_REQUESTERS: usize = 8;
/// A request that is not refreshed for this long is over.
const SILENCE: SignedDuration = SignedDuration::from_mins(1);
/// Only a retry this long after the last refresh is written down, so most retries cost no write.
const REFRESH: SignedDuration = SignedDuration::from_secs(30);
/// cluster-autoscaler gives up after two minutes. If that undid a release, a slow starter could never move.
const AUTOSCALERS_RETURN: SignedDuration = SignedDuration::from_mins(10);
/// An eviction that Sluice lets through has landed by then, unless somebody else has refused it.
pub const LANDING: SignedDuration = SignedDuration::from_secs(10);
/// From the first such eviction to the next try, so that the pod serves again and its siblings get their turn.
const NEXT_TRY: SignedDuration = SignedDuration::from_secs(30);

/// The annotation `sluice.dev/requesters`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Requests {
    /// A copy of the annotation on another pod asks for nothing.
    pub pod_uid: String,
    /// The oldest comes first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub requesters: Vec<Requester>,
    /// When one of them last asked, to within half a minute.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) asked: Option<Timestamp>,
    /// When one of them was told yes, so that Sluice must evict the pod.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub promised: Option<Timestamp>,
    /// Whether Sluice could have promised the eviction, had the node been open.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub could_promise: bool,
    /// Whether a caller's grace would cut the pod's preStop sleep short.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) cuts_stop_delay: bool,
    /// From when the request's time counts, where that is not the first requester's. Earlier attempts move it back,
    /// and each pause moves it on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) start: Option<Timestamp>,
    /// Since when a budget or another webhook blocks the eviction. That time is not Sluice's, so it does not count.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) paused: Option<Timestamp>,
    /// The message of the last blocker, with which any replica can answer a retry.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) waits_for: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) let_through: Option<LetThrough>,
}

/// One caller's first eviction of the pod.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Requester {
    /// The caller's user name.
    pub user: String,
    /// When it first asked.
    pub time: Timestamp,
    /// How the node was closed at that time. Opening it ends the request.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub node_marks: Vec<String>,
    /// The Node's resourceVersion at that time. An older view of it cannot show that it was opened.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub node_version: String,
}

/// When reviews were about to let an eviction through. Each writes this first, so that all others count the pod as gone.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) struct LetThrough {
    pub first: Timestamp,
    pub last: Timestamp,
    /// The first waiver of the last such review, from which the leader names the outcome.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub waiver: Option<v1::Waiver>,
}

impl Requests {
    /// What the pod's annotation says, if that is readable and is about this pod.
    pub fn of(pod: &v1::Pod) -> Option<Self> {
        let mut requests: Self = serde_json::from_str(pod.annotations.get(names::REQUESTERS)?).ok()?;
        requests.requesters.truncate(MAX_REQUESTERS);
        (requests.pod_uid == pod.uid).then_some(requests)
    }

    pub(crate) fn is_of_format_2(&self) -> bool {
        !self.requesters.is_empty() && self.asked.is_none()
    }

    /// Whether somebody still wants the pod gone: Sluice has promised that, or a caller keeps asking on a closed node.
    pub fn stands(&self, node: Option<&v1::Node>, now: Timestamp) -> bool {
        self.promised.is_some()
            || (self.is_within(SILENCE, now) && self.requesters.iter().any(|it| it.finds_closed(node)))
    }

    /// What is worth keeping of this record.
    pub(crate) fn kept(&self, node: Option<&v1::Node>, is_released: bool, now: Timestamp) -> Option<Self> {
        let let_through = self
            .let_through
            .filter(|it| is_within(it.first, NEXT_TRY, now) || self.lands_by(now) > Some(now));
        match self.stands(node, now) || (is_released && self.awaits_autoscaler(now)) {
            true => Some(Self { let_through, ..self.clone() }),
            false => {
                let_through.map(|_| Self { pod_uid: self.pod_uid.clone(), let_through, ..Self::default() })
            }
        }
    }

    /// Whether cluster-autoscaler has asked, and may yet come back for the node.
    pub(crate) fn awaits_autoscaler(&self, now: Timestamp) -> bool {
        let mut marks = self.requesters.iter().flat_map(|it| &it.node_marks);
        marks.any(|mark| mark == names::AUTOSCALER_TAINT) && self.is_within(AUTOSCALERS_RETURN, now)
    }

    /// The times at which this record comes to mean something else.
    pub(crate) fn expiries(&self) -> impl Iterator<Item = Timestamp> {
        let of_request =
            self.last_asked().map(|it| [SILENCE, AUTOSCALERS_RETURN].map(|span| clock::after(it, span)));
        let of_eviction =
            self.let_through.map(|it| [LANDING, NEXT_TRY].map(|span| clock::after(it.first, span)));
        of_request.into_iter().chain(of_eviction).flatten()
    }

    pub(crate) fn needs_refresh(&self, now: Timestamp) -> bool {
        self.is_of_format_2() || !self.is_within(REFRESH, now)
    }

    /// Until when an eviction that was let through may land.
    pub(crate) fn lands_by(&self, now: Timestamp) -> Option<Timestamp> {
        let last = self.let_through?.last;
        clock::has_come(last, now).then(|| clock::after(last, LANDING))
    }

    /// If an eviction was let through and the pod is still there, somebody else has refused it. This is the next try.
    pub(crate) fn refused_until(&self, now: Timestamp) -> Option<Timestamp> {
        let first = self.let_through?.first;
        Some(clock::after(first, NEXT_TRY)).filter(|&end| clock::after(first, LANDING) <= now && now < end)
    }

    pub(crate) fn first_time(&self) -> Option<Timestamp> {
        self.requesters.iter().map(|requester| requester.time).min()
    }

    /// When the first caller asked that found this taint on the node.
    pub(crate) fn first_time_under(&self, taint: &str) -> Option<Timestamp> {
        let found_it = self.requesters.iter().filter(|it| it.node_marks.iter().any(|mark| mark == taint));
        found_it.map(|requester| requester.time).min()
    }

    /// How much of its time the request has used. That of a silent caller ran until the request was over.
    pub(crate) fn waited(&self, now: Timestamp) -> SignedDuration {
        let lapse = self.last_asked().filter(|_| self.promised.is_none()).map(|it| clock::after(it, SILENCE));
        let end = [self.paused, lapse].into_iter().flatten().fold(now, Timestamp::min);
        let start = self.start.or(self.first_time()).unwrap_or(end);
        end.duration_since(start).max(SignedDuration::ZERO)
    }

    /// Stops or starts the request's time.
    pub(crate) fn pause_while(&mut self, is_blocked: bool, now: Timestamp) {
        if self.paused.is_some() && !is_blocked {
            (self.start, self.paused) = (Some(clock::after(now, -self.waited(now))), None);
        } else if is_blocked {
            self.paused.get_or_insert(now);
        }
    }

    fn last_asked(&self) -> Option<Timestamp> {
        self.asked.or(self.requesters.iter().map(|requester| requester.time).max())
    }

    fn is_within(&self, span: SignedDuration, now: Timestamp) -> bool {
        self.last_asked().is_some_and(|asked| is_within(asked, span, now))
    }
}

/// The annotation's value.
impl fmt::Display for Requests {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&serde_json::to_string(self).map_err(|_| fmt::Error)?)
    }
}

impl Requester {
    fn finds_closed(&self, node: Option<&v1::Node>) -> bool {
        let was_opened = node.is_some_and(|node| {
            let version = node.lifecycle.as_ref().map_or("", |it| &it.resource_version);
            is_later(version, &self.node_version) && !node::is_closed(node)
        });
        !self.node_marks.is_empty() && !was_opened
    }
}

/// A time in the future counts as over, or a forged one would last for ever.
fn is_within(start: Timestamp, span: SignedDuration, now: Timestamp) -> bool {
    clock::has_come(start, now) && now < clock::after(start, span)
}
