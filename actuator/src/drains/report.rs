//! Shows each node's drain, from stage to stage, in Events, metrics and log lines.

use std::{collections::BTreeMap, sync::Arc};

use prometheus::{HistogramVec, IntCounter};
use sluice_names as names;
use sluice_plan::shared::Answer;
use sluice_proto::planner::v1::{self, Severity, Stage, termination_write::Action};
use tokio::time::Instant;
use tracing::{info, warn};

use crate::{
    cluster::{Events, Reply},
    metrics::{LONG_SECONDS, counter, gauges, histograms},
    termination::{self, Guarded, Oldest, Stay, Tally, blockers},
};

pub(super) struct Report {
    events: Events,
    shared: Arc<termination::Reporter>,
    /// By the node's name.
    drains: BTreeMap<String, Drain>,
    stages: Tally<String>,
    oldest: Oldest,
    stage_duration: HistogramVec,
    drained: IntCounter,
    terminated: IntCounter,
    provider_errors: IntCounter,
}

struct Drain {
    node: v1::ObjectRef,
    stage: Stage,
    since: Instant,
    stay: Stay,
    /// A drained node that is then deleted becomes drained a second time.
    counted: bool,
}

impl Report {
    pub(super) fn new(events: Events, shared: Arc<termination::Reporter>) -> Self {
        Self {
            events,
            shared,
            drains: BTreeMap::new(),
            stages: Tally::new(gauges("sluice_draining_nodes", "Nodes in each stage of a drain", &["stage"])),
            oldest: Oldest::new(gauges(
                "sluice_drain_stage_oldest_timestamp_seconds",
                "When the node that has been longest in each stage entered it",
                &["stage"],
            )),
            stage_duration: histograms(
                "sluice_drain_stage_duration_seconds",
                "Time that nodes spent in each stage of a drain",
                &["stage"],
                LONG_SECONDS,
            ),
            drained: counter("sluice_nodes_drained_total", "Nodes whose Drained condition became True"),
            terminated: counter("sluice_nodes_terminated_total", "Deleted Nodes whose finalizer was removed"),
            provider_errors: counter("sluice_provider_errors_total", "Failed calls to the instance provider"),
        }
    }

    /// `None` says that the node has no drain any more.
    pub(super) fn planned(&mut self, name: &str, progress: Option<&v1::NodeProgress>) {
        self.shared.drain(name, progress);
        let progress = progress.and_then(|progress| Some((progress.node.as_ref()?, progress)));
        self.enter(name, progress.map(|(node, progress)| (node, progress.stage())));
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

    pub(super) fn wrote(&mut self, guarded: &Guarded, reply: &Reply) {
        let Guarded { target, write, .. } = guarded;
        let node = &write.node_name;
        match reply.kind() {
            Answer::Accepted => {
                self.applied(guarded);
                self.shared.node_write(node, None);
            }
            Answer::Conflict => {}
            _ => {
                let message = format!(
                    "{} failed on {} {}: {}",
                    write.reason, target.kind, target.name, reply.0.message
                );
                let object = self.drains.get(node).map_or(target, |drain| &drain.node).clone();
                self.events.warn(&object, "WriteRefused", &message);
                let (reason, severity) = ("WriteRefused".into(), Severity::Warning.into());
                self.shared
                    .node_write(node, Some(v1::Note { reason, severity, object: Some(object), message }));
            }
        }
    }

    pub(super) fn provider_responded(&self, provider_id: &str, response: &Result<v1::InstanceState, String>) {
        if let Err(error) = response {
            warn!(provider_id, error, "the instance provider failed; retrying");
            self.provider_errors.inc();
        }
    }

    fn enter(&mut self, name: &str, now_at: Option<(&v1::ObjectRef, Stage)>) {
        if self.drains.get(name).map(|drain| (&drain.node, drain.stage)) == now_at {
            return;
        }
        self.stages.set(name.into(), now_at.iter().map(|(_, stage)| vec![label(*stage)]).collect());
        let old = self.drains.remove(name);
        if let Some(old) = &old {
            self.oldest.leave(&old.stay);
            self.stage_duration
                .with_label_values(&[label(old.stage)])
                .observe(old.since.elapsed().as_secs_f64());
        }
        if let Some((node, stage)) = now_at {
            info!(node = name, stage = label(stage), "drain");
            // One that was found drained has been counted by an earlier leader.
            let old = old.filter(|old| old.node == *node);
            let counted =
                old.map_or(stage == Stage::Drained, |old| old.counted && stage != Stage::Cancelling);
            let stay = self.oldest.enter(label(stage));
            self.drains.insert(
                name.into(),
                Drain { node: node.clone(), stage, since: Instant::now(), stay, counted },
            );
        }
    }

    fn applied(&mut self, Guarded { target, write, .. }: &Guarded) {
        let tell = |reason, message| self.events.publish(target, Severity::Normal, reason, message);
        match (&write.action, write.reason.as_str()) {
            (Some(Action::NodeConditions(change)), _)
                if change.set.iter().any(|it| it.r#type == names::DRAINED && it.status == "True") =>
            {
                if self
                    .drains
                    .get_mut(&target.name)
                    .is_some_and(|it| !std::mem::replace(&mut it.counted, true))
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

/// Such as `draining_workloads`.
fn label(stage: Stage) -> String {
    stage.as_str_name().trim_start_matches("STAGE_").to_ascii_lowercase()
}
