//! A workload's verdict. Each rule gives at most one finding.

use sluice_plan::shared;

use super::{
    budgets,
    census::Census,
    endpoints::Case,
    finding::{Cause, Finding, Outcome, Verdict},
    probe, rehearsal,
    space::{Service, Space},
    stop,
    workload::{Kind, Workload},
};

pub(super) fn judge(space: &Space, census: &Census, workload: &Workload) -> Verdict {
    let is_drained = !matches!(workload.kind, Kind::DaemonSet);
    let drains = if is_drained { rehearsal::drains(space, census, workload) } else { Vec::new() };
    let case = Case { space, census, workload, drains: &drains };
    let rules = [
        budgets::refusal(space, &drains),
        case.one_too_few(),
        case.all_at_once(),
        case.pinned(),
        case.strategy(),
        case.quota(),
    ];
    let mut findings: Vec<_> = rules.into_iter().flatten().collect();
    let mut stop = stop::judge(space, workload, &drains);
    // Where the Service is empty until the pod has gone, a stop delay would only make that last longer.
    let is_lone = workload.replicas == 1 && workload.may_hold_data(space) && stop.is_some();
    if let Some(stop) = stop.as_mut().filter(|_| is_lone) {
        let empties = |cause: &Cause| {
            findings.iter().any(|it| it.outcome == Outcome::Loses && it.affects.contains(cause))
        };
        stop.affects.retain(|cause| *cause != Cause::ScaleDown && !empties(cause));
    }
    findings.extend(
        [
            stop::unready_published(workload),
            stop,
            stop::cuts(space, workload),
            probe::judge(workload),
            annotations(space, workload),
        ]
        .into_iter()
        .flatten(),
    );
    for finding in &mut findings {
        finding.affects.retain(|&cause| cause != Cause::Drain || is_drained);
        finding.accepted = workload.accepted.iter().any(|it| it == finding.reason);
    }
    findings.retain(|it| !it.affects.is_empty());
    let worst = |cause| {
        let outcomes = findings.iter().filter(|it| it.affects.contains(&cause)).map(|it| it.outcome);
        outcomes.max().unwrap_or(Outcome::Safe)
    };
    Verdict {
        namespace: space.name.into(),
        kind: workload.kind.name().into(),
        name: workload.name.clone(),
        services: workload.services.iter().map(|service| service.message.name.clone()).collect(),
        drain: if is_drained { worst(Cause::Drain) } else { Outcome::NotApplicable },
        rollout: worst(Cause::Rollout),
        scale_down: if is_lone { Outcome::NotApplicable } else { worst(Cause::ScaleDown) },
        findings,
    }
}

fn annotations(space: &Space, workload: &Workload) -> Option<Finding> {
    let ignored = |it: &&Service| shared::ignored_annotations(&it.message);
    let notes: Vec<_> = workload.services.iter().flat_map(ignored).collect();
    Some(Finding::new(
        "InvalidAnnotation",
        &[Cause::Drain, Cause::Rollout, Cause::ScaleDown],
        Outcome::MayLose,
        Vec::from_iter(notes.iter().map(|note| format!("{}.", note.message))).join(" "),
        format!("kubectl -n {} edit service {}", space.name, notes.first()?.object.as_ref()?.name),
    ))
}
