//! A check as text for people: a table, and then each finding with its remedy.

use std::collections::BTreeMap;

use super::finding::{Cause, Finding, Outcome, Report, Verdict};
use crate::output::{Text, Tone, count};

const LIMITS: &str = "Safe means that new requests reach a pod that serves. No manifest shows whether a server finishes \
                      the open ones when it is told to stop.";

pub(super) fn render(report: &Report) -> Text {
    let (mut text, workloads) = (Text::default(), &report.workloads);
    table(&mut text, workloads);
    findings(&mut text, workloads);
    for budget in &report.budgets {
        text.gap();
        text.line(Tone::Heading, format!("poddisruptionbudget/{} in {}", budget.name, budget.namespace));
        text.line(Tone::Caution, format!("  {}", budget.message));
        remedy(&mut text, &budget.remedy);
    }
    skipped(&mut text, report);
    text.gap();
    if workloads.iter().any(|it| [it.drain, it.rollout, it.scale_down].contains(&Outcome::Safe)) {
        text.line(Tone::Quiet, LIMITS);
    }
    if let Some(fault) = &report.fault {
        text.line(Tone::Bad, format!("No pod is protected: {fault}."));
    }
    text.line(Tone::Plain, summary(report));
    text
}

fn summary(report: &Report) -> String {
    let safe = report.workloads.iter().filter(|it| it.findings.is_empty()).count();
    let at_risk = report.workloads.iter().filter(|it| it.worst_unaccepted() > Outcome::Safe).count();
    let counts = match report.workloads.len() {
        0 if report.skipped.is_empty() => "No workload is behind a Service".into(),
        0 => "No workload was judged".into(),
        all => {
            let accepted =
                Some(all - safe - at_risk).filter(|it| *it > 0).map(|it| format!(", {it} accepted"));
            format!(
                "{} behind a Service: {safe} safe, {at_risk} at risk{}",
                count(all, "workload"),
                accepted.unwrap_or_default()
            )
        }
    };
    let admission = match () {
        () if report.admission => "Sluice's admission is on.",
        () if report.observing => "Sluice only observes; --admission judges as if it protected.",
        () => "Sluice's admission is off; --admission judges as if it were on.",
    };
    format!("{counts}. {admission}")
}

fn table(text: &mut Text, workloads: &[Verdict]) {
    let row = |it: &Verdict| {
        let [drain, rollout, scale_down] =
            [it.drain, it.rollout, it.scale_down].map(|it| outcome(it).1.to_owned());
        (outcome(it.worst_unaccepted()).0, [it.namespace.clone(), title(it), drain, rollout, scale_down])
    };
    if !workloads.is_empty() {
        let heading = ["NAMESPACE", "WORKLOAD", "DRAIN", "ROLLOUT", "SCALE-DOWN"].map(String::from);
        text.table(heading, workloads.iter().map(row).collect());
    }
}

/// A finding that several workloads share is said once.
fn findings(text: &mut Text, workloads: &[Verdict]) {
    let mut owners = BTreeMap::<&Finding, Vec<usize>>::new();
    let all = || workloads.iter().enumerate().flat_map(|(at, it)| it.findings.iter().map(move |it| (at, it)));
    all()
        .filter(|(_, it)| !it.accepted)
        .for_each(|(at, finding)| owners.entry(finding).or_default().push(at));
    let mut sections = BTreeMap::<_, Vec<_>>::new();
    for (_, finding) in all() {
        owners
            .remove(finding)
            .into_iter()
            .for_each(|owners| sections.entry(owners).or_default().push(finding));
    }
    for (owners, findings) in sections {
        text.gap();
        for namespace in owners.chunk_by(|&a, &b| workloads[a].namespace == workloads[b].namespace) {
            let titles = Vec::from_iter(namespace.iter().map(|&at| title(&workloads[at]))).join(", ");
            text.line(Tone::Heading, format!("{titles} in {}", workloads[namespace[0]].namespace));
        }
        for finding in findings {
            let causes = Vec::from_iter(finding.affects.iter().map(|&it| cause(it))).join(", ");
            text.line(
                outcome(finding.outcome).0,
                format!("  {} ({causes}): {}", finding.reason, finding.message),
            );
            remedy(text, &finding.remedy);
        }
    }
}

fn skipped(text: &mut Text, report: &Report) {
    let mut by_reason = BTreeMap::<_, Vec<_>>::new();
    report.skipped.iter().for_each(|it| by_reason.entry(it.why).or_default().push(it.name.as_str()));
    if !by_reason.is_empty() {
        text.gap();
        text.line(Tone::Heading, "Not judged:");
    }
    by_reason
        .into_iter()
        .for_each(|(why, names)| text.line(Tone::Plain, format!("  {}: {why}", names.join(", "))));
}

fn remedy(text: &mut Text, remedy: &str) {
    for line in remedy.lines() {
        text.line(if line.starts_with('#') { Tone::Quiet } else { Tone::Plain }, format!("      {line}"));
    }
}

fn title(workload: &Verdict) -> String {
    format!("{}/{}", workload.kind.to_lowercase(), workload.name)
}

fn cause(cause: Cause) -> &'static str {
    match cause {
        Cause::Drain => "drain",
        Cause::Rollout => "rollout",
        Cause::ScaleDown => "scale-down",
    }
}

fn outcome(outcome: Outcome) -> (Tone, &'static str) {
    match outcome {
        Outcome::NotApplicable => (Tone::Quiet, "-"),
        Outcome::Safe => (Tone::Good, "safe"),
        Outcome::MayLose => (Tone::Caution, "may lose"),
        Outcome::Loses => (Tone::Bad, "loses"),
        Outcome::Blocked => (Tone::Bad, "blocked"),
    }
}
