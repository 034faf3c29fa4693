//! Shows each pod's departure, from phase to phase, in Events and metrics.

use std::collections::{BTreeMap, BTreeSet};

use prometheus::{HistogramVec, IntCounterVec};
use sluice_proto::planner::v1::{self, DeparturePhase, PodStep, Severity};
use tokio::time::Instant;

use crate::{
    cluster::{Events, Reply},
    index::Index,
    metrics::{LONG_SECONDS, counters, gauges, histograms},
    termination::{Oldest, Stay, Tally, blockers},
};

/// A departure, with the Node whose drain asks for it.
pub(super) struct Located<'a> {
    pub departure: &'a v1::Departure,
    pub node: Option<v1::ObjectRef>,
}

pub(super) fn locate<'a>(
    index: &Index,
    asks: &[v1::Ask],
    departures: &'a [v1::Departure],
) -> Vec<Located<'a>> {
    let asked: BTreeSet<_> = asks.iter().filter_map(|ask| Some(&ask.pod.as_ref()?.uid)).collect();
    let node = |departure: &v1::Departure| {
        departure.pod.as_ref().filter(|pod| asked.contains(&pod.uid))?;
        let uid = index.nodes.get(&departure.node_name)?.lifecycle.as_ref()?.uid.clone();
        let name = departure.node_name.clone();
        Some(v1::ObjectRef { api_version: "v1".into(), kind: "Node".into(), name, uid, ..Default::default() })
    };
    departures.iter().map(|departure| Located { departure, node: node(departure) }).collect()
}

pub(super) struct Report {
    events: Events,
    /// By namespace, and then by the pod's UID.
    departures: BTreeMap<String, BTreeMap<String, (DeparturePhase, Instant, Stay)>>,
    oldest: Oldest,
    phases: Tally<String>,
    phase_duration: HistogramVec,
    evictions: IntCounterVec,
}

impl Report {
    pub(super) fn new(events: Events) -> Self {
        Self {
            events,
            evictions: counters(
                "sluice_evictions_total",
                "Answers of the Eviction API",
                &["code", "dry_run"],
            ),
            departures: BTreeMap::new(),
            phases: Tally::new(gauges("sluice_departures", "Pods in each phase of a departure", &["phase"])),
            oldest: Oldest::new(gauges(
                "sluice_departure_phase_oldest_timestamp_seconds",
                "When the pod that has been longest in each phase entered it",
                &["phase"],
            )),
            phase_duration: histograms(
                "sluice_departure_phase_duration_seconds",
                "Time that pods spent in each phase of a departure",
                &["phase"],
                LONG_SECONDS,
            ),
        }
    }

    pub(super) fn planned(&mut self, namespace: &str, departures: &[Located]) {
        let mut old = self.departures.remove(namespace).unwrap_or_default();
        let mut new = BTreeMap::new();
        for departure in departures.iter().map(|it| it.departure).filter(|it| it.step() != PodStep::Queued) {
            let Some(pod) = &departure.pod else { continue };
            let unchanged = old.get(&pod.uid).is_some_and(|(phase, ..)| *phase == departure.phase());
            let entry = unchanged.then(|| old.remove(&pod.uid)).flatten();
            let enter = || (departure.phase(), Instant::now(), self.oldest.enter(label(departure.phase())));
            new.insert(pod.uid.clone(), entry.unwrap_or_else(enter));
        }
        for (phase, since, stay) in old.into_values() {
            self.oldest.leave(&stay);
            self.phase_duration.with_label_values(&[label(phase)]).observe(since.elapsed().as_secs_f64());
        }
        self.phases.set(namespace.into(), new.values().map(|(phase, ..)| vec![label(*phase)]).collect());
        if !new.is_empty() {
            self.departures.insert(namespace.into(), new);
        }
        publish(&self.events, departures);
    }

    pub(super) fn eviction_answered(&self, Reply(answer): &Reply) {
        self.evictions.with_label_values(&[answer.code.to_string(), answer.dry_run.to_string()]).inc();
    }
}

/// What concerns a drain is told on its Node, where the plugin looks. The rest is told on the object itself.
fn publish(events: &Events, departures: &[Located]) {
    let mut by_node = BTreeMap::<_, (_, Vec<_>)>::new();
    for Located { departure, node } in departures {
        let notes = blockers::as_notes(&departure.blockers, &departure.notes);
        for user in &departure.requesters {
            let message = format!("{user} asked to evict the pod");
            departure
                .pod
                .iter()
                .for_each(|pod| events.publish(pod, Severity::Normal, "EvictionRequested", &message));
        }
        match node {
            Some(node) => by_node.entry(&node.name).or_insert((node, Vec::new())).1.extend(notes),
            None => notes.iter().for_each(|note| {
                note.object
                    .iter()
                    .for_each(|object| events.publish(object, note.severity(), &note.reason, &note.message))
            }),
        }
    }
    by_node.into_values().for_each(|(node, notes)| events.publish_notes(node, &notes));
}

/// Such as `withdrawn`.
fn label(phase: DeparturePhase) -> String {
    phase.as_str_name().trim_start_matches("DEPARTURE_PHASE_").to_ascii_lowercase()
}
