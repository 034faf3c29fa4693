//! One actuator process's tie to the world.

use std::{
    collections::BTreeMap,
    sync::{Mutex, MutexGuard},
};

use jiff::Timestamp;
use tokio::time::sleep;

use crate::simulation::{
    cluster::Actor,
    decision::{Decision, Watched},
    world::World,
};

/// No history comes near this many calls at one instant, unless the actuator is in a loop that never waits.
const SPINNING: u32 = 20_000;

pub(super) struct Link {
    pub(super) world: World,
    /// Tells the processes apart in the journal.
    pub(super) number: usize,
    notes: Mutex<Notes>,
}

#[derive(Default)]
pub(super) struct Notes {
    pub(super) is_dead: bool,
    /// By kind, how much of the store's log its watch has shown.
    pub(super) watched: Watched,
    pub(super) first_saw_nodes: Option<usize>,
    /// By an object's namespace and name, the last plan that had a write for it.
    pub(super) decisions: BTreeMap<(String, String), Decision>,
    /// By a pod's namespace and name, how long the store's log was when a review last read it.
    pub(super) reviews_reads: BTreeMap<(String, String), usize>,
    calls: (Timestamp, u32),
}

impl Link {
    pub(super) fn new(world: World, number: usize) -> Self {
        Self { world, number, notes: Mutex::default() }
    }

    pub(super) fn notes(&self) -> MutexGuard<'_, Notes> {
        self.notes.lock().expect("nothing panics with the notes")
    }

    /// A decision that this process makes now.
    pub(super) fn decide(&self, actor: Actor) -> Decision {
        let (read_at, watched) = (self.world.lock().store.log.len(), self.notes().watched);
        let first_saw_nodes = self.notes().first_saw_nodes.unwrap_or(read_at);
        Decision { actor, read_at, watched, first_saw_nodes, waivers: Vec::new(), was_troubled: false }
    }

    /// Virtual time stands still while a task spins, so a spin would hang the test if this did not end it.
    pub(super) fn now(&self) -> Timestamp {
        let now = self.world.lock().store.now();
        let (time, calls) = self.notes().calls;
        assert!(calls < SPINNING, "the actuator spins");
        self.notes().calls = (now, if time == now { calls + 1 } else { 0 });
        now
    }

    /// Waits for as long as a message takes, one way.
    pub(super) async fn travel(&self) {
        let latency = self.world.lock().faults.latency();
        sleep(latency).await;
    }

    pub(super) fn fault(&self, one_in: u32) -> bool {
        self.world.lock().faults.one_in(one_in)
    }
}
