//! Keeps the latest word on each drain and departure, for the status that the plugin reads.

use std::collections::BTreeMap;

use sluice_objects::status;
use sluice_proto::planner::v1::{self, PodStep, Severity, Stage};

/// These keep the status well within what a ConfigMap holds.
const MOST_DRAINS: usize = 1000;
const MOST_WARNINGS: usize = 50;

#[derive(Default)]
pub(super) struct Board {
    /// By the node's name.
    drains: BTreeMap<String, Drain>,
    /// By namespace.
    departures: BTreeMap<String, Vec<v1::Departure>>,
}

#[derive(Default)]
struct Drain {
    progress: v1::NodeProgress,
    /// A plan warns of a pod only until that pod has gone, and a person may look later.
    warnings: Vec<v1::Note>,
    failed_write: Option<v1::Note>,
}

impl Board {
    /// `None` says that the node has no drain any more.
    pub(super) fn drain(&mut self, name: &str, progress: Option<&v1::NodeProgress>) {
        let Some(progress) = progress else { return drop(self.drains.remove(name)) };
        let drain = self.drains.entry(name.into()).or_default();
        if drain.progress.start_time.is_some() && drain.progress.start_time != progress.start_time {
            drain.warnings.clear();
        }
        drain.progress = progress.clone();
        drain.remember(&progress.notes);
    }

    pub(super) fn departures<'a>(&mut self, namespace: &str, all: impl Iterator<Item = &'a v1::Departure>) {
        let all: Vec<_> =
            all.filter(|it| it.step() != PodStep::Queued || !it.requesters.is_empty()).cloned().collect();
        for departure in &all {
            self.drains
                .get_mut(&departure.node_name)
                .into_iter()
                .for_each(|it| it.remember(&departure.notes));
        }
        match all.is_empty() {
            true => drop(self.departures.remove(namespace)),
            false => drop(self.departures.insert(namespace.into(), all)),
        }
    }

    /// `None` says that the last write to the Node was carried out.
    pub(super) fn node_write(&mut self, name: &str, failure: Option<v1::Note>) {
        if let Some(drain) = self.drains.get_mut(name) {
            drain.failed_write = failure;
        }
    }

    /// Lists about `most` pods and warnings in all.
    pub(super) fn show(&self, most: usize) -> (Vec<status::Drain>, Vec<v1::Departure>) {
        let mut departures: BTreeMap<_, _> =
            self.departures.values().flatten().filter_map(|it| Some((&it.pod.as_ref()?.uid, it))).collect();
        let mut drains: Vec<_> = self.drains.values().collect();
        drains.sort_by_key(|drain| drain.progress.stage() == Stage::Drained);
        let busy =
            drains.iter().filter(|drain| !drain.progress.pods.is_empty() || !drain.warnings.is_empty());
        let each = most / busy.count().max(1);
        let drains =
            drains.into_iter().take(MOST_DRAINS).map(|drain| drain.show(&mut departures, each)).collect();
        (drains, departures.into_values().take(most).cloned().collect())
    }
}

impl Drain {
    fn remember(&mut self, notes: &[v1::Note]) {
        for note in notes.iter().filter(|note| note.severity() == Severity::Warning) {
            if self.warnings.len() < MOST_WARNINGS && !self.warnings.contains(note) {
                self.warnings.push(note.clone());
            }
        }
    }

    /// Takes its own pods out of `departures`.
    fn show(&self, departures: &mut BTreeMap<&String, &v1::Departure>, most: usize) -> status::Drain {
        let mut pods: Vec<_> = (self.progress.pods.iter())
            .map(|pod| (pod, pod.pod.as_ref().and_then(|it| departures.remove(&it.uid))))
            .collect();
        let unlisted_pods = pods.len().saturating_sub(most);
        if unlisted_pods > 0 {
            // What needs a person must not be what is cut.
            pods.sort_by_key(|(_, it)| !it.is_some_and(|it| it.blockers.iter().any(|it| !it.waiting_helps)));
            pods.truncate(most);
        }
        let of_pods = pods.iter().filter_map(|(_, departure)| *departure).flat_map(|it| &it.blockers);
        let with_step = |(pod, departure): &(&v1::PodProgress, Option<&v1::Departure>)| v1::PodProgress {
            step: departure.map_or(pod.step, |it| it.step),
            ..(*pod).clone()
        };
        let progress = v1::NodeProgress {
            pods: pods.iter().map(with_step).collect(),
            blockers: of_pods.chain(self.progress.blockers.iter().take(most + 1)).cloned().collect(),
            notes: self.failed_write.iter().chain(self.warnings.iter().take(most)).cloned().collect(),
            node: self.progress.node.clone(),
            ..self.progress
        };
        status::Drain { progress, unlisted_pods }
    }
}
