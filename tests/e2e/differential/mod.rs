//! Moves random workloads without Sluice, through admission and with Sluice's own drain, and compares the outcomes.

#![allow(clippy::unwrap_used, reason = "tests")]

mod case;
mod consent;
mod run;

use std::{cell::Cell, time::Duration};

use futures::{StreamExt, future::OptionFuture, stream};
use k8s_openapi::api::admissionregistration::v1::{
    ValidatingAdmissionPolicy, ValidatingAdmissionPolicyBinding,
};
use serde_json::json;
use sluice_tests::{Cluster, object, seeds};

use self::{
    case::{Caller, Case, Drainer, Moment, Owner, Webhook},
    run::{Outcome, run},
};

/// Each caller, in cases where the pod waits for something, so that a pod which leaves unasked is seen.
const USUAL_SEEDS: [u64; 6] = [6, 7, 9, 11, 14, 17];
const CASES_AT_ONCE: usize = 6;
/// Each cluster takes only so many, since the objects of finished cases stay.
const CASES_PER_CLUSTER: usize = 40;
/// How much longer a Service may be dark than without Sluice before that is put down to Sluice and not to timing.
const NOISE: Duration = Duration::from_secs(4);

#[tokio::test]
async fn every_caller_does_no_worse_with_sluice_than_without() {
    let mut faults = Vec::new();
    let asked_for = Vec::from_iter(seeds(0));
    let seeds = if asked_for.is_empty() { &USUAL_SEEDS[..] } else { &asked_for };
    for seeds in seeds.chunks(CASES_PER_CLUSTER) {
        let cluster = Cluster::start().await;
        let _controllers = cluster.workload_controllers();
        // The wait for a replacement ends a withdraw delay and 15 s before this.
        let _sluice = cluster.sluice_with_admission(&["--replacement-timeout=28s"]).await;
        deny_evictions_where_asked(&cluster).await;
        let cases = stream::iter(seeds).map(|&seed| compare(&cluster, seed));
        faults.extend(cases.buffer_unordered(CASES_AT_ONCE).concat().await);
    }
    assert!(faults.is_empty(), "{} fault(s):\n{}", faults.len(), faults.join("\n"));
}

async fn deny_evictions_where_asked(cluster: &Cluster) {
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods/eviction"]});
    let reach =
        json!({"resourceRules": [rule], "namespaceSelector": {"matchLabels": {"evictions": "denied"}}});
    let policy = json!({"matchConstraints": reach, "validations": [{"expression": "false", "message": "ask the owner"}]});
    cluster.create(object::<ValidatingAdmissionPolicy>("deny").spec(policy)).await;
    let binding = json!({"policyName": "deny", "validationActions": ["Deny"]});
    cluster.create(object::<ValidatingAdmissionPolicyBinding>("deny").spec(binding)).await;
}

async fn compare(cluster: &Cluster, seed: u64) -> Vec<String> {
    let (case, has_failed) = (Case::of(seed), Cell::new(false));
    println!("SLUICE_SEED={seed}: {case:?}");
    let baseline = async {
        let outcome = run(cluster, case, Drainer::CallerAlone, || false).await;
        has_failed.set(!outcome.finished);
        outcome
    };
    let with = async |drainer| (drainer, run(cluster, case, drainer, || has_failed.get()).await);
    let own_drain = OptionFuture::from((case.caller == Caller::Drains).then(|| with(Drainer::Sluice)));
    let (alone, through_admission, own_drain) =
        tokio::join!(baseline, with(Drainer::CallerThroughAdmission), own_drain);
    let report = |(drainer, outcome): (Drainer, Outcome)| {
        let fault = fault(case, drainer, &alone, &outcome)?;
        let report = format!(
            "SLUICE_SEED={seed}: {drainer:?} {fault}\n  {case:?}\n  {outcome:?}\n  without Sluice: {alone:?}"
        );
        eprintln!("{report}");
        Some(report)
    };
    [through_admission].into_iter().chain(own_drain).filter_map(report).collect()
}

fn fault(case: Case, drainer: Drainer, alone: &Outcome, ours: &Outcome) -> Option<&'static str> {
    // Other moments take pods away themselves, and find the two drains at different points.
    let is_comparable = alone.finished && matches!(case.moment, Moment::None | Moment::BudgetLifted);
    let is_stuck = drainer == Drainer::Sluice && !ours.finished && case.moment != Moment::Uncordon;
    let is_told_to_wait = case.webhook == Webhook::SaysLater;
    let has_error = |it: &Outcome| it.refusals.iter().any(|it| it.code >= 500);
    let skew = |it: &Outcome| it.zones.iter().max().copied().unwrap_or(0);
    // A rollout may replace each pod once more, and a release that is undone costs the replacement.
    let most_lost = (case.replicas as usize + 1) * if case.moment == Moment::Rollout { 3 } else { 2 };
    Some(match () {
        () if has_error(ours) && !has_error(alone) => "gives its caller a server error",
        () if ours.unasked.len() > case.pods_taken_by_owner() => "removes a pod that would have stayed",
        () if case.caller == Caller::AsksOnce && !ours.finished => "keeps a pod after saying yes",
        () if ours.accepted != alone.accepted => "says yes to another number of pods",
        () if alone.finished && !ours.finished => "does not finish",
        () if ours.pods_lost > most_lost => "evicts successors again and again",
        () if !ours.leftovers.is_empty() => "leaves something behind",
        () if is_stuck && !is_told_to_wait && ours.blockers.iter().all(|it| it["waitingHelps"] == true) => {
            "says that waiting will help"
        }
        () if !is_comparable => return None,
        () if ours.fewest_endpoints < alone.fewest_endpoints => "leaves the Service fewer endpoints",
        () if alone.dark.is_some_and(|theirs| ours.dark.is_none_or(|it| it > theirs + NOISE)) => {
            "leaves it dark for longer"
        }
        () if case.owner != Owner::StalledRollout && skew(ours) > skew(alone).max(1) => "breaks the spread",
        () => return None,
    })
}
