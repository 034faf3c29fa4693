//! Drains random workloads under `kubectl drain`, through admission and with Sluice, and compares the outcomes.

#![allow(clippy::unwrap_used, reason = "tests")]

mod case;
mod run;

use std::{cell::Cell, time::Duration};

use futures::{StreamExt, future::OptionFuture, stream};
use k8s_openapi::api::admissionregistration::v1::{
    ValidatingAdmissionPolicy, ValidatingAdmissionPolicyBinding,
};
use serde_json::json;
use sluice_tests::{Cluster, Launch, binary, object, seeds};

use self::{
    case::{Case, Moment, Owner},
    run::{Drainer, Outcome, run},
};

const CASES_AT_ONCE: usize = 4;
/// Each cluster takes only so many, since the objects of finished cases stay.
const CASES_PER_CLUSTER: usize = 40;
/// How much longer a Service may be dark than under kubectl before that is put down to Sluice and not to timing.
const NOISE: Duration = Duration::from_secs(4);

#[tokio::test]
async fn sluice_does_no_worse_than_kubectl_drain() {
    // `SLUICE_BIN_DIR` may name a release that has no admission.
    let has_admission =
        Launch::new(binary("sluice-actuator")).arg("--help").stdout().await.contains("--webhook-listen");
    let mut faults = Vec::new();
    for seeds in Vec::from_iter(seeds(4)).chunks(CASES_PER_CLUSTER) {
        let cluster = Cluster::start().await;
        let (_controllers, flags) = (cluster.workload_controllers(), ["--replacement-timeout=12s"]);
        let _sluice = if has_admission {
            cluster.sluice_with_admission(&flags).await
        } else {
            cluster.sluice(&flags).await
        };
        deny_evictions_where_asked(&cluster).await;
        let cases = stream::iter(seeds).map(|&seed| compare(&cluster, seed, has_admission));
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

async fn compare(cluster: &Cluster, seed: u64, has_admission: bool) -> Vec<String> {
    let (case, has_failed) = (Case::of(seed), Cell::new(false));
    let baseline = async {
        let outcome = run(cluster, case, Drainer::Kubectl, || false).await;
        has_failed.set(!outcome.finished);
        outcome
    };
    let with = async |drainer| (drainer, run(cluster, case, drainer, || has_failed.get()).await);
    let through_admission = OptionFuture::from(has_admission.then(|| with(Drainer::KubectlThroughAdmission)));
    let (kubectl, sluice, through_admission) =
        tokio::join!(baseline, with(Drainer::Sluice), through_admission);
    let report = |(drainer, outcome): (Drainer, Outcome)| {
        let fault = fault(case, drainer, &kubectl, &outcome)?;
        let report = format!(
            "SLUICE_SEED={seed}: {drainer:?} {fault}\n  {case:?}\n  {outcome:?}\n  kubectl: {kubectl:?}"
        );
        eprintln!("{report}");
        Some(report)
    };
    [sluice].into_iter().chain(through_admission).filter_map(report).collect()
}

fn fault(case: Case, drainer: Drainer, kubectl: &Outcome, ours: &Outcome) -> Option<&'static str> {
    // Other moments take pods away themselves, and find the two drains at different points.
    let is_comparable = kubectl.finished && matches!(case.moment, Moment::None | Moment::BudgetLifted);
    let is_stuck = drainer == Drainer::Sluice && !ours.finished && case.moment != Moment::Uncordon;
    let skew = |it: &Outcome| it.zones.iter().max().copied().unwrap_or(0);
    // A rollout may replace each pod once more, and a release that is undone costs the replacement.
    let most_lost = (case.replicas as usize + 1) * if case.moment == Moment::Rollout { 3 } else { 2 };
    Some(match () {
        () if kubectl.finished && !ours.finished => "does not finish",
        () if ours.pods_lost > most_lost => "evicts successors again and again",
        () if !ours.leftovers.is_empty() => "leaves something behind",
        () if is_stuck && ours.blockers.iter().all(|it| it["waitingHelps"] == true) => {
            "says that waiting will help"
        }
        () if !is_comparable => return None,
        () if ours.fewest_endpoints < kubectl.fewest_endpoints => "leaves the Service fewer endpoints",
        () if kubectl.dark.is_some_and(|theirs| ours.dark.is_none_or(|it| it > theirs + NOISE)) => {
            "leaves it dark for longer"
        }
        () if case.owner != Owner::StalledRollout && skew(ours) > skew(kubectl).max(1) => "breaks the spread",
        () => return None,
    })
}
