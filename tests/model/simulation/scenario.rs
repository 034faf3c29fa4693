//! What a kind of history supplies: users, controllers and judges.

use std::{sync::Arc, time::Duration};

use fastrand::Rng;
use jiff::{SignedDuration, Timestamp};
use sluice_actuator::slices::Mode;
use sluice_proto::planner::v1;

use crate::simulation::{
    cluster::{Object, Request, Store},
    decision::{Decision, Heard},
};

/// Small, so that a few pods make several slices.
pub(crate) const ENDPOINTS_PER_SLICE: usize = 3;

/// A broken promise.
pub(crate) type Violation = String;

pub(crate) fn require(holds: bool, violation: impl FnOnce() -> Violation) -> Result<(), Violation> {
    if holds { Ok(()) } else { Err(violation()) }
}

pub(crate) trait Scenario: Send {
    fn flags(&self) -> Flags;
    /// A user does something. Users stop when the faults do.
    fn disturb(&mut self, store: &mut Store, rng: &mut Rng);
    /// The evictions that other software sends now. It is asked every few seconds.
    fn evictions(&mut self, _: &Store) -> Vec<Request> {
        Vec::new()
    }
    /// One of those evictions has reached the API server.
    fn asked(&mut self, _: &Store, _: &Object, _: &Request) {}
    /// Its caller has its answer about this pod.
    fn answered(&mut self, _: &Store, _: &Object, _: Heard, _: &Decision) {}
    /// Kubernetes' own controllers and kubelets each take a step. What Sluice made them do is judged.
    fn reconcile(&mut self, round: &mut Round) -> Result<(), Violation>;
    /// Judges a write that has just succeeded.
    fn judge(&mut self, store: &Store, write: &Landed) -> Result<(), Violation>;
    /// Judges the cluster once it has come to rest.
    fn judge_end(&self, store: &Store) -> Result<(), Violation>;
}

/// Fills an empty cluster.
pub(crate) type Start = fn(&mut Store, &mut Rng) -> Box<dyn Scenario>;

/// How the actuators are started.
#[derive(Debug, Clone)]
pub(crate) struct Flags {
    pub(crate) audit_interval: Duration,
    pub(crate) services: Mode,
    pub(crate) policy: v1::TerminationPolicy,
    pub(crate) has_gauge: bool,
}

/// A write that the API server has carried out.
pub(crate) struct Landed<'a> {
    pub(crate) request: &'a Request,
    pub(crate) decision: &'a Decision,
    /// The object that it found.
    pub(crate) before: Option<Arc<Object>>,
    /// How long the store's log was just before.
    pub(crate) position: usize,
}

/// One turn of the controllers. The next comes after a change, or at a time that one of them waits for.
pub(crate) struct Round<'a> {
    pub(crate) store: &'a mut Store,
    pub(crate) rng: &'a mut Rng,
    pub(crate) is_calm: bool,
    pub(crate) next: Option<Timestamp>,
}

impl Round<'_> {
    /// Whether so many seconds have passed since a time. If not, there will be a round when they have.
    pub(crate) fn has_waited(&mut self, since: Option<Timestamp>, seconds: i64) -> bool {
        let due = since.expect("a time") + SignedDuration::from_secs(seconds);
        let is_due = due <= self.store.now();
        if !is_due {
            self.next = Some(self.next.map_or(due, |next| next.min(due)));
        }
        is_due
    }

    /// Whether a controller misses this round, as a busy one would.
    pub(crate) fn lags(&mut self) -> bool {
        let lags = !self.is_calm && self.rng.u8(..3) == 0;
        if lags {
            self.next = Some(self.store.now());
        }
        lags
    }
}
