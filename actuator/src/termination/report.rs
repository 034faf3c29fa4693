//! Shows drains to people: Events on the Node, metrics and log lines.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Mutex,
};

use prometheus::{HistogramVec, IntCounter, IntCounterVec, IntGaugeVec};
use sluice_names as names;
use sluice_proto::planner::v1::{self, Severity, Stage, termination_write::Action};
use tokio::time::Instant;
use tracing::{debug, info, warn};

use super::Reply;
use crate::{events::Events, metrics};

const STAGE_SECONDS: &[f64] =
    &[1.0, 5.0, 15.0, 30.0, 60.0, 120.0, 300.0, 600.0, 1800.0, 3600.0, 21600.0, 86400.0];

pub(crate) struct Reporter {
    events: Events,
    /// By the Node's UID.
    drains: Mutex<BTreeMap<String, Drain>>,
    blockers: IntGaugeVec,
    nodes: IntGaugeVec,
    stage_duration: HistogramVec,
    evictions: IntCounterVec,
    writes: IntCounterVec,
    drained: IntCounter,
    terminated: IntCounter,
    pub plan_failures: IntCounterVec,
    pub provider_errors: IntCounter,
}

struct Drain {
    node: v1::ObjectRef,
    stage: Stage,
    since: Instant,
    /// A drained node that is then deleted becomes drained a second time.
    counted: bool,
}

impl Reporter {
    pub(crate) fn new(events: Events) -> Self {
        use metrics::{counter, counters, gauges, histograms};
        let plan_failures =
            counters("sluice_drain_plan_failures_total", "Passes that got no usable plan", &["cause"]);
        // A series that starts at zero lets an alert see its first step.
        ["planner", "guard"].iter().for_each(|cause| plan_failures.with_label_values(&[cause]).reset());
        Self {
            events,
            drains: Mutex::default(),
            blockers: gauges(
                "sluice_drain_blockers",
                "Things that hold a drain",
                &["reason", "waiting_helps"],
            ),
            nodes: gauges("sluice_draining_nodes", "Nodes in each stage of a drain", &["stage"]),
            stage_duration: histograms(
                "sluice_drain_stage_duration_seconds",
                "Time that nodes spent in each stage of a drain",
                &["stage"],
                STAGE_SECONDS,
            ),
            evictions: counters(
                "sluice_evictions_total",
                "Answers of the Eviction API",
                &["code", "dry_run"],
            ),
            writes: counters("sluice_drain_writes_total", "Writes made for drains", &["reason", "result"]),
            drained: counter("sluice_nodes_drained_total", "Nodes whose Drained condition became True"),
            terminated: counter("sluice_nodes_terminated_total", "Deleted Nodes whose finalizer was removed"),
            plan_failures,
            provider_errors: counter("sluice_provider_errors_total", "Failed calls to the instance provider"),
        }
    }

    pub(crate) fn planned(&self, plan: &v1::TerminationPlan) {
        self.blockers.reset();
        self.nodes.reset();
        for progress in &plan.nodes {
            let Some(node) = &progress.node else { continue };
            self.nodes.with_label_values(&[label(progress.stage())]).inc();
            for blocker in &progress.blockers {
                self.blockers.with_label_values(&[&blocker.reason, &blocker.waiting_helps.to_string()]).inc();
            }
            let blockers = progress.blockers.iter().filter(|blocker| blocker.severity() > Severity::Detail);
            let notes: Vec<_> = blockers.map(as_note).chain(progress.notes.iter().cloned()).collect();
            self.events.publish_notes(node, &notes);
        }
        for note in &plan.notes {
            note.object
                .iter()
                .for_each(|object| self.events.publish(object, note.severity(), &note.reason, &note.message));
        }
        self.time_stages(plan);
    }

