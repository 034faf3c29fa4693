//! The metrics, log lines and status to which both drains and departures contribute.

use std::sync::{Mutex, MutexGuard, PoisonError};

use prometheus::IntCounterVec;
use sluice_objects::status;
use sluice_plan::shared::Answer;
use sluice_proto::planner::v1::{self, termination_write::Action};
use tokio::{sync::Notify, time::Instant};
use tracing::{debug, info, warn};

use super::{
    blockers::{self, Source},
    board::Board,
    guard::{Forbidden, Guarded},
    tally::Tally,
};
use crate::{
    cluster::{PlannerError, Reply},
    metrics::{counters, gauges},
};

pub(crate) struct Reporter {
    seen: Mutex<Seen>,
    /// Told whenever [`Self::status`] may have changed.
    pub changed: Notify,
    writes: IntCounterVec,
    plan_failures: IntCounterVec,
}

struct Seen {
    blockers: Tally<Source>,
    board: Board,
}

impl Reporter {
    pub(crate) fn new() -> Self {
        let plan_failures =
            counters("sluice_drain_plan_failures_total", "Syncs that got no usable plan", &["cause"]);
        // A series that starts at zero lets an alert see its first step.
        ["planner", "guard"].iter().for_each(|cause| plan_failures.with_label_values(&[cause]).reset());
        let blockers = Tally::new(gauges(
            "sluice_drain_blockers",
            "Things that hold a drain",
            &["reason", "waiting_helps"],
        ));
        Self {
            seen: Mutex::new(Seen { blockers, board: Board::default() }),
            changed: Notify::new(),
            writes: counters("sluice_drain_writes_total", "Writes made for drains", &["reason", "result"]),
            plan_failures,
        }
    }

    /// The plan, if there is one and it came before its snapshot was too old.
    pub(crate) fn usable<P>(&self, plan: Result<P, PlannerError>, expiry: Instant) -> Option<P> {
        match plan {
            Ok(plan) if Instant::now() < expiry => return Some(plan),
            Ok(_) => warn!("the plan came too late to be applied; retrying"),
            Err(error) => warn!(%error, "drains were not planned; retrying"),
        }
        self.plan_failures.with_label_values(&["planner"]).inc();
        None
    }

    pub(crate) fn forbidden(&self, forbidden: &[Forbidden]) {
        if let Some(error) = forbidden.first() {
            warn!(%error, count = forbidden.len(), "refused a part of the plan; retrying");
            self.plan_failures.with_label_values(&["guard"]).inc();
        }
    }

    /// `None` says that the node has no drain any more.
    pub(crate) fn drain(&self, name: &str, progress: Option<&v1::NodeProgress>) {
        let seen = &mut *self.seen();
        seen.board.drain(name, progress);
        self.changed.notify_one();
        let blockers = progress.iter().flat_map(|progress| &progress.blockers);
        seen.blockers.set(Source::Node(name.into()), blockers.map(blockers::labels).collect());
    }

    /// `None` says that the last write to the Node was carried out.
    pub(crate) fn node_write(&self, name: &str, failure: Option<v1::Note>) {
        self.seen().board.node_write(name, failure);
    }

    /// Lists about `most` pods in all.
    pub(crate) fn status(&self, most: usize) -> (Vec<status::Drain>, Vec<v1::Departure>) {
        self.seen().board.show(most)
    }

    pub(crate) fn departures(&self, namespace: &str, departures: &[v1::Departure]) {
        let seen = &mut *self.seen();
        seen.board.departures(namespace, departures.iter());
        self.changed.notify_one();
        let blockers = departures.iter().flat_map(|it| &it.blockers);
        seen.blockers.set(Source::Namespace(namespace.into()), blockers.map(blockers::labels).collect());
    }

    pub(crate) fn wrote(&self, guarded: &Guarded, reply: &Reply) {
        let Guarded { target, write, .. } = guarded;
        let v1::Answer { code, message: answer, .. } = &reply.0;
        let result = match reply.kind() {
            Answer::Accepted => "ok",
            Answer::Conflict => "conflict",
            Answer::Refused(_) => "refused",
            Answer::NotSent | Answer::Throttled | Answer::Unknown => "unknown",
        };
        self.writes.with_label_values(&[&write.reason, result]).inc();
        let is_eviction = matches!(write.action, Some(Action::Evict(_)));
        let (v1::ObjectRef { kind, namespace, name, .. }, node, reason) =
            (target, &write.node_name, &write.reason);
        if reply.kind() == Answer::Accepted {
            info!(node, kind, namespace, name, reason, "wrote");
        } else if reply.kind() == Answer::Conflict || is_eviction {
            debug!(
                node,
                kind,
                namespace,
                name,
                reason,
                reply.code = code,
                reply.message = answer,
                "not applied; planning again"
            );
        } else {
            warn!(
                node,
                kind,
                namespace,
                name,
                reason,
                reply.code = code,
                reply.message = answer,
                "the write failed; it will be retried"
            );
        }
    }

    fn seen(&self) -> MutexGuard<'_, Seen> {
        self.seen.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
