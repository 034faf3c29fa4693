//! Follows each pod's departure from phase to phase.

use std::collections::BTreeMap;

use prometheus::HistogramVec;
use sluice_proto::planner::v1::{self, DeparturePhase, PodStep, Severity};
use tokio::time::Instant;

use super::{
    blockers,
    oldest::{Oldest, Stay},
    tally::Tally,
};
use crate::{
    events::Events,
    metrics::{LONG_SECONDS, gauges, histograms},
};

/// A departure, with the Node whose drain asks for it.
pub(crate) struct Located<'a> {
    pub departure: &'a v1::Departure,
    pub node: Option<v1::ObjectRef>,
}

pub(super) struct Pods {
    /// By namespace, and then by the pod's UID.
    departures: BTreeMap<String, BTreeMap<String, (DeparturePhase, Instant, Stay)>>,
    oldest: Oldest,
    phases: Tally<String>,
    phase_duration: HistogramVec,
}

impl Pods {
    pub(super) fn new() -> Self {
        Self {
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
    }
}

/// What concerns a drain is told on its Node, where the plugin looks. The rest is told on the object itself.
pub(super) fn publish(events: &Events, departures: &[Located]) {
    let mut by_node = BTreeMap::<_, (_, Vec<_>)>::new();
    for Located { departure, node } in departures {
        let notes = blockers::as_notes(&departure.blockers, &departure.notes);
        for user in &departure.requesters {
            let message = format!("{user} asked to evict the pod. Sluice first takes it out of service");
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