    fn time_stages(&self, plan: &v1::TerminationPlan) {
        let Ok(mut drains) = self.drains.lock() else { return };
        let end = |drain: &Drain| {
            self.stage_duration
                .with_label_values(&[label(drain.stage)])
                .observe(drain.since.elapsed().as_secs_f64());
        };
        let mut current = BTreeSet::new();
        for (node, stage) in
            plan.nodes.iter().filter_map(|progress| Some((progress.node.as_ref()?, progress.stage())))
        {
            current.insert(&node.uid);
            let old = drains.get(&node.uid);
            if old.is_none_or(|old| old.stage != stage) {
                info!(node = node.name, stage = label(stage), "drain");
                old.into_iter().for_each(end);
                // One that was found drained has been counted by an earlier leader.
                let counted =
                    old.map_or(stage == Stage::Drained, |old| old.counted && stage != Stage::Cancelling);
                drains.insert(
                    node.uid.clone(),
                    Drain { node: node.clone(), stage, since: Instant::now(), counted },
                );
            }
        }
        drains.extract_if(.., |uid, _| !current.contains(uid)).for_each(|(_, drain)| end(&drain));
    }

    pub(crate) fn wrote(&self, write: &v1::TerminationWrite, reply: &Reply) {
        let Some(target) = &write.target else { return };
        let result = match reply {
            _ if reply.succeeded() => "ok",
            _ if reply.is_conflict() => "conflict",
            _ if reply.code == 0 => "unknown",
            _ => "refused",
        };
        self.writes.with_label_values(&[&write.reason, result]).inc();
        let v1::ObjectRef { kind, namespace, name, .. } = target;
        let (node, reason) = (&write.node_name, &write.reason);
        if let Some(Action::Evict(eviction)) = &write.action {
            self.evictions.with_label_values(&[reply.code.to_string(), eviction.dry_run.to_string()]).inc();
        }
        if reply.succeeded() {
            info!(node, kind, namespace, name, reason, "wrote");
            self.applied(write, target);
        } else if reply.is_conflict() || matches!(write.action, Some(Action::Evict(_))) {
            debug!(
                node,
                kind, namespace, name, reason, reply.code, reply.message, "not applied; planning again"
            );
        } else {
            warn!(
                node,
                kind,
                namespace,
                name,
                reason,
                reply.code,
                reply.message,
                "the write failed; it will be retried"
            );
            // A pod's refusal comes back as a blocker.
            if kind != "Pod" {
                let drains = self.drains.lock().ok();
                let drain =
                    drains.as_ref().and_then(|drains| drains.values().find(|it| it.node.name == *node));
                let message = format!("{reason} failed on {kind} {name}: {}", reply.message);
                self.events.warn(drain.map_or(target, |drain| &drain.node), "WriteRefused", &message);
            }
        }
    }

    fn applied(&self, write: &v1::TerminationWrite, target: &v1::ObjectRef) {
        let tell = |reason, message| self.events.publish(target, Severity::Normal, reason, message);
        match (&write.action, write.reason.as_str()) {
            (Some(Action::NodeConditions(change)), _)
                if change.set.iter().any(|it| it.r#type == names::DRAINED && it.status == "True") =>
            {
                if let Some(drain) =
                    self.drains.lock().ok().as_mut().and_then(|drains| drains.get_mut(&target.uid))
                    && !std::mem::replace(&mut drain.counted, true)
                {
                    self.drained.inc();
                }
                tell("Drained", "No pod is left to wait for");
            }
            (_, "Cordon") => tell("DrainStarted", "The node is closed to new pods"),
            (_, "Cancel") => tell("DrainCancelled", "What the drain did to the node is undone"),
            (_, "RemoveFinalizer") => self.terminated.inc(),
            _ => {}
        }
    }
}

fn as_note(blocker: &v1::Blocker) -> v1::Note {
    let since = blocker.since.and_then(|time| jiff::Timestamp::from_second(time.seconds).ok());
    // A new message is a new Event, and the start of other blockers can move.
    let since =
        since.filter(|_| blocker.reason == "DoNotDisrupt").map(|time| format!(" (blocking since {time})"));
    v1::Note {
        reason: blocker.reason.clone(),
        severity: blocker.severity,
        object: blocker.pod.clone(),
        message: format!("{}{}. {}.", blocker.message, since.unwrap_or_default(), blocker.remedy),
    }
}

/// Such as `draining_workloads`.
fn label(stage: Stage) -> String {
    stage.as_str_name().trim_start_matches("STAGE_").to_ascii_lowercase()
}
