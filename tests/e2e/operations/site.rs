//! One Service on the shared cluster, with a pod to flip.
//!
//! The tests take turns, and each removes the Service before its own, so that counters tell of one only.

use std::cell::Cell;

use k8s_openapi::api::{core::v1::Service, discovery::v1::EndpointSlice};
use sluice_tests::{Cluster, Namespace, Server, ServerLaunch, Shared, check, eventually, pod, service};
use tokio::sync::{Mutex, MutexGuard};

static CLUSTER: Shared<Cluster> = Shared::const_new();
static TURN: Mutex<()> = Mutex::const_new(());

pub(crate) struct Site {
    pub(crate) cluster: &'static Cluster,
    pub(crate) ns: Namespace,
    ready: Cell<bool>,
    _turn: MutexGuard<'static, ()>,
}

impl Site {
    pub(crate) async fn new(name: &str) -> Self {
        let turn = TURN.lock().await;
        let cluster = CLUSTER.get_or_init(Cluster::start).await;
        let services = kube::Api::<Service>::all(cluster.client());
        let earlier = services.list(&kube::api::ListParams::default().fields("metadata.name=web")).await;
        for service in earlier.expect("list Services") {
            cluster.within(&service.metadata.namespace.unwrap_or_default()).delete::<Service>("web").await;
        }
        let ns = cluster.namespace(name).await;
        ns.create(service("web").selects("app", "web")).await;
        ns.create(pod("web-0").label("app", "web").on("n1").ready_at("10.1.0.1")).await;
        Self { cluster, ns, ready: Cell::new(true), _turn: turn }
    }

    pub(crate) fn actuator(&self) -> ServerLaunch {
        self.cluster.actuator().flag("services", "all").flag("managed-by", self.ns.name())
    }

    /// Changes the pod's readiness.
    pub(crate) async fn flip(&self) {
        self.ready.set(!self.ready.get());
        self.ns.set_ready("web-0", self.ready.get()).await;
    }

    pub(crate) async fn is_published(&self) -> bool {
        let slices = self.ns.list::<EndpointSlice>("").await;
        let slices = serde_json::to_value(slices).expect("JSON");
        slices[0]["endpoints"][0]["conditions"]["ready"] == self.ready.get() && slices.get(1).is_none()
    }

    pub(crate) async fn published(&self) {
        eventually("the slice shows the pod as it is", async || {
            check!(self.is_published().await);
            Ok(())
        })
        .await;
    }

    pub(crate) async fn flip_and_see(&self) {
        self.flip().await;
        self.published().await;
    }
}

/// Waits until a metric has the wanted value.
pub(crate) async fn reaches(server: &Server, metric: &str, wanted: f64) {
    eventually(&format!("{metric} is {wanted}"), async || {
        let value = server.metrics().await.get(metric, &[]);
        check!(value == Some(wanted), "it is {value:?}");
        Ok(())
    })
    .await;
}
