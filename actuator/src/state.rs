//! All that the actuator knows. Watch events enter here; it does no I/O and is told the time.

use std::sync::{Arc, Mutex, MutexGuard};

use sluice_proto::planner::v1;
use tokio::{
    sync::{Notify, SetOnce},
    time::Instant,
};

use crate::{
    index::{Change, Index, Pod, Slice},
    slices,
    termination::{self, RelatedEvent},
};

/// One step of one watch.
#[derive(Debug)]
pub enum Event {
    Pod(Change<Pod>),
    Service(Change<v1::Service>),
    Node(Change<v1::Node>),
    Slice(Change<Slice>),
    Related(RelatedEvent),
}

#[derive(Debug)]
pub struct State {
    pub index: Index,
    pub slices: slices::Tracker,
    pub drains: termination::Tracker,
}

impl State {
    pub fn new(settings: slices::Settings) -> Self {
        Self {
            index: Index::default(),
            slices: slices::Tracker::new(settings),
            drains: termination::Tracker::default(),
        }
    }

    pub fn with_drains(self, settings: termination::Settings) -> Self {
        Self { drains: termination::Tracker::new(settings), ..self }
    }

    /// Updates the index, and queues whatever the event affects.
    pub fn apply(&mut self, event: Event, now: Instant) {
        let Self { index, slices, drains } = self;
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
                    drains.pod_changed(index, &diff);
                }
            }
            Event::Service(change) => {
                for diff in index.services.apply(change) {
                    slices.service_changed(index, &diff);
                    drains.service_changed(&diff);
                }
            }
            Event::Node(change) => {
                for diff in index.nodes.apply(change, now) {
                    slices.node_changed(index, &diff);
                    drains.node_changed(&diff);
                    if diff.new.is_none() {
                        index.nodes.forget_departures(&index.pods, now);
                    }
                }
            }
            Event::Related(event) => drains.related_changed(event),
            Event::Slice(change) => {
                if let Change::Put(slice) = &change {
                    slices.slice_seen(index, slice, now);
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
}

/// The state as the actuator's tasks share it.
#[derive(Debug, Clone)]
pub struct Shared(Arc<Inner>);

#[derive(Debug)]
struct Inner {
    state: Mutex<State>,
    synced: SetOnce<()>,
    slice_work: Notify,
    drain_work: Notify,
}

impl Shared {
    pub fn new(state: State) -> Self {
        Self(Arc::new(Inner {
            state: Mutex::new(state),
            synced: SetOnce::new(),
            slice_work: Notify::new(),
            drain_work: Notify::new(),
        }))
    }

    /// The guard is not `Send`, so it cannot be held across an await.
    pub fn lock(&self) -> MutexGuard<'_, State> {
        self.0.state.lock().expect("a panic ends the actuator")
    }

    /// Applies an event and wakes whoever now has work.
    pub fn apply(&self, event: Event) {
        let mut state = self.lock();
        state.apply(event, Instant::now());
        if state.index.is_synced() {
            let _ = self.0.synced.set(());
        }
        if state.slices.depth() > 0 || state.slices.settings().mode == slices::Mode::Shadow {
            self.0.slice_work.notify_one();
        }
        if state.drains.may_have_work() {
            self.wake_drains();
        }
    }

    /// Returns once every watch has synced.
    pub async fn synced(&self) {
        self.0.synced.wait().await;
    }

    /// Returns once a Service may be waiting for a sync.
    pub async fn slice_work(&self) {
        self.0.slice_work.notified().await;
    }

    pub fn wake_drains(&self) {
        self.0.drain_work.notify_one();
    }

    /// Returns once the drains may need another pass.
    pub async fn drain_work(&self) {
        self.0.drain_work.notified().await;
    }
}
