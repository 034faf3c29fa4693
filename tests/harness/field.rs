//! A corner of a cluster that has the real controllers and scheduler: a namespace, and nodes of its own.

use std::ops::Deref;

use k8s_openapi::api::{
    core::v1::{Event, Node, Pod},
    discovery::v1::EndpointSlice,
    policy::v1::PodDisruptionBudget,
};
use kube::ResourceExt;
use serde_json::{Value, json};

use crate::{
    Builder, Cluster, FakeKubelet, Kind, Launch, Namespace, Process, check, eventually, node, pod, service,
};

const CONTROLLERS: [&str; 8] = [
    "deployment",
    "replicaset",
    "statefulset",
    "daemonset",
    "job",
    "disruption",
    "endpointslice",
    "resourcequota",
];

impl Cluster {
    /// The controllers that workloads need, and the scheduler. They stop when dropped.
    pub fn workload_controllers(&self) -> [Process; 2] {
        let names = CONTROLLERS.map(|name| format!("{name}-controller")).join(",");
        [self.controller_manager(&names, &["--kube-api-qps=200"]), self.scheduler()]
    }
}

/// It derefs to its namespace, which has a Service `web`. Pods start on `old`, since `new` is cordoned at first.
pub struct Field<'c> {
    pub cluster: &'c Cluster,
    pub kubelet: FakeKubelet,
    pub old: String,
    pub new: String,
    namespace: Namespace,
}

impl<'c> Field<'c> {
    pub async fn on(cluster: &'c Cluster, prefix: &str) -> Self {
        let namespace = cluster.namespace(prefix).await;
        let [old, new] = ["old", "new"].map(|name| format!("{}-{name}", namespace.name()));
        let field = Self { cluster, kubelet: namespace.kubelet(), old, new, namespace };
        field.add_node("old", "a").await;
        cluster.create(field.node("new", "b").spec(json!({"unschedulable": true}))).await;
        field
            .create(service("web").selects("app", "web").annotation("sluice.dev/withdraw-delay", "1s"))
            .await;
        field
    }

    fn node(&self, name: &str, zone: &str) -> Builder<Node> {
        node(&format!("{}-{name}", self.name())).zone(zone).label("field", self.name())
    }

    pub async fn add_node(&self, name: &str, zone: &str) -> String {
        self.cluster.create(self.node(name, zone)).await.name_any()
    }

    /// A pod or a template that stays on this field's nodes.
    pub fn pod(&self, name: &str) -> Builder<Pod> {
        pod(name).spec(json!({"nodeSelector": {"field": self.name()}}))
    }

    /// Creates a workload, waits until so many pods are ready, and opens `new`. Returns the pods' names.
    pub async fn run<K: Kind>(&self, workload: Builder<K>, ready: usize) -> Vec<String> {
        self.create(workload).await;
        let pods = self.has_ready(ready).await;
        self.set_cordon(&self.new, false).await;
        pods.iter().map(Pod::name_any).collect()
    }

    pub async fn set_cordon(&self, node: &str, cordon: bool) {
        self.cluster.patch::<Node>(node, json!({"spec": {"unschedulable": cordon}})).await;
    }

    /// Creates a budget, and waits until the disruption controller has had its say.
    pub async fn protect(&self, budget: Builder<PodDisruptionBudget>) {
        let name = self.create(budget).await.name_any();
        eventually("the budget has a status", async || {
            let budget = self.get::<PodDisruptionBudget>(&name).await;
            check!(budget.status.is_some_and(|it| it.conditions.is_some_and(|it| !it.is_empty())));
            Ok(())
        })
        .await;
    }

    /// The pods of `app=web` that have not finished.
    pub async fn pods(&self) -> Vec<Pod> {
        let is_finished =
            |pod: &Pod| ["Failed", "Succeeded"].map(Some).contains(&json!(pod.status)["phase"].as_str());
        self.list::<Pod>("app=web").await.into_iter().filter(|pod| !is_finished(pod)).collect()
    }

    pub async fn pods_on_old(&self) -> Vec<Pod> {
        let is_on_old = |pod: &Pod| pod.spec.iter().any(|it| it.node_name.as_ref() == Some(&self.old));
        self.pods().await.into_iter().filter(is_on_old).collect()
    }

    pub async fn has_ready(&self, count: usize) -> Vec<Pod> {
        eventually(&format!("{count} pod(s) are ready"), async || {
            let ready: Vec<_> = self.pods().await.into_iter().filter(serves).collect();
            check!(ready.len() == count, "{} are", ready.len());
            Ok(ready)
        })
        .await
    }

    /// How many ready endpoints the slices of `web` have.
    pub async fn endpoints(&self) -> usize {
        self.list::<EndpointSlice>("kubernetes.io/service-name=web").await.iter().map(ready_endpoints).sum()
    }

    pub async fn drain(&self) {
        self.cluster.annotate::<Node>(&self.old, "sluice.dev/drain", "true").await;
    }

    pub async fn cancel(&self) {
        self.cluster.annotate::<Node>(&self.old, "sluice.dev/drain", None).await;
    }

