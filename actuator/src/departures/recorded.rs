//! What a review must know that the index does not show: requests that have only just been recorded, and the
//! departures that each caller has lately begun.

use std::{
    collections::{BTreeMap, VecDeque},
    time::Duration,
};

use sluice_names::{self as names, syntax::is_later};
use sluice_plan::shared::{Begun, PACE, Requests};
use sluice_proto::planner::v1;
use tokio::time::Instant;

use crate::index::Key;

/// Far longer than the pod watch usually lags.
const MEMORY: Duration = Duration::from_secs(10);
/// Each caller is held to ten a minute, so this is enough for a hundred of them.
const MOST_BEGUN: usize = 1000;

#[derive(Debug, Default)]
pub struct Recorded {
    fresh: BTreeMap<Key, Fresh>,
    /// Oldest first, each with its caller and its pod's UID.
    begun: VecDeque<(String, String, Begun)>,
}

#[derive(Debug)]
struct Fresh {
    uid: String,
    annotation: String,
    /// The pod's resourceVersion after the write, once that is known.
    version: Option<String>,
    until: Instant,
}

impl Recorded {
    /// Call this before the write is sent, so that reviews which run beside it count the request.
    pub fn writing(&mut self, pod: &v1::Pod, requests: &Requests, annotation: String, now: Instant) {
        self.fresh.retain(|_, fresh| now < fresh.until);
        let fresh = Fresh { uid: pod.uid.clone(), annotation, version: None, until: now + MEMORY };
        self.fresh.insert(Key::new(&pod.namespace, &pod.name), fresh);
        self.saw(pod, requests);
    }

    /// `version` is `None` if the write failed.
    pub fn wrote(&mut self, pod: &Key, version: Option<String>) {
        match (self.fresh.get_mut(pod), version) {
            (Some(fresh), Some(version)) => fresh.version = Some(version),
            _ => drop(self.fresh.remove(pod)),
        }
    }

    /// Counts the departures that were begun on an open node, whichever replica recorded them.
    pub(super) fn saw(&mut self, pod: &v1::Pod, requests: &Requests) {
        let Some(first) = requests.requesters.first().filter(|it| it.node_marks.is_empty()) else { return };
        // A pod's author can write any time here, so the times only ever shorten the memory of the same caller.
        self.begun.retain(|(user, _, it)| *user != first.user || first.time.duration_since(it.time) < PACE);
        if self.begun.iter().all(|(_, uid, it)| *uid != pod.uid || it.time != first.time) {
            let owner = pod.lifecycle.iter().flat_map(|it| &it.owners).find(|owner| owner.controller());
            let begun = Begun {
                node: pod.node_name.clone(),
                owner: owner.map(|it| it.uid.clone()),
                time: first.time,
            };
            self.begun.push_back((first.user.clone(), pod.uid.clone(), begun));
            self.begun.drain(..self.begun.len().saturating_sub(MOST_BEGUN));
        }
    }

    pub fn begun_by(&self, user: &str) -> Vec<Begun> {
        self.begun.iter().filter(|(its, ..)| its == user).map(|(.., begun)| begun.clone()).collect()
    }

    pub(super) fn within<'a>(&'a self, namespace: &'a str) -> impl Iterator<Item = &'a Key> {
        self.fresh
            .range(Key::new(namespace, "")..)
            .map(|(key, _)| key)
            .take_while(move |it| &*it.namespace == namespace)
    }

    /// Gives the pod the annotation that was just written, if the watch does not show that write yet.
    pub(super) fn show_on(&self, pod: &mut v1::Pod, now: Instant) {
        let seen = pod.lifecycle.as_ref().map_or("", |it| &it.resource_version);
        let is_unseen = |it: &&Fresh| {
            it.uid == pod.uid && now < it.until && it.version.as_ref().is_none_or(|it| is_later(it, seen))
        };
        if let Some(fresh) = self.fresh.get(&Key::new(&pod.namespace, &pod.name)).filter(is_unseen) {
            pod.annotations.insert(names::REQUESTERS.into(), fresh.annotation.clone());
        }
    }
}
