//! One test's namespace and nodes, with a workload called `web`.

use std::collections::BTreeSet;
use std::ops::Deref;

use k8s_openapi::api::core::v1::{Event, Node, Pod};
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::ResourceExt;
use serde_json::{Value, json};
use sluice_names::{HELD_UNREADY, POD_MARKS, REQUESTERS, WITHDRAW_DELAY};
use sluice_tests::{
    Builder, Cluster, FakeKubelet, Kind, Launch, Namespace, Process, Shared, Sluice, check, eventually, node,
    service,
};

/// Longer than any test, so that a withdrawn pod stays so.
pub(super) const LONG: &str = "5m";
pub(super) const SHORT: &str = "1s";

pub(super) fn controllers(cluster: &Cluster) -> Process {
    let names = ["deployment", "replicaset", "statefulset", "disruption", "endpointslice"];
    cluster.controller_manager(
        &names.map(|name| format!("{name}-controller")).join(","),
        &["--kube-api-qps=200"],
    )
}

pub(super) async fn shared() -> &'static (Cluster, Sluice, Process) {
    static SHARED: Shared<(Cluster, Sluice, Process)> = Shared::const_new();
    let start = || async {
        let cluster = Cluster::start().await;
        let (controllers, sluice) = (controllers(&cluster), cluster.sluice_with_admission(&[]).await);
        (cluster, sluice, controllers)
    };
    SHARED.get_or_init(start).await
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
        Self::on(&shared().await.0, prefix, withdraw_delay).await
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
        eventually(&format!("{replicas} pods serve, untouched"), async || {
            let pods = self.list::<Pod>("app=web").await;
            check!(pods.len() == replicas, "there are {}", pods.len());
            for pod in &pods {
                let is_marked = POD_MARKS.iter().any(|key| pod.annotations().contains_key(*key));
                check!(
                    serves(pod) && !is_marked && !pod.labels().contains_key(HELD_UNREADY),
                    "{:?}",
                    pod.metadata
                );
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

    /// Asks until the eviction is accepted.
    pub(super) async fn keep_asking(&self, pod: &str) {
        eventually("the eviction is accepted", async || {
            self.evict(pod).await.map_err(|it| anyhow::anyhow!("{it:?}"))
        })
        .await;
    }

    pub(super) async fn cordon(&self) {
        self.cluster.patch::<Node>(&self.old, json!({"spec": {"unschedulable": true}})).await;
    }

    pub(super) fn kubectl_drain(&self, node: &str) -> Launch {
        self.cluster.kubectl(&["drain", node, "--timeout=110s"])
    }

    /// Sluice's writes that were carried out, as `RESOURCE NAME`.
    pub(super) fn changes(&self) -> Vec<String> {
        let writes = self.writes().into_iter().filter(|it| it.succeeded() && !it.is_dry_run());
        writes.map(|it| format!("{} {}", it.resource, it.name)).collect()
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

pub(super) fn serves(pod: &Pod) -> bool {
    let mut conditions = pod.status.iter().flat_map(|status| status.conditions.iter().flatten());
    pod.metadata.deletion_timestamp.is_none()
        && conditions.any(|it| it.type_ == "Ready" && it.status == "True")
}
