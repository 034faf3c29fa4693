//! What a replica knows of callers' requests besides what the pods' annotations say.

use std::{collections::BTreeMap, time::Duration};

use sluice_names::{self as names, syntax::is_later};
use sluice_plan::shared::{Requests, is_live};
use sluice_proto::planner::v1;
use tokio::time::Instant;

use crate::index::{Diff, Key, Pod};

/// Far longer than the pod watch usually lags.
const WATCH_LAG: Duration = Duration::from_secs(10);
/// Longer than the pause between a drainer's attempts, which is an hour for kured.
const BETWEEN_ATTEMPTS: Duration = Duration::from_hours(24);

#[derive(Debug, Default)]
pub struct Recorded {
    /// The records that this replica is writing or has just written.
    unconfirmed: BTreeMap<Key, Unconfirmed>,
    /// The request that this replica last refused for each pod, and when.
    refused: BTreeMap<Key, (Requests, Instant)>,
    /// The promises whose annotation somebody else has removed.
    lost_promises: BTreeMap<Key, Requests>,
}

#[derive(Debug)]
struct Unconfirmed {
    annotation: String,
    /// The pod's resourceVersion before the write. The write lands on no other.
    version: String,
    until: Instant,
}

impl Recorded {
    /// Call this before the write is sent, so that the reviews which run beside it count it.
    pub fn writing(&mut self, pod: &Key, write: &v1::TerminationWrite, now: Instant) {
        self.unconfirmed.retain(|_, it| now < it.until);
        if let Some(v1::termination_write::Action::Patch(patch)) = &write.action {
            let annotation = patch.set_annotations.get(names::REQUESTERS).cloned().unwrap_or_default();
            let version = write.resource_version.clone();
            self.unconfirmed.insert(pod.clone(), Unconfirmed { annotation, version, until: now + WATCH_LAG });
        }
    }

    /// The write has had no effect.
    pub fn failed(&mut self, pod: &Key) {
        self.unconfirmed.remove(pod);
    }

    pub fn remember(&mut self, pod: &Key, requests: Requests, now: Instant) {
        self.refused.insert(pod.clone(), (requests, now));
    }

    pub fn remembered(&self, pod: &Key, now: Instant) -> Option<&Requests> {
        self.refused.get(pod).filter(|(_, time)| now < *time + BETWEEN_ATTEMPTS).map(|(requests, _)| requests)
    }

    pub(super) fn pod_changed(&mut self, diff: &Diff<Pod>, has_admission: bool) {
        let Some(old) = &diff.old else { return };
        let new = diff.new.as_ref().map(|pod| pod.endpoint_facts());
        let Some(new) = new.filter(is_live) else {
            self.refused.remove(&old.key);
            self.lost_promises.remove(&old.key);
            return;
        };
        let promise = Requests::of(&old.endpoint_facts()).filter(|it| it.promised.is_some());
        let promise = promise.or(self.lost_promises.remove(&old.key)).filter(|it| it.pod_uid == new.uid);
        if let Some(promise) =
            promise.filter(|_| has_admission && !new.annotations.contains_key(names::REQUESTERS))
        {
            self.lost_promises.insert(old.key.clone(), promise);
        }
    }

    pub(super) fn has_lost_promise(&self, pod: &Key) -> bool {
        self.lost_promises.contains_key(pod)
    }

    /// Its caller was told yes and will not ask again, so the promise stands without its annotation.
    pub(super) fn restore_promise(&self, pod: &mut v1::Pod) {
        if let Some(promise) = self.lost_promises.get(&Key::new(&pod.namespace, &pod.name)) {
            pod.annotations.insert(names::REQUESTERS.into(), promise.to_string());
        }
    }

    pub(super) fn is_writing(&self, pod: &Key) -> bool {
        self.unconfirmed.contains_key(pod)
    }

    pub(super) fn within(&self, namespace: &str) -> impl Iterator<Item = &Key> {
        self.unconfirmed.range(Key::all_in(namespace)).map(|(key, _)| key)
    }

    /// Gives the pod the annotation that is being written, if the watch does not show that write yet.
    pub(super) fn show_on(&self, pod: &mut v1::Pod, now: Instant) {
        let seen = pod.lifecycle.as_ref().map_or("", |it| &it.resource_version);
        let is_unseen = |it: &&Unconfirmed| now < it.until && !is_later(seen, &it.version);
        if let Some(write) = self.unconfirmed.get(&Key::new(&pod.namespace, &pod.name)).filter(is_unseen) {
            pod.annotations.insert(names::REQUESTERS.into(), write.annotation.clone());
        }
    }
}
