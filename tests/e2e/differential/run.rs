//! Runs one case with one drainer, and records what its Service and its pods went through.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::{Duration, Instant},
};

use k8s_openapi::api::core::v1::{Namespace, Pod};
use kube::ResourceExt;
use serde_json::{Value, json};
use sluice_tests::{
    Cluster, Refusal,
    field::{Field, condition, is_untouched, serves},
};
use tokio::time::sleep;

use super::case::{Caller, Case, Drainer, Moment, Placement, Webhook};
use super::consent::Consent;

/// A new pod takes this long to start, so that a gap in a Service is long enough to be seen.
const START_SECONDS: i64 = 3;
const LOOK: Duration = Duration::from_millis(400);
/// Time for three pods in turn to wait out the replacement timeout, with room for a busy machine.
const PATIENCE: Duration = Duration::from_secs(150);
/// A request lapses after a minute of silence.
const SILENCE: Duration = Duration::from_secs(60);
/// kubectl moves three pods under a budget in half of this.
const PATIENCE_WITH_KUBECTL: Duration = Duration::from_secs(40);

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
    /// How many times a caller that asks once heard yes.
    pub accepted: usize,
    /// What it heard the other times.
    pub refusals: Vec<Refusal>,
    /// The pods that left with nobody's consent, and who removed each.
    pub unasked: Vec<String>,
}

/// `is_hopeless` says that kubectl has failed, after which there is no point in waiting for a blocked drain.
pub(super) async fn run(
    cluster: &Cluster,
    case: Case,
    drainer: Drainer,
    is_hopeless: impl Fn() -> bool,
) -> Outcome {
    let field = Field::on(cluster, "case").await;
    if drainer == Drainer::CallerAlone {
        cluster.label::<Namespace>(field.name(), "sluice.dev/admission", "disabled").await;
    }
    if !case.stop_delay {
        cluster.label::<Namespace>(field.name(), "sluice.dev/stop-delay", "disabled").await;
    }
    let _webhook = case.set_up(&field).await;
    let consent = Consent::watch(&field).await;
    field.kubelet.start_pods_after(START_SECONDS);

    let mut watch = Watch {
        field: &field,
        fewest: usize::MAX,
        dark: Duration::ZERO,
        last: Instant::now(),
        seen: BTreeSet::new(),
    };
    watch.look().await;
    let mut outcome = match case.caller {
        Caller::AsksOnce => ask_once(&mut watch, case).await,
        Caller::Drains | Caller::GivesUp => drain(&mut watch, case, drainer, is_hopeless).await,
    };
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
    if case.caller == Caller::GivesUp && case.moment != Moment::Uncordon {
        outcome.leftovers = leftovers(&field, SILENCE + PATIENCE_WITH_KUBECTL).await;
    }
    field.set_cordon(&field.old, false).await;
    outcome.leftovers.extend(leftovers(&field, PATIENCE_WITH_KUBECTL).await);
    outcome.unasked = consent.unasked(case, drainer).await;
    outcome
}

/// It has finished once every pod has gone for which it heard yes.
async fn ask_once(watch: &mut Watch<'_>, case: Case) -> Outcome {
    let (field, mut accepted, mut refusals) = (watch.field, BTreeSet::new(), Vec::new());
    for pod in field.pods_on_old().await.into_iter().filter(serves) {
        match field.evict(&pod.name_any()).await {
            Ok(()) => _ = accepted.insert(pod.uid()),
            Err(refusal) => refusals.push(refusal),
        }
    }
    let (start, mut is_disturbed) = (Instant::now(), false);
    let mut outcome = Outcome { accepted: accepted.len(), refusals, ..Outcome::default() };
    while !outcome.finished && start.elapsed() < PATIENCE {
        watch.look().await;
        if !is_disturbed && start.elapsed().as_millis() >= case.delay_ms.into() {
            is_disturbed = true;
            case.disturb(field).await;
        }
        let stays = |pod: &Pod| accepted.contains(&pod.uid()) && pod.metadata.deletion_timestamp.is_none();
        outcome.finished = is_disturbed && !field.pods().await.iter().any(stays);
    }
    outcome
}

async fn drain(
    watch: &mut Watch<'_>,
    case: Case,
    drainer: Drainer,
    is_hopeless: impl Fn() -> bool,
) -> Outcome {
    let field = watch.field;
    let flags = ["drain", &field.old, "--ignore-daemonsets", "--force"];
    let kubectl = (drainer != Drainer::Sluice).then(|| field.cluster.kubectl(&flags).spawn());
    if kubectl.is_none() {
        field.drain().await;
    }
    let (start, mut outcome, mut is_disturbed) = (Instant::now(), Outcome::default(), false);
    let patience = if drainer == Drainer::CallerAlone { PATIENCE_WITH_KUBECTL } else { PATIENCE };
    while start.elapsed() < patience {
        watch.look().await;
        let node = field.old_node().await;
        if !is_disturbed
            && start.elapsed().as_millis() >= case.delay_ms.into()
            && node["spec"]["unschedulable"] == true
        {
            is_disturbed = true;
            case.disturb(field).await;
            if case.moment == Moment::Uncordon || case.caller == Caller::GivesUp {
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
            if kubectl.is_some() || case.webhook == Webhook::SaysLater {
                break;
            }
            outcome.blockers = field.blockers().await;
            if outcome.blockers.iter().any(|it| it["waitingHelps"].is_null()) {
                break;
            }
        }
    }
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
        self.seen.extend(self.field.pods_on_old().await.iter().filter_map(Pod::uid));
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

/// What Sluice has not cleared within `patience`.
async fn leftovers(field: &Field<'_>, patience: Duration) -> Vec<String> {
    let start = Instant::now();
    loop {
        let objects = field.pods().await.into_iter().map(|pod| json!(pod)).chain([field.old_node().await]);
        let marked = |it: Value| {
            format!("{} {} {}", it["metadata"]["name"], it["metadata"]["annotations"], it["spec"]["taints"])
        };
        let left: Vec<_> = objects.filter(|it| !is_untouched(it)).map(marked).collect();
        if left.is_empty() || start.elapsed() > patience {
            return left;
        }
        sleep(LOOK).await;
    }
}
