//! A check as text for people: a table, and then each finding with its remedy.

use super::finding::{Cause, Outcome, TightBudget, Verdict};
use crate::output::{Text, Tone, count};

pub(super) fn render(admission: bool, workloads: &[Verdict], budgets: &[TightBudget]) -> Text {
    let mut text = Text::default();
    table(&mut text, workloads);
    for workload in workloads.iter().filter(|it| !it.findings.is_empty()) {
        text.gap();
        text.line(Tone::Heading, format!("{} in {}", title(workload), workload.namespace));
        for finding in &workload.findings {
            let causes: Vec<_> = finding.affects.iter().map(|&it| cause(it)).collect();
            text.line(outcome(finding.outcome).0, format!("  {}: {}", causes.join(", "), finding.message));
            remedy(&mut text, &finding.remedy);
        }
    }
    for budget in budgets {
        text.gap();
        text.line(Tone::Heading, format!("poddisruptionbudget/{} in {}", budget.name, budget.namespace));
        text.line(Tone::Caution, format!("  {}", budget.message));
        remedy(&mut text, &budget.remedy);
    }
    text.gap();
    let safe = workloads.iter().filter(|it| it.findings.is_empty()).count();
    let summary = match workloads.len() {
        0 => "No workload is behind a Service".into(),
        all => format!("{} behind a Service: {safe} safe, {} at risk", count(all, "workload"), all - safe),
    };
    text.line(
        Tone::Plain,
        format!("{summary}. Sluice's admission is {}.", if admission { "on" } else { "off" }),
    );
    text
}

fn table(text: &mut Text, workloads: &[Verdict]) {
    let width = |heading: &str, cell: fn(&Verdict) -> String| {
        workloads.iter().map(|it| cell(it).len()).fold(heading.len(), usize::max)
    };
    let (first, second) = (width("NAMESPACE", |it| it.namespace.clone()), width("WORKLOAD", title));
    let row = |namespace: &str, name: &str, [drain, rollout, scale_down]: [&str; 3]| {
        format!("{namespace:<first$}   {name:<second$}   {drain:<8}   {rollout:<8}   {scale_down}")
    };
    if !workloads.is_empty() {
        text.line(Tone::Heading, row("NAMESPACE", "WORKLOAD", ["DRAIN", "ROLLOUT", "SCALE-DOWN"]));
    }
    for workload in workloads {
        let outcomes = [workload.drain, workload.rollout, workload.scale_down];
        let worst = outcomes.into_iter().fold(Outcome::Safe, Outcome::max);
        text.line(
            outcome(worst).0,
            row(&workload.namespace, &title(workload), outcomes.map(|it| outcome(it).1)),
        );
    }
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
