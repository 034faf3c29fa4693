//! What a drain would do.

use sluice_proto::planner::v1::{self, PodStep};

use super::{progress, words};
use crate::output::{Text, Tone, count};

const LEFT_OUT: &str = "The check for room leaves out pod affinity, other pods' anti-affinity, topology spread, \
                        volumes, host ports, preemption and autoscalers.";

pub(crate) fn render(text: &mut Text, forecast: &v1::Forecast) {
    let mut stage = None;
    for (number, pod) in (1..).zip(&forecast.steps) {
        if stage.replace(pod.stage()) != Some(pod.stage()) {
            text.gap();
            text.line(Tone::Heading, format!("While {}:", words::stage(pod.stage())));
        }
        let (tone, action) = action(pod);
        let name = words::name(pod.pod.as_ref());
        text.line(tone, format!("{number:>4}. {action:<16}{name} on {}", pod.node_name));
        // The usual short waits are left out, since the action on the line above implies them.
        let notable = |it: &&v1::Blocker| pod.step() == PodStep::Blocked || !it.waiting_helps;
        pod.blockers.iter().filter(notable).for_each(|it| progress::blocker(text, "        ", it, None));
        for note in pod.notes.iter().filter(|note| note.severity() == v1::Severity::Warning) {
            text.line(Tone::Caution, format!("        warning: {}", note.message));
        }
    }

    let risks = [
        ("Services that would lose all endpoints:", &forecast.services_losing_all_endpoints),
        ("Pods with no controller, which nothing would recreate:", &forecast.pods_without_controller),
        ("Pods that would lose emptyDir data:", &forecast.pods_with_empty_dir),
    ];
    for (heading, objects) in risks.into_iter().filter(|(_, objects)| !objects.is_empty()) {
        text.gap();
        text.line(Tone::Heading, heading);
        objects
            .iter()
            .for_each(|object| text.line(Tone::Caution, format!("  {}", words::name(Some(object)))));
    }
    text.gap();
    if !forecast.steps.is_empty() {
        text.line(Tone::Quiet, LEFT_OUT);
    }
    text.line(Tone::Plain, summary(&forecast.steps));
}

fn is_stuck(pod: &v1::ForecastStep) -> bool {
    pod.blockers.iter().any(|blocker| !blocker.waiting_helps)
}

fn action(pod: &v1::ForecastStep) -> (Tone, &'static str) {
    match pod.step() {
        _ if is_stuck(pod) => (Tone::Bad, "blocked"),
        PodStep::Unspecified | PodStep::Queued | PodStep::Blocked => (Tone::Caution, "wait"),
        PodStep::Replacing => (Tone::Plain, "replace first"),
        PodStep::Withdrawing => (Tone::Plain, "withdraw, evict"),
        PodStep::Evicting => (Tone::Plain, "evict"),
        PodStep::Deleting => (Tone::Caution, "delete"),
        PodStep::Terminating => (Tone::Quiet, "terminating"),
    }
}

fn summary(pods: &[v1::ForecastStep]) -> String {
    if pods.is_empty() {
        return "No pod would have to leave.".into();
    }
    let stuck = pods.iter().filter(|pod| is_stuck(pod)).count();
    let waits =
        |pod: &&v1::ForecastStep| !is_stuck(pod) && matches!(pod.step(), PodStep::Queued | PodStep::Blocked);
    let waiting = pods.iter().filter(waits).count();
    let going = pods.len() - stuck - waiting;
    format!(
        "{} must leave: {going} can go, {waiting} would wait, {stuck} would block.",
        count(pods.len(), "pod")
    )
}
