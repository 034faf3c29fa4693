//! The clusters that these tests share, and the objects that most of them start from.

use k8s_openapi::api::{
    core::v1::{Pod, Service},
    discovery::v1::EndpointSlice,
};
use serde_json::json;
use sluice_names as names;
use sluice_tests::{Builder, Cluster, Namespace, Process, Shared, Sluice, node, object, pod, service};
use tokio::sync::{Mutex, MutexGuard};

use crate::slices::observe::Observe;

/// A cluster where Sluice runs with `--services=all`, and may publish the Multus network `infra/lan`.
pub(crate) async fn shared() -> &'static Cluster {
    static SHARED: Shared<(Cluster, Sluice)> = Shared::const_new();
    let start = || async {
        let cluster = cluster().await;
        let sluice = cluster.sluice(&["--services=all", "--network=infra/lan=10.9.0.0/16"]).await;
        (cluster, sluice)
    };
    &SHARED.get_or_init(start).await.0
}

/// A cluster where nothing runs, lent to one test at a time so that it can start its own actuators.
pub(crate) async fn vacant() -> MutexGuard<'static, Cluster> {
    static VACANT: Shared<Mutex<Cluster>> = Shared::const_new();
    VACANT.get_or_init(|| async { Mutex::new(cluster().await) }).await.lock().await
}

/// A new cluster with the Node `n1`, which has no zone.
pub(crate) async fn cluster() -> Cluster {
    let cluster = Cluster::start().await;
    cluster.create(node("n1")).await;
    cluster
}

pub(crate) fn upstream(cluster: &Cluster, args: &[&str]) -> Process {
    cluster.controller_manager("endpointslice-controller", &[&["--kube-api-qps=500"], args].concat())
}

/// A namespace of the shared cluster in which `web` publishes its one ready pod, `web-1`.
pub(crate) async fn published(prefix: &str) -> Namespace {
    let ns = shared().await.namespace(prefix).await;
    ns.create(web_pod(1)).await;
    ns.create(web()).await;
    ns.shows(&["10.1.0.1 ready"]).await;
    ns
}

pub(crate) fn web() -> Builder<Service> {
    service("web").selects("app", "web")
}

/// `web-N`, ready at `10.1.0.N` on `n1`.
pub(crate) fn web_pod(number: u8) -> Builder<Pod> {
    pod(&format!("web-{number}")).label("app", "web").on("n1").ready_at(&format!("10.1.0.{number}"))
}

/// A slice with one endpoint, `192.0.2.1`.
pub(crate) fn slice(name: &str, service: &str, managed_by: &str) -> Builder<EndpointSlice> {
    (object(name).label(names::SERVICE_NAME, service).label(names::MANAGED_BY, managed_by))
        .with(json!({"addressType": "IPv4", "endpoints": [{"addresses": ["192.0.2.1"]}]}))
}
