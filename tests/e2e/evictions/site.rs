//! One test's namespace and nodes, with a workload called `web`.

use std::collections::BTreeSet;
use std::ops::Deref;
use std::time::{Duration, Instant};

use futures::future::join_all;
use k8s_openapi::api::core::v1::{self as core, Event, Node, Pod};
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::ResourceExt;
use serde_json::{Value, json};
use sluice_names::{ADMISSION, DISABLED, REQUESTERS, SAFE_TO_EVICT, WITHDRAW_DELAY};
use sluice_tests::field::is_untouched;
pub(super) use sluice_tests::field::serves;
use sluice_tests::{
    Builder, Call, Cluster, FakeKubelet, History, Kind, Launch, Namespace, OtherWebhook, Refusal, Review,
    check, consistently, deployment, eventually, node, pod, service,
};
use tokio::time::sleep;

use super::clusters::{hurried, usual};

/// Longer than a test that uses it, so that a withdrawn pod stays so, and well within the default give-way time.
pub(super) const LONG: &str = "2m";
pub(super) const SHORT: &str = "1s";
/// Several times what a whole departure takes with the [`SHORT`] delay.
pub(super) const A_WHILE: Duration = Duration::from_secs(8);
/// Between a drainer's calls.
const PAUSE: Duration = Duration::from_millis(500);

/// Runs the same scenario in a namespace that has opted out and in one that has not, and returns both outcomes.
pub(super) async fn without_and_with_sluice<T>(prefix: &str, scenario: impl AsyncFn(&Site) -> T) -> [T; 2] {
    let (without, with) =
        (Site::new(&format!("{prefix}-without"), SHORT).await, Site::new(prefix, SHORT).await);
    without.opt_out().await;
    tokio::join!(scenario(&without), scenario(&with)).into()
}

/// It derefs to its namespace. Pods start on `old`, and on `new` once `old` is closed.
pub(super) struct Site<'c> {
    pub cluster: &'c Cluster,
    pub kubelet: FakeKubelet,
    pub old: String,
    pub new: String,
    namespace: Namespace,
}

impl<'c> Site<'c> {
    pub(super) async fn new(prefix: &str, withdraw_delay: &str) -> Self {
        Self::on(&usual().await.0, prefix, withdraw_delay).await
    }

    pub(super) async fn hurried(prefix: &str, withdraw_delay: &str) -> Self {
        Self::on(&hurried().await.cluster, prefix, withdraw_delay).await
    }

    pub(super) async fn on(cluster: &'c Cluster, prefix: &str, withdraw_delay: &str) -> Self {
        let namespace = cluster.namespace(prefix).await;
        let [old, new] = ["old", "new"].map(|name| format!("{}-{name}", namespace.name()));
        cluster.create(node(&old)).await;
        cluster.create(node(&new)).await;
        namespace
            .create(service("web").selects("app", "web").annotation(WITHDRAW_DELAY, withdraw_delay))
            .await;
        let kubelet = namespace.kubelet();
        kubelet.schedule_on(&[&old, &new]);
        Self { cluster, kubelet, old, new, namespace }
    }

    /// Creates the workload, and returns its pods' names once they serve and any budget has counted them.
    pub(super) async fn run<K: Kind>(&self, workload: Builder<K>, replicas: usize) -> Vec<String> {
        self.create(workload).await;
        let pods = self.is_whole(replicas).await;
        self.budget_is_settled().await;
        pods.iter().map(Pod::name_any).collect()
    }

    /// Runs so many Deployments of one replica, each with a Service. Returns each one's name, and its pod's.
    pub(super) async fn run_single_replicas(&self, count: usize) -> Vec<(String, String)> {
        let run = async |number| {
            let app = format!("app-{number}");
            self.create(service(&app).selects("app", &app).annotation(WITHDRAW_DELAY, SHORT)).await;
            self.create(deployment(pod(&app), 1)).await;
            let pod = self.app_is_whole(&app, 1).await[0].name_any();
            (app, pod)
        };
        join_all((0..count).map(run)).await
    }

