//! Where a drain stands.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use sluice_plan::shared::explain_waiver;
use sluice_proto::planner::v1;

use super::words;
use crate::{
    cluster::Standing,
    output::{Text, Tone, count},
    report::NodeReport,
};

/// How many of the actuator's warnings are shown.
const WARNINGS: usize = 10;

/// How much of a drain's usual short waits to show.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Detail {
    Everything,
    /// For a view that must fit a screen.
    Brief,
}

pub(crate) fn render(text: &mut Text, report: &NodeReport, now: Timestamp, detail: Detail) {
    let progress = report.progress.as_ref().filter(|_| !is_over(report));
    let mut heading = format!("node/{}: {}", report.name, state(report));
    if let Some(progress) = progress {
        if progress.pods.len() + report.unlisted_pods > 0 {
            heading += &format!(", {} left", count(progress.pods.len() + report.unlisted_pods, "pod"));
        }
        if let Some(start) = words::instant(progress.start_time.as_ref()) {
            heading += &format!(", for {}", words::span(start, now));
        }
        match words::instant(progress.deadline.as_ref()) {
            Some(deadline) if deadline > now => {
                heading += &format!(", deadline in {}", words::span(now, deadline))
            }
            Some(_) => heading += ", past its deadline",
            None => {}
        }
    }
    if report.standing == Standing::DrainingByOthers {
        let callers = Vec::from_iter(report.requesters()).join(", ");
        heading += &format!(" ({callers}), {} leaving", count(report.departures.len(), "pod"));
    }
    text.line(Tone::Heading, heading);
    report.departures.iter().for_each(|it| departure(text, it, now, detail));
    let warnings = report.further_warnings();
    if let Some(progress) = progress {
        pods(text, progress, now, detail);
    }
    let is_shown = |note: &&v1::Note| {
        (detail == Detail::Everything || note.severity() == v1::Severity::Warning)
            && warnings.iter().all(|event| event.message != note.message)
    };
    text.notes(report.progress.iter().flat_map(|progress| &progress.notes).filter(is_shown));
    for event in &warnings[warnings.len().saturating_sub(WARNINGS)..] {
        let age = words::span(event.last_timestamp.unwrap_or(now), now);
        text.line(Tone::Caution, format!("  warning, {age} ago: {}", event.message));
    }
}

/// A departure that no drain asks for.
pub(crate) fn departure(text: &mut Text, departure: &v1::Departure, now: Timestamp, detail: Detail) {
    let (tone, step) = words::step(departure.step());
    let askers = Some(departure.requesters.join(", "))
        .filter(|it| !it.is_empty())
        .map(|it| format!(", asked for by {it}"));
    let name = words::name(departure.pod.as_ref());
    text.line(tone, format!("  {step:<12}{name} on {}{}", departure.node_name, askers.unwrap_or_default()));
    departure
        .blockers
        .iter()
        .filter(|it| detail == Detail::Everything || is_notable(it))
        .for_each(|it| blocker(text, "      ", it, Some(now)));
    for waiver in departure.waivers() {
        text.line(Tone::Caution, format!("      warning: it may lose requests: {}", explain_waiver(waiver)));
    }
}

fn pods(text: &mut Text, progress: &v1::NodeProgress, now: Timestamp, detail: Detail) {
    let mut blockers = BTreeMap::<_, Vec<_>>::new();
    for blocker in progress.blockers.iter().filter(|it| detail == Detail::Everything || is_notable(it)) {
        blockers.entry(words::name(blocker.pod.as_ref())).or_default().push(blocker);
    }
    let mut pods: Vec<_> = progress.pods.iter().map(|pod| (words::name(pod.pod.as_ref()), pod)).collect();
    if detail == Detail::Brief {
        // The end of a long list is cut off, so what needs a person comes first.
        pods.sort_by_key(|(name, _)| {
            !blockers.get(name).is_some_and(|all| all.iter().any(|it| !it.waiting_helps))
        });
    }
    for (name, pod) in pods {
        let (tone, step) = words::step(pod.step());
        text.line(tone, format!("  {step:<12}{name}"));
        blockers.remove(&name).into_iter().flatten().for_each(|it| blocker(text, "      ", it, Some(now)));
    }
    blockers.into_values().flatten().for_each(|it| blocker(text, "  ", it, Some(now)));
}

