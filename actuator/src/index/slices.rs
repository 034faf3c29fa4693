//! Slices by Service, never older than our own writes.
//!
//! Three sources feed this store: the watch, the answers to our writes, and fresh lists of one Service's
//! slices. The watch runs behind the other two, so its events are weighed by resourceVersion, and one that
//! only repeats what is known is dropped. What is left is somebody else's write. So the next plan starts from our
//! last write, whether or not the watch has shown it.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use sluice_names::syntax::is_later;
use tokio::time::Instant;

use super::{Change, Key, Name, Slice, service_slices::ServiceSlices, unconfirmed::Unconfirmed};

#[derive(Debug, Default)]
pub struct Slices {
    by_service: BTreeMap<Key, ServiceSlices>,
    /// Each slice's Service as the watch last showed it, to notice an edit of the label.
    service_of: BTreeMap<Key, Key>,
    /// UIDs that we deleted, until the watch shows it.
    deleted: BTreeSet<String>,
    /// The version of a Service's fresh list, until the watch passes it.
    listed_at: BTreeMap<Key, String>,
    /// Events for Services that are being written: an echo can arrive before the write's own answer.
    buffered: BTreeMap<Key, Vec<Sighting>>,
    pub unconfirmed: Unconfirmed,
    list: Option<List>,
    synced: bool,
}

/// A relist in progress. It takes the store's place in one step, when it is whole.
#[derive(Debug, Default)]
struct List {
    slices: Vec<Slice>,
    /// Services that we may have written since it began, which it may show as they were before.
    overtaken: BTreeSet<Key>,
}

#[derive(Debug)]
enum Sighting {
    Present(Arc<Slice>),
    Gone(Arc<Slice>),
}

impl Slices {
    /// Returns the Services whose slices somebody else wrote. After a list, any may have been.
    pub fn apply(&mut self, change: Change<Slice>) -> Vec<Key> {
        match (change, &mut self.list) {
            (Change::ListStarted, list) => {
                *list = Some(List { slices: Vec::new(), overtaken: self.buffered.keys().cloned().collect() });
            }
            (Change::Put(slice), Some(list)) => list.slices.push(slice),
            (Change::Put(slice), None) => return self.watched(slice, true),
            (Change::Deleted(slice), _) => return self.watched(slice, false),
            (Change::ListDone, list) => {
                let list = list.take().unwrap_or_default();
                self.replace_all(list);
            }
        }
        Vec::new()
    }

    pub fn is_synced(&self) -> bool {
        self.synced
    }

