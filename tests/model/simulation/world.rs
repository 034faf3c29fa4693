//! What an actuator runs in: the cluster, an unreliable network, and a virtual clock.

use std::time::Duration;

use fastrand::Rng;
use tokio::time::Instant;

use crate::simulation::{
    Bug,
    server::{Answer, Write},
    store::{Object, Store},
};

/// A broken promise.
pub(crate) type Violation = String;

/// A cluster's users and controllers, and the judge of what Sluice does to it.
pub(crate) trait Scenario {
    /// A user does something. Stops when the faults do.
    fn disturb(&mut self, store: &mut Store, rng: &mut Rng);
    /// Kubernetes' own controllers and kubelets make some progress, or with `all` as much as they can.
    fn reconcile(&mut self, store: &mut Store, rng: &mut Rng, all: bool);
    /// Judges a write that has just succeeded. `before` is the object that it found.
    fn judge(&self, world: &World, write: &Write, before: Option<&Object>) -> Result<(), Violation>;
    /// Judges the cluster once it has come to rest.
    fn judge_end(&self, store: &Store) -> Result<(), Violation>;
}

pub(crate) struct World {
    pub(crate) store: Store,
    pub(crate) rng: Rng,
    pub(crate) now: Instant,
    pub(crate) faulty: bool,
    pub(crate) two_leaders: bool,
    pub(crate) bug: Option<Bug>,
    pub(crate) writes: usize,
    /// Writes whose sender has given up on them, and which may still arrive.
    strays: Vec<(Write, Instant)>,
    /// One write in this many becomes a stray. Some races need a far worse network than others.
    stray_odds: u32,
}

/// How long the API server works on a request.
const REQUEST_LIFETIME: Duration = Duration::from_secs(60);

/// The status of a write that got no answer.
pub(crate) const UNKNOWN: u16 = 0;

impl World {
    pub(crate) fn new(seed: u64, bug: Option<Bug>) -> Self {
        let mut rng = Rng::with_seed(seed);
        let two_leaders = rng.u8(..3) == 0;
        let stray_odds = if rng.bool() { 20 } else { 4 };
        let (store, now) = (Store::new(), Instant::now());
        Self { store, rng, now, faulty: true, two_leaders, bug, writes: 0, strays: Vec::new(), stray_odds }
    }

    pub(crate) fn has(&self, bug: Bug) -> bool {
        self.bug == Some(bug)
    }

    pub(crate) fn fault(&mut self, one_in: u32) -> bool {
        self.faulty && self.rng.u32(..one_in) == 0
    }

    pub(crate) fn pass(&mut self, time: Duration) {
        self.now += time;
        self.store.now += time;
    }

    /// Sends a write, and returns the answer that its sender gets.
    pub(crate) fn send(&mut self, write: Write, scenario: &dyn Scenario) -> Result<Answer, Violation> {
        self.writes += 1;
        if self.fault(20) {
            return Ok(Err(503));
        }
        if self.fault(self.stray_odds) {
            self.strays.push((write, self.now + REQUEST_LIFETIME));
            return Ok(Err(UNKNOWN));
        }
        let answer = self.deliver(&write, scenario)?;
        Ok(if self.fault(20) { Err(UNKNOWN) } else { answer })
    }

    /// A dead leader's write that lands under its successor makes two leaders for a moment.
    pub(crate) fn leader_died(&mut self) {
        if !self.two_leaders {
            self.strays.retain(|(write, _)| write.resource != "pods");
        }
    }

    pub(crate) fn has_strays(&self) -> bool {
        !self.strays.is_empty()
    }

    pub(crate) fn deliver_stray(&mut self, scenario: &dyn Scenario) -> Result<(), Violation> {
        self.rng.shuffle(&mut self.strays);
        match self.strays.pop() {
            Some((write, until)) if self.now < until => self.deliver(&write, scenario).map(drop),
            _ => Ok(()),
        }
    }

    fn deliver(&mut self, write: &Write, scenario: &dyn Scenario) -> Result<Answer, Violation> {
        let before = self.store.get(&write.resource, &write.name);
        let answer = write.apply(&mut self.store);
        if answer.is_ok() {
            scenario.judge(self, write, before.as_ref())?;
        }
        Ok(answer)
    }
}
