//! Drains one case with one drainer, and records what its Service and its pods went through.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::{Duration, Instant},
};

use k8s_openapi::api::core::v1::{Namespace, Pod};
use kube::ResourceExt;
use serde_json::{Value, json};
use sluice_tests::{
    Cluster,
    field::{Field, condition, is_untouched},
};
use tokio::time::sleep;

use super::case::{Case, Moment, Placement};

/// A new pod takes this long to start, so that a gap in a Service is long enough to be seen.
const START_SECONDS: i64 = 3;
const LOOK: Duration = Duration::from_millis(400);
/// Time for three pods in turn to wait out the replacement timeout, with room for a busy machine.
const PATIENCE: Duration = Duration::from_secs(100);
/// kubectl moves three pods under a budget in half of this.
const PATIENCE_WITH_KUBECTL: Duration = Duration::from_secs(40);

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Drainer {
    /// With admission off.
    Kubectl,
    KubectlThroughAdmission,
    Sluice,
}

#[derive(Debug, Default)]
pub(super) struct Outcome {
    pub finished: bool,
    pub fewest_endpoints: usize,
    /// How long the Service had no endpoint. `None` if it never got one back.
    pub dark: Option<Duration>,
    /// How many pods were on the node at some time, and have gone.
    pub pods_lost: usize,
    /// What `explain` said of a drain of Sluice's that did not finish.
    pub blockers: Vec<Value>,
    /// The pods in each zone at the end.
    pub zones: Vec<usize>,
    pub leftovers: Vec<String>,
}

/// `is_hopeless` says that kubectl has failed, after which there is no point in waiting for a blocked drain.
pub(super) async fn run(
    cluster: &Cluster,
    case: Case,
    drainer: Drainer,
    is_hopeless: impl Fn() -> bool,
) -> Outcome {
    let field = Field::on(cluster, "case").await;
    if drainer == Drainer::Kubectl {
        cluster.label::<Namespace>(field.name(), "sluice.dev/admission", "disabled").await;
    }
    case.set_up(&field).await;
    field.kubelet.start_pods_after(START_SECONDS);

    let mut watch = Watch {
        field: &field,
        fewest: usize::MAX,
        dark: Duration::ZERO,
        last: Instant::now(),
        seen: BTreeSet::new(),
    };
    watch.look().await;
    let flags = ["drain", &field.old, "--ignore-daemonsets", "--force"];
    let kubectl = (drainer != Drainer::Sluice).then(|| cluster.kubectl(&flags).spawn());
    if kubectl.is_none() {
        field.drain().await;
    }
    let (start, mut outcome, mut is_disturbed) = (Instant::now(), Outcome::default(), false);
    let patience = if drainer == Drainer::Kubectl { PATIENCE_WITH_KUBECTL } else { PATIENCE };
    while start.elapsed() < patience {
        watch.look().await;
        let node = field.old_node().await;
        if !is_disturbed
            && start.elapsed().as_millis() >= case.delay_ms.into()
            && node["spec"]["unschedulable"] == true
        {
            is_disturbed = true;
            case.disturb(&field).await;
            if case.moment == Moment::Uncordon {
                break;
            }
        }
        let has_ended =
            kubectl.as_ref().map_or(condition(&node, "Drained")["status"] == "True", |it| !it.is_running());
        if has_ended && is_disturbed {
            outcome.finished = kubectl.is_none() || kubectl.as_ref().unwrap().exit().await.success();
            break;
        }
        if is_hopeless() && start.elapsed() > PATIENCE_WITH_KUBECTL {
            if kubectl.is_some() {
                break;
            }
            outcome.blockers = field.blockers().await;
            if outcome.blockers.iter().any(|it| it["waitingHelps"].is_null()) {
                break;
            }
        }
    }
    drop(kubectl);
    if case.moment != Moment::Uncordon {
        watch.until_pods_have_started().await;
    }
    (outcome.fewest_endpoints, outcome.dark) =
        (watch.fewest, (field.endpoints().await > 0).then_some(watch.dark));
    let present: BTreeSet<_> = field.pods().await.iter().filter_map(Pod::uid).collect();
    outcome.pods_lost = watch.seen.difference(&present).count();
    if case.placement == Placement::HardSpread {
        outcome.zones = zones(&field).await;
    }
    field.set_cordon(&field.old, false).await;
    outcome.leftovers = leftovers(&field).await;
    outcome
}

struct Watch<'a> {
    field: &'a Field<'a>,
    fewest: usize,
    dark: Duration,
    last: Instant,
    seen: BTreeSet<String>,
}

impl Watch<'_> {
    async fn look(&mut self) {
        sleep(LOOK).await;
        let endpoints = self.field.endpoints().await;
        self.fewest = self.fewest.min(endpoints);
        if endpoints == 0 {
            self.dark += self.last.elapsed();
        }
        self.last = Instant::now();
        let is_on_old = |pod: &Pod| pod.spec.as_ref().unwrap().node_name.as_ref() == Some(&self.field.old);
        self.seen.extend(self.field.pods().await.into_iter().filter(is_on_old).filter_map(|pod| pod.uid()));
    }

    /// Some never start, so there is no condition to wait for.
    async fn until_pods_have_started(&mut self) {
        let start = Instant::now();
        while start.elapsed().as_secs() < 2 * START_SECONDS.unsigned_abs() {
            self.look().await;
        }
    }
}

async fn zones(field: &Field<'_>) -> Vec<usize> {
    let mut zones = BTreeMap::<_, usize>::new();
    for node in field.pods().await.into_iter().filter_map(|pod| pod.spec?.node_name) {
        *zones.entry(if node == field.new { field.old.clone() } else { node }).or_default() += 1;
    }
    zones.into_values().collect()
}

/// What Sluice has not cleared in good time after the uncordon.
async fn leftovers(field: &Field<'_>) -> Vec<String> {
    let start = Instant::now();
    loop {
        let objects = field.pods().await.into_iter().map(|pod| json!(pod)).chain([field.old_node().await]);
        let marked = |it: Value| {
            format!("{} {} {}", it["metadata"]["name"], it["metadata"]["annotations"], it["spec"]["taints"])
        };
        let left: Vec<_> = objects.filter(|it| !is_untouched(it)).map(marked).collect();
        if left.is_empty() || start.elapsed() > PATIENCE_WITH_KUBECTL {
            return left;
        }
        sleep(LOOK).await;
    }
}