    /// A Service's slices, whoever manages them.
    pub fn of(&self, service: &Key) -> impl Iterator<Item = &Arc<Slice>> + Clone + use<'_> {
        self.by_service.get(service).into_iter().flat_map(ServiceSlices::all)
    }

    /// Of a large Service's slices, those that a change to these pods can touch without adding a slice.
    pub fn near(
        &self,
        service: &Key,
        pods: &BTreeSet<Name>,
        limit: usize,
        is_ours: impl Fn(&Slice) -> bool,
    ) -> Option<Vec<&Arc<Slice>>> {
        self.by_service.get(service)?.near(pods, limit, is_ours)
    }

    pub fn get(&self, service: &Key, name: &str) -> Option<&Arc<Slice>> {
        self.by_service.get(service)?.get(name)
    }

    /// Every Service name that has slices, whether or not the Service exists.
    pub fn services(&self) -> impl Iterator<Item = &Key> {
        self.by_service.keys()
    }

    /// Buffers a Service's watch events while we write its slices.
    pub fn begin_writes(&mut self, service: &Key) {
        self.buffered.entry(service.clone()).or_default();
        if let Some(list) = &mut self.list {
            list.overtaken.insert(service.clone());
        }
    }

    /// Takes in the events that were buffered. True if any was somebody else's write.
    pub fn end_writes(&mut self, service: &Key) -> bool {
        let sightings = self.buffered.remove(service).unwrap_or_default();
        sightings.into_iter().fold(false, |foreign, sighting| self.weigh(service, sighting) | foreign)
    }

    /// Whether a slice lists the pod as ready, or a write of ours may have made it do so, or yet may.
    pub fn may_show_ready(&self, service: &Key, pod: &str, now: Instant) -> bool {
        let version = |slice| self.get(service, slice).map_or("", |it| &it.header.resource_version);
        // A write that hangs can keep events buffered for longer than a withdraw delay.
        let news = self.buffered.get(service).into_iter().flatten().filter_map(|sighting| match sighting {
            Sighting::Present(slice) => Some(slice).filter(|it| self.is_news(service, it)),
            Sighting::Gone(_) => None,
        });
        let slices = self.of(service).chain(news);
        let shown: Vec<_> = slices.flat_map(|it| it.endpoints_of(pod)).map(|it| it.message()).collect();
        // A late watch can show the pod as it was before it turned ready, and only our next write's conflict would
        // reveal that. So while a write hangs, only a terminating endpoint counts as withdrawn.
        let is_written = shown.iter().any(|endpoint| endpoint.terminating == Some(true));
        shown.iter().any(|endpoint| endpoint.ready != Some(false))
            || (!is_written && self.unconfirmed.has_stalled(service, now))
            || self.unconfirmed.listing(service, pod, now).any(|(slice, needed)| version(slice) == needed)
    }

    /// Records the API server's answer to our create or update.
    pub fn wrote(&mut self, service: &Key, mut slice: Slice) {
        slice.is_our_write = true;
        self.insert_if_later(service, slice.into());
    }

    /// Records our delete.
    pub fn deleted(&mut self, service: &Key, name: &str, uid: &str) {
        self.deleted.insert(uid.into());
        self.remove_if(service, name, |known| known.header.uid == uid);
    }

    /// Records a fresh, consistent list of one Service's slices. True if it passes over writes that nothing has shown.
    pub fn listed(&mut self, service: &Key, slices: Vec<Slice>, version: String) -> bool {
        let has_news = slices.iter().any(|slice| self.is_news(service, slice));
        let known = self.by_service.remove(service).unwrap_or_default();
        for mut slice in slices {
            slice.is_our_write = known.get(slice.header.name.as_str()).is_some_and(|known| {
                known.is_our_write && known.header.resource_version == slice.header.resource_version
            });
            self.insert_if_later(service, slice.into());
        }
        self.listed_at.insert(service.clone(), version);
        has_news
    }

    fn watched(&mut self, slice: Slice, exists: bool) -> Vec<Key> {
        let slice = Arc::new(slice);
        let key = Key::new(&slice.header.namespace, &slice.header.name);
        let current = slice.service().filter(|_| exists);
        let former = match &current {
            Some(service) => self.service_of.insert(key, service.clone()),
            None => self.service_of.remove(&key),
        };
        let left = former.filter(|former| Some(former) != current.as_ref());
        let sightings = (left.map(|service| (service, Sighting::Gone(slice.clone()))).into_iter())
            .chain(current.map(|service| (service, Sighting::Present(slice.clone()))));

        let mut rewritten = Vec::new();
        for (service, sighting) in sightings {
            if let Some(buffered) = self.buffered.get_mut(&service) {
                buffered.push(sighting);
            } else if self.weigh(&service, sighting) {
                rewritten.push(service);
            }
        }
        let (buffered, version) = (&self.buffered, &slice.header.resource_version);
        self.listed_at.retain(|service, listed| buffered.contains_key(service) || is_later(listed, version));
        rewritten
    }

    /// True if the sighting was news.
    fn weigh(&mut self, service: &Key, sighting: Sighting) -> bool {
        match sighting {
            Sighting::Present(slice) => {
                let header = &slice.header;
                // A finalizer can keep a slice that we deleted. Its name is then still taken.
                let before_our_delete = self.deleted.contains(&header.uid) && !header.deleting;
                let before_our_list = self
                    .listed_at
                    .get(service)
                    .is_some_and(|listed| !is_later(&header.resource_version, listed));
                !before_our_delete && !before_our_list && self.insert_if_later(service, slice)
            }
            Sighting::Gone(slice) => {
                let gone = &slice.header;
                self.deleted.remove(&gone.uid);
                self.remove_if(service, &gone.name, |known| {
                    known.header.uid == gone.uid
                        && !is_later(&known.header.resource_version, &gone.resource_version)
                })
            }
        }
    }

    /// Whether the index lacks this version of the slice, and any later one.
    pub fn is_news(&self, service: &Key, slice: &Slice) -> bool {
        let known = self.get(service, &slice.header.name);
        known.is_none_or(|known| is_later(&slice.header.resource_version, &known.header.resource_version))
    }

    fn insert_if_later(&mut self, service: &Key, slice: Arc<Slice>) -> bool {
        let is_news = self.is_news(service, &slice);
        if is_news {
            self.by_service.entry(service.clone()).or_default().insert(slice);
        }
        is_news
    }

    fn remove_if(&mut self, service: &Key, name: &str, test: impl Fn(&Slice) -> bool) -> bool {
        let Some(slices) = self.by_service.get_mut(service) else { return false };
        let removed = slices.get(name).is_some_and(|known| test(known));
        if removed {
            slices.remove(name);
        }
        if slices.is_empty() {
            self.by_service.remove(service);
        }
        removed
    }

    fn replace_all(&mut self, list: List) {
        let old = std::mem::take(self);
        self.synced = true;
        self.unconfirmed = old.unconfirmed;
        self.buffered = old.buffered.into_keys().map(|service| (service, Vec::new())).collect();
        // Until those are listed afresh, the answers to our writes are the latest that is known of them.
        for service in &list.overtaken {
            self.unconfirmed.require_list(service);
            let slices = old.by_service.get(service).into_iter().flat_map(ServiceSlices::all);
            slices.for_each(|slice| _ = self.insert_if_later(service, slice.clone()));
        }
        for slice in list.slices {
            if let Some(service) = slice.service() {
                self.service_of
                    .insert(Key::new(&slice.header.namespace, &slice.header.name), service.clone());
                self.insert_if_later(&service, slice.into());
            }
        }
    }
}
