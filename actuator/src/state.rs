//! All that the actuator knows. Watch events enter here; it does no I/O and is told the time.
//!
//! One lock covers the index and every tracker, so no job sees an event that another has yet to see. Each job names
//! the part that it needs in a trait `Access`, and so does not import this file.

use std::sync::{Arc, Mutex, MutexGuard};

use sluice_objects::status::Webhooks;
use sluice_proto::planner::v1;
use tokio::{
    sync::{Notify, SetOnce},
    time::Instant,
};

use crate::{
    departures, drains,
    index::{Change, Event, Index, Key, Name, Pods},
    outcomes, slices,
    termination::Settings,
    traffic,
    work::Now,
};

#[derive(Debug)]
pub struct State {
    pub index: Index,
    pub slices: slices::Tracker,
    pub drains: drains::Tracker,
    pub departures: departures::Tracker,
    pub warnings: departures::Warnings,
    pub outcomes: outcomes::Tracker,
    pub traffic: traffic::Tracker,
    /// What this replica's probe has found. `None` with admission off.
    pub webhooks: Option<Webhooks>,
}

impl State {
    pub fn new(settings: slices::Settings) -> Self {
        Self {
            index: Index::default(),
            slices: slices::Tracker::new(settings),
            drains: drains::Tracker::new(Settings::default()),
            departures: departures::Tracker::new(Settings::default()),
            warnings: departures::Warnings::default(),
            outcomes: outcomes::Tracker::new(Settings::default()),
            traffic: traffic::Tracker::default(),
            webhooks: None,
        }
    }

    pub fn with_drains(self, settings: Settings) -> Self {
        Self {
            drains: drains::Tracker::new(settings.clone()),
            departures: departures::Tracker::new(settings.clone()),
            outcomes: outcomes::Tracker::new(settings),
            ..self
        }
    }

    /// Updates the index, and queues whatever the event affects.
    pub fn apply(&mut self, event: Event, now: Instant) {
        let Self { index, slices, drains, departures, warnings, outcomes, traffic, .. } = self;
        let list_done = matches!(
            event,
            Event::Pod(Change::ListDone)
                | Event::Service(Change::ListDone)
                | Event::Node(Change::ListDone)
                | Event::Slice(Change::ListDone)
        );
        match event {
            Event::Pod(change) => {
                for diff in index.pods.apply(change) {
                    slices.pod_changed(index, &diff, now);
                    drains.pod_changed(index, &diff, now);
                    departures.pod_changed(index, &diff, now);
                    outcomes.pod_changed(index, &diff, now);
                    traffic.pod_changed(index, &diff, now);
                }
            }
            Event::Service(change) => {
                for diff in index.services.apply(change) {
                    slices.service_changed(index, &diff);
                    warnings.service_changed(&diff);
                    diff.sides().for_each(|service| departures.namespace_changed(&service.key.namespace));
                }
            }
            Event::Node(change) => {
                for diff in index.nodes.apply(change, now) {
                    slices.node_changed(index, &diff);
                    drains.node_changed(index, &diff, departures);
                    departures.node_changed(index, &diff);
                    if diff.new.is_none() {
                        index.nodes.forget_departures(&index.pods, now);
                    }
                }
            }
            Event::Related(event) => {
                let with_node_claims = drains.settings().node_claims;
                let was_synced = index.related.is_synced(with_node_claims);
                for reach in index.related.apply(event).iter().filter(|_| was_synced) {
                    drains.related_changed(index, reach);
                    departures.related_changed(reach);
                }
                if !was_synced && index.related.is_synced(with_node_claims) {
                    drains.related_synced();
                    departures.related_synced();
                }
            }
            Event::Slice(change) => {
                departures.slices_changed(match &change {
                    Change::Put(slice) | Change::Deleted(slice) => Some(&slice.header.namespace),
                    Change::ListStarted | Change::ListDone => None,
                });
                match &change {
                    Change::Put(slice) => {
                        slices.slice_seen(index, slice, now);
                        departures.slice_seen(index, slice);
                    }
                    Change::ListDone => departures.slices_relisted(),
                    Change::ListStarted | Change::Deleted(_) => {}
                }
                for service in index.slices.apply(change) {
                    slices.slices_changed(index, &service);
                }
            }
        }
        if list_done {
            slices.relisted(index);
        }
    }

    /// Whether the watches behind [`Event::Related`] should be running.
    pub fn needs_related(&self) -> bool {
        self.drains.has_drains() || self.departures.has_marked_pods() || self.outcomes.has_stops()
    }

    /// Whether no drain or departure has anything left to do or to wait for.
    pub fn is_at_rest(&self) -> bool {
        let can_plan =
            self.index.related.is_synced(self.drains.settings().node_claims) || !self.needs_related();
        can_plan && self.drains.is_at_rest() && self.departures.is_at_rest()
    }
}

/// The state as the actuator's tasks share it.
#[derive(Debug, Clone)]
pub struct Shared(Arc<Inner>);