    pub(super) async fn opt_out(&self) {
        self.cluster.label::<core::Namespace>(self.name(), ADMISSION, DISABLED).await;
    }

    /// Leaves new pods nowhere to go once `old` is closed.
    pub(super) fn leave_no_room(&self) {
        self.kubelet.schedule_on(&[&self.old]);
    }

    pub(super) async fn eviction_webhook(
        &self,
        judge: impl Fn(&Review) -> Option<u16> + Send + Sync + 'static,
    ) -> OtherWebhook {
        self.cluster.other_webhook(self, "pods/eviction", judge).await
    }

    pub(super) async fn budget_is_settled(&self) {
        eventually("the budget counts every pod as healthy", async || {
            let Some(budget) = self.find::<PodDisruptionBudget>("web").await else { return Ok(()) };
            let status = budget.status.unwrap_or_default();
            check!(status.observed_generation == budget.metadata.generation, "{status:?}");
            check!(status.expected_pods > 0 && status.current_healthy == status.expected_pods, "{status:?}");
            Ok(())
        })
        .await;
    }

    /// Waits until there are just so many pods, all serving and with nothing of Sluice's on them.
    pub(super) async fn is_whole(&self, replicas: usize) -> Vec<Pod> {
        self.app_is_whole("web", replicas).await
    }

    pub(super) async fn app_is_whole(&self, app: &str, replicas: usize) -> Vec<Pod> {
        eventually(&format!("{replicas} pods of {app} serve, untouched"), async || {
            let pods = self.list::<Pod>(&format!("app={app}")).await;
            check!(pods.len() == replicas, "there are {}", pods.len());
            for pod in &pods {
                let is_marked = pod.annotations().contains_key(SAFE_TO_EVICT) || !is_untouched(&json!(pod));
                check!(serves(pod) && !is_marked, "{:?}", pod.metadata);
            }
            Ok(pods)
        })
        .await
    }

    pub(super) async fn uids(&self) -> BTreeSet<String> {
        self.list::<Pod>("app=web").await.iter().filter_map(Pod::uid).collect()
    }

    pub(super) async fn pod_is(&self, name: &str, what: &str, is_so: impl Fn(&Pod) -> bool) {
        eventually(&format!("{name} is {what}"), async || {
            check!(self.find::<Pod>(name).await.is_some_and(|pod| is_so(&pod)));
            Ok(())
        })
        .await;
    }

    /// Requires that these pods are not told to stop for [`A_WHILE`].
    pub(super) async fn keeps(&self, names: &[impl AsRef<str>]) {
        consistently(A_WHILE, "the pods stay", async || {
            for name in names.iter().map(AsRef::as_ref) {
                let stays =
                    self.find::<Pod>(name).await.is_some_and(|it| it.metadata.deletion_timestamp.is_none());
                check!(stays, "{name} has left, after {:#?}", self.changes());
            }
            Ok(())
        })
        .await;
    }

    /// Waits until a pod has started in place of `old`, and returns its name.
    pub(super) async fn replacement_of(&self, old: &str) -> String {
        eventually("the replacement runs", async || {
            let pods = self.list::<Pod>("app=web").await;
            let runs = |pod: &&Pod| pod.name_any() != old && pod.status.iter().any(|it| it.pod_ip.is_some());
            pods.iter().find(runs).map(Pod::name_any).ok_or(anyhow::anyhow!("it does not"))
        })
        .await
    }

    /// Asks once, requires that Sluice says to wait, and returns its message.
    pub(super) async fn is_put_off(&self, pod: &str, eviction: Value) -> String {
        let refusal = self.evict_with(pod, "", eviction).await.expect_err("the eviction is put off");
        assert!(refusal.is_sluices(), "{refusal:?}");
        refusal.message
    }

    /// Asks until the request is on record. The webhook may not have seen the budget's last status at first.
    pub(super) async fn begin(&self, pod: &str, eviction: Value) {
        eventually("the departure has begun", async || {
            let message = self.is_put_off(pod, eviction.clone()).await;
            check!(self.get::<Pod>(pod).await.annotations().contains_key(REQUESTERS), "{message}");
            Ok(())
        })
        .await;
    }

