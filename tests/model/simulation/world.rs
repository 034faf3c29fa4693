//! All that the tasks of one history share.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use fastrand::Rng;
use tokio::time::Instant;

use crate::simulation::{
    bug::Bug,
    cluster::{self, Request, Status, Store},
    decision::Decision,
    faults::Faults,
    journal,
    scenario::{Landed, Scenario, Start, Violation},
};

#[derive(Clone)]
pub(crate) struct World {
    parts: Arc<Mutex<Parts>>,
    bug: Option<Bug>,
    pub(crate) two_leaders: bool,
}

pub(crate) struct Parts {
    pub(crate) store: Store,
    pub(crate) faults: Faults,
    pub(crate) scenario: Box<dyn Scenario>,
    /// When an actuator last sent a write other than an Event.
    pub(crate) last_write: Instant,
    pub(crate) violation: Option<Violation>,
}

impl World {
    pub(crate) fn new(start: Start, seed: u64, bug: Option<Bug>) -> Self {
        let (mut rng, mut store) = (Rng::with_seed(seed), Store::new());
        let two_leaders = rng.u8(..3) == 0;
        let scenario = start(&mut store, &mut rng);
        journal::say(|| format!("two leaders: {two_leaders}, {:?}", scenario.flags()));
        let faults = Faults::new(rng, scenario.flags().policy.admission);
        let parts = Parts { store, faults, scenario, last_write: Instant::now(), violation: None };
        Self { parts: Arc::new(Mutex::new(parts)), bug, two_leaders }
    }

    pub(crate) fn lock(&self) -> MutexGuard<'_, Parts> {
        self.parts.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn has(&self, bug: Bug) -> bool {
        self.bug == Some(bug)
    }

    /// Only the first violation is kept, since the rest may follow from it.
    pub(crate) fn violate(&self, violation: Violation) {
        journal::say(|| format!("VIOLATION: {violation}"));
        self.lock().violation.get_or_insert(violation);
    }

    /// Carries out a write, and has it judged.
    pub(crate) fn land(&self, request: &Request, decision: &Decision) -> Result<String, Status> {
        let mut parts = self.lock();
        let Parts { store, scenario, .. } = &mut *parts;
        let (before, position) =
            (store.get(request.kind, &request.namespace, &request.name), store.log.len());
        store.actor = decision.actor;
        let answer = cluster::write(store, request)?;
        let verdict = scenario.judge(store, &Landed { request, decision, before, position });
        drop(parts);
        verdict.unwrap_or_else(|violation| self.violate(violation));
        Ok(answer)
    }

    /// Runs a task that ends with the history. Its panic is a violation.
    pub(crate) fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) -> tokio::task::AbortHandle {
        use futures::FutureExt;
        let world = self.clone();
        let task = std::panic::AssertUnwindSafe(task).catch_unwind();
        tokio::spawn(
            task.map(move |result| result.unwrap_or_else(|_| world.violate("a task panicked".into()))),
        )
        .abort_handle()
    }
}