#[derive(Debug)]
struct Inner {
    state: Mutex<State>,
    synced: SetOnce<()>,
    related_synced: SetOnce<()>,
    slice_work: Notify,
    drain_work: Notify,
    pod_event: Notify,
    traffic_work: Notify,
}

impl Shared {
    pub fn new(state: State) -> Self {
        Self(Arc::new(Inner {
            state: Mutex::new(state),
            synced: SetOnce::new(),
            related_synced: SetOnce::new(),
            slice_work: Notify::new(),
            drain_work: Notify::new(),
            pod_event: Notify::new(),
            traffic_work: Notify::new(),
        }))
    }

    /// The guard is not `Send`, so it cannot be held across an await.
    pub fn lock(&self) -> MutexGuard<'_, State> {
        self.0.state.lock().expect("a panic ends the actuator")
    }

    /// Applies an event and wakes whoever now has work.
    pub fn apply(&self, event: Event) {
        let mut state = self.lock();
        let before = (state.drains.next_due(), state.departures.next_due(), state.outcomes.has_stops());
        if matches!(event, Event::Pod(_)) {
            self.0.pod_event.notify_waiters();
        }
        state.apply(event, Instant::now());
        if (state.drains.next_due(), state.departures.next_due(), state.outcomes.has_stops()) != before {
            self.0.drain_work.notify_one();
        }
        if state.traffic.has_unread() {
            self.0.traffic_work.notify_one();
        }
        if state.index.is_synced() {
            let _ = self.0.synced.set(());
        }
        if state.index.related.is_synced(state.drains.settings().node_claims) {
            let _ = self.0.related_synced.set(());
        }
        if state.slices.depth() > 0 || state.slices.settings().mode == slices::Mode::Shadow {
            self.0.slice_work.notify_one();
        }
        self.wake_drains_if_due(&state);
    }

    /// Changes the state, and has the drains look for work.
    pub fn edit<R>(&self, change: impl FnOnce(&mut State) -> R) -> R {
        let mut state = self.lock();
        let result = change(&mut state);
        self.0.drain_work.notify_one();
        result
    }

    /// Returns once every watch has synced.
    pub async fn synced(&self) {
        self.0.synced.wait().await;
    }

    /// Returns once the watches behind [`Event::Related`] have synced for the first time.
    pub(crate) async fn related_synced(&self) {
        self.0.related_synced.wait().await;
    }

    /// Returns once the pod watch has shown something.
    pub(crate) async fn pods_show(&self, is_shown: impl Fn(&Pods) -> bool) {
        loop {
            let event = self.0.pod_event.notified();
            if is_shown(&self.lock().index.pods) {
                return;
            }
            event.await;
        }
    }

    fn wake_drains_if_due(&self, state: &State) {
        if state.drains.has_work() || state.departures.has_work() {
            self.0.drain_work.notify_one();
        }
    }

    /// Returns once the drains may have work.
    pub async fn drain_work(&self) {
        self.0.drain_work.notified().await;
    }
}

impl slices::Access for Shared {
    fn edit<R>(&self, change: impl FnOnce(&mut Index, &mut slices::Tracker) -> R) -> R {
        let State { index, slices, .. } = &mut *self.lock();
        change(index, slices)
    }

    async fn has_work(&self) {
        self.0.slice_work.notified().await;
    }

    fn changed(&self, namespace: &Name) {
        let mut state = self.lock();
        state.departures.slices_changed(Some(namespace));
        self.wake_drains_if_due(&state);
    }

    fn missed_writes(&self, service: &Key) {
        self.lock().departures.slices_listed(service);
    }
}

impl outcomes::Access for Shared {
    fn edit<R>(&self, change: impl FnOnce(outcomes::View) -> R) -> R {
        let State { index, slices, outcomes, .. } = &mut *self.lock();
        change(outcomes::View { index, slices, outcomes })
    }
}

impl drains::Access for Shared {
    fn edit<R>(&self, change: impl FnOnce(drains::View) -> R) -> R {
        self.edit(|State { index, drains, departures, .. }| {
            change(drains::View { index, drains, departures })
        })
    }
}

impl departures::Access for Shared {
    fn edit<R>(&self, change: impl FnOnce(departures::View) -> R) -> R {
        self.edit(|State { index, slices, departures, .. }| {
            change(departures::View { index, slices, departures })
        })
    }

    fn planned(&self, namespace: &Name, departures: &[v1::Departure], now: Now) {
        let State { index, outcomes, traffic, .. } = &mut *self.lock();
        outcomes.planned(index, namespace, departures, now.instant);
        traffic.planned(index, namespace, departures, now.wall);
        if traffic.has_unread() {
            self.0.traffic_work.notify_one();
        }
    }
}

impl traffic::Access for Shared {
    fn edit<R>(&self, change: impl FnOnce(&mut Index, &mut traffic::Tracker) -> R) -> R {
        let State { index, traffic, .. } = &mut *self.lock();
        change(index, traffic)
    }

    async fn has_work(&self) {
        self.0.traffic_work.notified().await;
    }
}