/// Adds a blocker with its remedy. How long it has lasted is shown only if `now` is given.
pub(super) fn blocker(text: &mut Text, indent: &str, blocker: &v1::Blocker, now: Option<Timestamp>) {
    let (tone, outlook) = words::outlook(blocker);
    let mut facts = Vec::from_iter(
        blocker.cause.as_ref().filter(|&it| Some(it) != blocker.pod.as_ref()).map(words::title),
    );
    let since = words::instant(blocker.since.as_ref());
    facts.extend(since.zip(now).map(|(since, now)| format!("for {}", words::span(since, now))));
    facts.push(outlook.into());
    text.line(tone, format!("{indent}{} ({})", blocker.reason, facts.join("; ")));
    text.line(Tone::Plain, format!("{indent}  {}", blocker.message));
    if let Some((end, now)) = words::instant(blocker.end_time.as_ref()).zip(now) {
        text.line(
            Tone::Plain,
            format!(
                "{indent}  The wait ends in at most {}. Then {}",
                words::span(now, end),
                blocker.afterwards
            ),
        );
    } else if now.is_some() && !blocker.afterwards.is_empty() {
        text.line(Tone::Plain, format!("{indent}  The wait has no time limit: {}", blocker.afterwards));
    }
    if !blocker.remedy.is_empty() {
        text.line(Tone::Plain, format!("{indent}  Remedy: {}", blocker.remedy));
    }
}

/// The report as lines for a log, which prints those that change. They hold no time or age, which would
/// make every line change every second.
pub(crate) fn facts(report: &NodeReport) -> Vec<(Subject, String)> {
    let node = format!("node/{}", report.name);
    let mut facts = Vec::new();
    if let Some(progress) = report.progress.as_ref().filter(|_| !is_over(report)) {
        for pod in &progress.pods {
            let name = format!("{node}: pod {}", words::name(pod.pod.as_ref()));
            facts.push((Subject::Pod(name.clone()), format!("{name}: {}", words::step(pod.step()).1)));
        }
        for blocker in progress.blockers.iter().filter(|blocker| is_notable(blocker)) {
            let pod = blocker.pod.as_ref().map(|pod| format!("pod {}: ", words::name(Some(pod))));
            let mut line =
                format!("{node}: {}{}: {}", pod.unwrap_or_default(), blocker.reason, blocker.message);
            if !blocker.waiting_helps {
                line += &format!(". Waiting will not help. {}", blocker.remedy);
            }
            facts.push((Subject::Other, line));
        }
    }
    let notes =
        report.progress.iter().flat_map(|it| &it.notes).filter(|it| it.severity() == v1::Severity::Warning);
    let events = report.further_warnings().into_iter().map(|event| &event.message);
    let warnings: BTreeSet<_> = notes.map(|note| &note.message).chain(events).collect();
    facts.extend(warnings.into_iter().map(|message| (Subject::Other, format!("{node}: warning: {message}"))));
    let at = if is_over(report) { facts.len() } else { 0 };
    facts.insert(at, (Subject::Other, format!("{node}: {}", state(report))));
    facts
}

/// What a fact is about.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Subject {
    /// Holds how the pod's lines start.
    Pod(String),
    Other,
}

fn is_notable(blocker: &v1::Blocker) -> bool {
    blocker.severity() != v1::Severity::Detail
}

fn is_over(report: &NodeReport) -> bool {
    let terminating = report.progress.as_ref().is_some_and(|progress| progress.terminating);
    match report.standing {
        Standing::NotDraining | Standing::Gone => true,
        Standing::Drained => !terminating,
        _ => false,
    }
}

fn state(report: &NodeReport) -> &'static str {
    let stage = report.progress.as_ref().map(v1::NodeProgress::stage);
    match (report.standing, stage) {
        (Standing::NotDraining, _) if report.is_closed => "closed to new pods, and no pod waits for Sluice",
        (Standing::NotDraining, _) => "not draining",
        (Standing::DrainingByOthers, _) => "being drained by other software",
        (Standing::Gone, _) => "deleted",
        (Standing::Cancelling, _) => "being cancelled",
        (Standing::Queued, _) => words::stage(v1::Stage::Queued),
        (Standing::Requested, _) => "waiting for an actuator",
        (Standing::Drained, _) if is_over(report) => "drained",
        // The plan made here sees nothing left, but a node is drained only once the actuator says so.
        (_, Some(v1::Stage::Drained)) => "finishing",
        (_, stage) => words::stage(stage.unwrap_or_default()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_departure_says_who_has_asked_and_what_protection_it_goes_without() {
        let (requesters, waivers) = (vec!["kured".into()], vec![v1::Waiver::LastEndpoint.into()]);
        let mut text = Text::default();
        departure(
            &mut text,
            &v1::Departure { requesters, waivers, ..Default::default() },
            Timestamp::UNIX_EPOCH,
            Detail::Brief,
        );
        let text = text.styled();
        assert!(text.contains("asked for by kured") && text.contains("no other ready pod"), "{text}");
    }
}