    /// Asks until the eviction is accepted or the pod is gone. Returns how long after the first refusal the last
    /// refused call was sent, which a slow machine can only shorten.
    pub(super) async fn keep_asking(&self, pod: &str) -> Duration {
        let (mut first, mut refused_for) = (None, Duration::ZERO);
        eventually("the eviction is accepted", async || {
            let sent = Instant::now();
            let Some(refusal) = self.evict(pod).await.err().filter(|it| it.code != 404) else {
                return Ok(refused_for);
            };
            refused_for = sent.saturating_duration_since(*first.get_or_insert_with(Instant::now));
            sleep(PAUSE).await;
            anyhow::bail!("{refusal:?}")
        })
        .await
    }

    /// Asks again and again for so long, requires that each call is refused, and returns the refusals.
    pub(super) async fn ask_in_vain(&self, pod: &str, period: Duration) -> Vec<Refusal> {
        let mut refusals = Vec::new();
        consistently(period, "the eviction is refused", async || {
            let refusal = self.evict(pod).await.err().ok_or(anyhow::anyhow!("it was accepted"))?;
            check!(refusal.code != 404, "{pod} has left, after {:#?}", self.changes());
            refusals.push(refusal);
            sleep(PAUSE).await;
            Ok(())
        })
        .await;
        refusals
    }

    pub(super) async fn cordon(&self) {
        self.cluster.patch::<Node>(&self.old, json!({"spec": {"unschedulable": true}})).await;
    }

    pub(super) async fn taint(&self, key: &str) {
        let taint = json!({"key": key, "value": "1", "effect": "NoSchedule"});
        self.cluster.patch::<Node>(&self.old, json!({"spec": {"taints": [taint]}})).await;
    }

    pub(super) async fn reopen(&self) {
        self.cluster.patch::<Node>(&self.old, json!({"spec": {"taints": null, "unschedulable": null}})).await;
    }

    pub(super) fn kubectl_drain(&self, node: &str) -> Launch {
        self.cluster.kubectl(&["drain", node, "--timeout=110s"])
    }

    /// Sluice's writes that were carried out, as `RESOURCE NAME`.
    pub(super) fn changes(&self) -> Vec<String> {
        let writes = self.writes().into_iter().filter(|it| it.succeeded() && !it.is_dry_run());
        writes.map(|it| format!("{} {}", it.resource, it.name)).collect()
    }

    /// Sluice's own evictions and deletes of pods that were carried out.
    pub(super) fn removals(&self) -> Vec<Call> {
        self.writes().into_iter().filter(Call::removed_a_pod).collect()
    }

    pub(super) async fn event(&self, pod: &str, reason: &str) -> String {
        eventually(&format!("{pod} has a {reason} Event"), async || {
            let events = self.list::<Event>("").await;
            let is_it = |it: &&Event| {
                it.involved_object.name.as_deref() == Some(pod) && it.reason.as_deref() == Some(reason)
            };
            events.iter().find(is_it).and_then(|it| it.message.clone()).ok_or(anyhow::anyhow!("it has none"))
        })
        .await
    }
}

impl Deref for Site<'_> {
    type Target = Namespace;

    fn deref(&self) -> &Namespace {
        &self.namespace
    }
}

pub(super) fn is_released(pod: &Pod) -> bool {
    pod.owner_references().iter().any(|it| ["Deployment", "Rollout"].contains(&it.kind.as_str()))
}

/// Requires that these pods, and no others, were told to stop, each of them while it was out of service.
pub(super) async fn assert_withdrawn_first(history: &History, names: &[impl AsRef<str>]) {
    let stops = history.stops().await;
    let mut found: Vec<_> = stops.iter().map(|(pod, _)| (pod.name_any(), serves(pod))).collect();
    let mut wanted: Vec<_> = names.iter().map(|name| (name.as_ref().to_owned(), false)).collect();
    found.sort();
    wanted.sort();
    assert_eq!(found, wanted, "the pods that were told to stop, and whether each served then");
}
