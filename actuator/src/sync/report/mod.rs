//! Shows drains and departures to people: Events, metrics, log lines and the published status.

mod blockers;
mod board;
mod nodes;
mod oldest;
mod pods;
mod tally;

use std::{
    collections::BTreeSet,
    sync::{Mutex, MutexGuard, PoisonError},
};

use prometheus::{IntCounter, IntCounterVec};
use sluice_objects::status;
use sluice_plan::shared::Answer;
use sluice_proto::planner::v1::{self, termination_write::Action};
use tokio::{sync::Notify, time::Instant};
use tracing::{debug, info, warn};

use self::{
    blockers::Source,
    board::Board,
    nodes::Nodes,
    pods::{Located, Pods},
    tally::Tally,
};
use crate::{
    checked::{Checked, Forbidden},
    events::Events,
    index::Index,
    metrics::{counter, counters, gauges},
    outside::PlannerError,
    reply::Reply,
};

pub(super) struct Reporter {
    events: Events,
    seen: Mutex<Seen>,
    /// Told whenever [`Self::status`] may have changed.
    pub changed: Notify,
    evictions: IntCounterVec,
    writes: IntCounterVec,
    plan_failures: IntCounterVec,
    provider_errors: IntCounter,
}

struct Seen {
    nodes: Nodes,
    pods: Pods,
    blockers: Tally<Source>,
    board: Board,
}

impl Reporter {
    pub(super) fn new(events: Events) -> Self {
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
            events,
            seen: Mutex::new(Seen {
                nodes: Nodes::new(),
                pods: Pods::new(),
                blockers,
                board: Board::default(),
            }),
            changed: Notify::new(),
            evictions: counters(
                "sluice_evictions_total",
                "Answers of the Eviction API",
                &["code", "dry_run"],
            ),
            writes: counters("sluice_drain_writes_total", "Writes made for drains", &["reason", "result"]),
            plan_failures,
            provider_errors: counter("sluice_provider_errors_total", "Failed calls to the instance provider"),
        }
    }

    /// The plan, if there is one and it came before its snapshot was too old.
    pub(super) fn usable<P>(&self, plan: Result<P, PlannerError>, expiry: Instant) -> Option<P> {
        match plan {
            Ok(plan) if Instant::now() < expiry => return Some(plan),
            Ok(_) => warn!("the plan came too late to be applied; retrying"),
            Err(error) => warn!(%error, "drains were not planned; retrying"),
        }
        self.plan_failures.with_label_values(&["planner"]).inc();
        None
    }

    pub(super) fn forbidden(&self, forbidden: &[Forbidden]) {
        if let Some(error) = forbidden.first() {
            warn!(%error, count = forbidden.len(), "refused a part of the plan; retrying");
            self.plan_failures.with_label_values(&["guard"]).inc();
        }
    }

    /// `None` says that the node has no drain any more.
    pub(super) fn drain(&self, name: &str, progress: Option<&v1::NodeProgress>) {
        let seen = &mut *self.seen();
        seen.board.drain(name, progress);
        self.changed.notify_one();
        let progress = progress.and_then(|progress| Some((progress.node.as_ref()?, progress)));
        seen.nodes.planned(name, progress.map(|(node, progress)| (node, progress.stage())));
        let blockers = progress.iter().flat_map(|(_, progress)| &progress.blockers);
        seen.blockers.set(Source::Node(name.into()), blockers.map(blockers::labels).collect());
        if let Some((node, progress)) = progress {
            self.events.publish_notes(node, &blockers::as_notes(&progress.blockers, &progress.notes));
        }
    }

    /// About Nodes that have no drain.
    pub(super) fn notes(&self, notes: &[v1::Note]) {
        for (note, object) in notes.iter().filter_map(|note| Some((note, note.object.as_ref()?))) {
            self.events.publish(object, note.severity(), &note.reason, &note.message);
        }
    }

    /// Lists about `most` pods in all.
    pub(super) fn status(&self, most: usize) -> (Vec<status::Drain>, Vec<v1::Departure>) {
        self.seen().board.show(most)
    }

    pub(super) fn locate<'a>(
        &self,
        index: &Index,
        asks: &[v1::Ask],
        departures: &'a [v1::Departure],
    ) -> Vec<Located<'a>> {
        let asked: BTreeSet<_> = asks.iter().filter_map(|ask| Some(&ask.pod.as_ref()?.uid)).collect();
        let node = |departure: &v1::Departure| {
            departure.pod.as_ref().filter(|pod| asked.contains(&pod.uid))?;
            let uid = index.nodes.get(&departure.node_name)?.lifecycle.as_ref()?.uid.clone();
            let name = departure.node_name.clone();
            Some(v1::ObjectRef {
                api_version: "v1".into(),
                kind: "Node".into(),
                name,
                uid,
                ..Default::default()
            })
        };
        departures.iter().map(|departure| Located { departure, node: node(departure) }).collect()
    }

    pub(super) fn departures(&self, namespace: &str, departures: &[Located]) {
        let seen = &mut *self.seen();
        seen.pods.planned(namespace, departures);
        seen.board.departures(namespace, departures.iter().map(|it| it.departure));
        self.changed.notify_one();
        let blockers = departures.iter().flat_map(|it| &it.departure.blockers);
        seen.blockers.set(Source::Namespace(namespace.into()), blockers.map(blockers::labels).collect());
        pods::publish(&self.events, departures);
    }

    pub(super) fn wrote(&self, checked: &Checked, reply: &Reply) {
        let Checked { target, write, .. } = checked;
        let v1::Answer { code, message: answer, dry_run, .. } = &reply.0;
        let result = match reply.kind() {
            Answer::Accepted => "ok",
            Answer::Conflict => "conflict",
            Answer::Refused(_) => "refused",
            Answer::NotSent | Answer::Throttled | Answer::Unknown => "unknown",
        };
        self.writes.with_label_values(&[&write.reason, result]).inc();
        let is_eviction = matches!(write.action, Some(Action::Evict(_)));
        if is_eviction {
            self.evictions.with_label_values(&[code.to_string(), dry_run.to_string()]).inc();
        }
        let (v1::ObjectRef { kind, namespace, name, .. }, node, reason) =
            (target, &write.node_name, &write.reason);
        if reply.kind() == Answer::Accepted {
            info!(node, kind, namespace, name, reason, "wrote");
            let seen = &mut *self.seen();
            seen.nodes.applied(checked, &self.events);
            if namespace.is_empty() {
                seen.board.node_write(node, None);
            }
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
            // The failure of a departure's write comes back as a blocker.
            if namespace.is_empty() {
                let message = format!("{reason} failed on {kind} {name}: {answer}");
                let seen = &mut *self.seen();
                let object = seen.nodes.reference(node).unwrap_or(target).clone();
                self.events.warn(&object, "WriteRefused", &message);
                let (reason, severity) = ("WriteRefused".into(), v1::Severity::Warning.into());
                seen.board
                    .node_write(node, Some(v1::Note { reason, severity, object: Some(object), message }));
            }
        }
    }

    pub(super) fn provider_answered(&self, provider_id: &str, answer: &Result<v1::InstanceState, String>) {
        if let Err(error) = answer {
            warn!(provider_id, error, "the instance provider failed; retrying");
            self.provider_errors.inc();
        }
    }

    fn seen(&self) -> MutexGuard<'_, Seen> {
        self.seen.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