    /// `kubectl sluice COMMAND old`.
    pub fn plugin(&self, command: &str) -> Launch {
        self.cluster.kubectl_sluice(&[command, &self.old])
    }

    pub async fn old_node(&self) -> Value {
        json!(self.cluster.get::<Node>(&self.old).await)
    }

    pub async fn node_is(&self, what: &str, is_so: impl Fn(&Value) -> bool) -> Value {
        eventually(&format!("the node is {what}"), async || {
            let node = self.old_node().await;
            check!(is_so(&node), "{node}");
            Ok(node)
        })
        .await
    }

    pub async fn drained(&self) -> Value {
        self.node_is("drained", |node| condition(node, "Drained")["status"] == "True").await
    }

    /// Waits until the node is open, with nothing of Sluice's on it.
    pub async fn reopened(&self) {
        self.node_is("as it was", |node| is_untouched(node) && node["spec"]["unschedulable"] != true).await;
    }

    /// What `explain` says holds the drain.
    pub async fn blockers(&self) -> Vec<Value> {
        let report = self.plugin("explain").arg("--output=json").stdout().await;
        let report: Value = serde_json::from_str(&report).expect("the output is JSON");
        report["nodes"][0]["progress"]["blockers"].as_array().cloned().unwrap_or_default()
    }

    /// Waits until `explain` has a blocker whose message has this text.
    pub async fn blocker(&self, text: &str) -> Value {
        eventually(&format!("a blocker says {text:?}"), async || {
            let blockers = self.blockers().await;
            let found = blockers.iter().find(|it| it["message"].as_str().is_some_and(|it| it.contains(text)));
            found.cloned().ok_or_else(|| anyhow::anyhow!("there are {blockers:?}"))
        })
        .await
    }

    /// The reasons and messages of the Warning Events on `old`.
    pub async fn warnings(&self) -> Vec<(String, String)> {
        let mut events = self.cluster.within("default").list::<Event>("").await;
        events.retain(|it| {
            it.involved_object.name.as_ref() == Some(&self.old) && it.type_.as_deref() == Some("Warning")
        });
        events.into_iter().map(|it| (it.reason.unwrap_or_default(), it.message.unwrap_or_default())).collect()
    }

    pub async fn warning(&self, reason: &str) -> String {
        eventually(&format!("the node has a {reason} Warning"), async || {
            let warnings = self.warnings().await;
            let found = warnings.iter().find(|(its, _)| its == reason);
            found.map(|(_, message)| message.clone()).ok_or_else(|| anyhow::anyhow!("it has {warnings:?}"))
        })
        .await
    }

    /// Sluice's evictions and deletes of pods that were carried out.
    pub fn removals(&self) -> Vec<crate::Call> {
        self.writes().into_iter().filter(crate::Call::removed_a_pod).collect()
    }
}

impl Deref for Field<'_> {
    type Target = Namespace;

    fn deref(&self) -> &Namespace {
        &self.namespace
    }
}

/// `null` if the object has none of this type.
pub fn condition(object: &Value, r#type: &str) -> Value {
    let mut all = object["status"]["conditions"].as_array().into_iter().flatten();
    all.find(|it| it["type"] == r#type).cloned().unwrap_or_default()
}

pub fn serves(pod: &Pod) -> bool {
    pod.metadata.deletion_timestamp.is_none() && condition(&json!(pod), "Ready")["status"] == "True"
}

pub fn ready_endpoints(slice: &EndpointSlice) -> usize {
    let endpoints = json!(slice)["endpoints"].take();
    endpoints.as_array().into_iter().flatten().filter(|it| it["conditions"]["ready"] == true).count()
}

/// Whether a Node or a Pod has nothing on it that a drain or a departure writes.
pub fn is_untouched(object: &Value) -> bool {
    let metadata = &object["metadata"];
    let keys = ["labels", "annotations"]
        .into_iter()
        .filter_map(|it| metadata[it].as_object())
        .flat_map(|it| it.keys());
    let is_ours = |key: &String| {
        (key.starts_with("sluice.dev/")
            && ![
                sluice_names::REPLACE_FIRST,
                sluice_names::DO_NOT_DISRUPT,
                sluice_names::STOP_DELAY,
                sluice_names::STOP_DELAY_GRACE,
            ]
            .contains(&key.as_str()))
            || key == sluice_names::EXCLUDE_FROM_LOAD_BALANCERS
    };
    let cost = metadata["annotations"][sluice_names::DELETION_COST].as_str();
    !keys.into_iter().any(is_ours)
        && ![sluice_names::HIGHEST_COST, sluice_names::LOWEST_COST].map(Some).contains(&cost)
        && !format!("{}{}", object["spec"]["taints"], metadata["finalizers"]).contains("sluice.dev/")
        && sluice_names::CONDITIONS.iter().all(|it| condition(object, it).is_null())
        && !["Deployment", "Rollout"].map(Some).contains(&metadata["ownerReferences"][0]["kind"].as_str())
}
