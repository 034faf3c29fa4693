//! A tenant with nothing odd about it: one replica behind a Service, on a node of its own.

use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use k8s_openapi::api::core::v1::{Node, Pod};
use k8s_openapi::api::discovery::v1::EndpointSlice;
use kube::ResourceExt;
use kube::runtime::wait::{await_condition, conditions};
use serde_json::json;
use sluice_names as names;

use super::site::{SPARE_NODE, Site};
use crate::wait::PATIENCE;
use crate::{FakeKubelet, Namespace, Scope, deployment, eventually, node, pod, service};

/// Its node has the name of its namespace.
pub struct Bystander {
    pub namespace: Namespace,
    /// The pod that it started with.
    pub pod: Pod,
    cluster: Scope,
    slice: String,
    _kubelet: FakeKubelet,
}

impl Bystander {
    /// Returns once its pod is published.
    pub async fn arrive(site: &Site) -> Self {
        let namespace = site.cluster.namespace("web").await;
        site.cluster.create(node(namespace.name())).await;
        let kubelet = namespace.kubelet();
        kubelet.schedule_on(&[namespace.name(), SPARE_NODE]);
        namespace.create(service("web").selects("app", "web")).await;
        namespace.create(deployment(pod("web"), 1)).await;
        let slice = eventually("the bystander's pod is published", async || {
            let slices = namespace.list::<EndpointSlice>("").await;
            slices.iter().find(|slice| ready(slice) == 1).map(ResourceExt::name_any).context("not yet")
        })
        .await;
        let pod = namespace.list::<Pod>("").await.remove(0);
        Self { namespace, pod, cluster: Scope::clone(&site.cluster), slice, _kubelet: kubelet }
    }

    /// Makes its pod unready and ready again. Returns how long the slice took to show both changes.
    pub async fn is_published(&self) -> Duration {
        let start = Instant::now();
        for is_ready in [false, true] {
            self.namespace.set_ready(&self.pod.name_any(), is_ready).await;
            let shows_it = |slice: Option<&EndpointSlice>| slice.map(ready) == Some(is_ready.into());
            let shown = await_condition(self.namespace.api(), &self.slice, shows_it);
            tokio::time::timeout(PATIENCE, shown).await.expect("the slice shows the pod").expect("a watch");
        }
        start.elapsed()
    }

    pub async fn ask_for_drain(&self) {
        self.cluster.annotate::<Node>(self.namespace.name(), names::DRAIN, "true").await;
    }

    /// Drains its node. Returns how long its pod took to go.
    pub async fn is_moved(&self) -> Duration {
        let (start, name, uid) = (Instant::now(), self.pod.name_any(), self.pod.uid().expect("a UID"));
        self.ask_for_drain().await;
        let gone = await_condition(self.namespace.api::<Pod>(), &name, conditions::is_deleted(&uid));
        tokio::time::timeout(PATIENCE, gone).await.expect("the pod goes").expect("a watch");
        start.elapsed()
    }

    /// Drains its node, and waits for Sluice to say that it has finished.
    pub async fn is_drained(&self) {
        self.is_moved().await;
        eventually("the bystander's node is drained", async || {
            let node = json!(self.cluster.get::<Node>(self.namespace.name()).await);
            let conditions = node["status"]["conditions"].as_array().context("no conditions")?;
            ensure!(
                conditions.iter().any(|it| it["type"] == names::DRAINED && it["status"] == "True"),
                "it has {conditions:?}"
            );
            Ok(())
        })
        .await;
    }

    /// Whether its pod, which has gone, was released from its ReplicaSet before it was evicted.
    pub async fn was_replaced_first(&self) -> bool {
        eventually("the eviction is on record", async || {
            let mut writes = self.namespace.writes();
            writes.retain(|call| call.name == self.pod.name_any() && call.succeeded() && !call.is_dry_run());
            let eviction =
                writes.iter().position(|call| call.resource == "pods/eviction").context("not yet")?;
            Ok(writes[..eviction].iter().any(|call| call.body["metadata"]["ownerReferences"].is_array()))
        })
        .await
    }
}

/// How many ready endpoints a slice has.
pub(super) fn ready(slice: &EndpointSlice) -> usize {
    let slice = json!(slice);
    slice["endpoints"].as_array().into_iter().flatten().filter(|it| it["conditions"]["ready"] == true).count()
}
