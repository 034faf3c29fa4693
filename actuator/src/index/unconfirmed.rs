//! What the slice store may lack of our own writes.
//!
//! After a write that conflicted or got no answer, the Service's slices are listed before its next plan. A
//! resourceVersion alone would not keep a second create from publishing the same pods twice.
//!
//! A write with no answer may land even after that list, and put a withdrawn pod back in service. So the pods that it
//! lists as ready count as ready until its slice has changed, or for two minutes.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use sluice_proto::planner::v1;
use tokio::time::Instant;

use super::Key;

/// The API server works on a request for a minute, and the watch gets as long again to show the result.
const MEMORY: Duration = Duration::from_secs(120);
/// A busy Service always has a write in flight, but not one this old.
const STALLED: Duration = Duration::from_secs(1);

#[derive(Debug, Default)]
pub struct Unconfirmed {
    /// The writes that have had no answer, by Service, oldest first.
    writes: BTreeMap<Key, Vec<Write>>,
    to_list: BTreeSet<Key>,
}

#[derive(Debug)]
struct Write {
    slice: String,
    /// The version that it replaces, or nothing for a create.
    version: String,
    ready: BTreeSet<String>,
    sent: Instant,
}

impl Unconfirmed {
    /// Has the Service's slices listed before its next plan.
    pub fn require_list(&mut self, service: &Key) {
        self.to_list.insert(service.clone());
    }

    pub fn needs_list(&self, service: &Key) -> bool {
        self.to_list.contains(service)
    }

    /// Whether the Service's slices must be listed now. A [`Self::require_list`] during that list asks for another.
    pub fn begin_list(&mut self, service: &Key) -> bool {
        self.to_list.remove(service)
    }

    pub fn sending(&mut self, service: &Key, slice: &v1::EndpointSlice, now: Instant) {
        let ready = slice.endpoints.iter().filter(|endpoint| endpoint.ready != Some(false));
        self.writes.entry(service.clone()).or_default().push(Write {
            slice: slice.name.clone(),
            version: slice.resource_version.clone(),
            ready: ready.filter_map(|endpoint| Some(endpoint.target_ref.as_ref()?.name.clone())).collect(),
            sent: now,
        });
    }

    /// The Service's last write has been carried out, or never will be.
    pub fn answered(&mut self, service: &Key) {
        if self.writes.get_mut(service).is_some_and(|writes| writes.pop().is_some() && writes.is_empty()) {
            self.writes.remove(service);
        }
    }

    pub fn forget_old(&mut self, now: Instant) {
        self.writes.retain(|_, writes| {
            writes.retain(|write| write.may_land(now));
            !writes.is_empty()
        });
    }

    /// The slices, each with the version that it must still have, that a write may yet make list the pod as ready.
    pub(super) fn listing(
        &self,
        service: &Key,
        pod: &str,
        now: Instant,
    ) -> impl Iterator<Item = (&str, &str)> {
        self.may_land(service, now)
            .filter(move |it| it.ready.contains(pod))
            .map(|it| (&*it.slice, &*it.version))
    }

    pub(super) fn has_stalled(&self, service: &Key, now: Instant) -> bool {
        self.may_land(service, now).any(|it| it.sent + STALLED <= now)
    }

    fn may_land(&self, service: &Key, now: Instant) -> impl Iterator<Item = &Write> {
        self.writes.get(service).into_iter().flatten().filter(move |it| it.may_land(now))
    }
}

impl Write {
    fn may_land(&self, now: Instant) -> bool {
        now < self.sent + MEMORY
    }
}
