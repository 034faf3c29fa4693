//! Writes that lose a race, or whose answer is lost.

use k8s_openapi::api::{core::v1::Service, discovery::v1::EndpointSlice};
use kube::ResourceExt;
use serde_json::{Value, json};
use sluice_tests::{Cluster, Hold, Namespace, Proxy, Server, Verdict, planner};

use crate::slices::{
    fixture::{vacant, web, web_pod},
    observe::Observe,
};

/// An actuator behind a proxy, and a namespace with one ready pod.
struct Rig {
    actuator: Server,
    _planner: Server,
    proxy: Proxy,
    ns: Namespace,
}

impl Rig {
    async fn start(cluster: &Cluster) -> Self {
        let (ns, proxy, planner) =
            (cluster.namespace("conflict").await, cluster.proxy(), planner().start().await);
        ns.create(web_pod(1)).await;
        let actuator =
            cluster.actuator().planner(&planner).kubeconfig(proxy.kubeconfig()).arg("--services=all");
        Self { actuator: actuator.start().await, _planner: planner, proxy, ns }
    }

    /// Returns the slice's name.
    async fn publish(&self) -> String {
        self.ns.create(web()).await;
        self.ns.shows(&["10.1.0.1 ready"]).await[0].name_any()
    }

    fn hold_writes(&self) -> Hold {
        let namespace = self.ns.name().to_owned();
        self.proxy.hold(move |request| request.writes("endpointslices") && request.namespace == namespace)
    }
}

#[tokio::test]
async fn an_update_that_conflicts_is_planned_again() {
    let cluster = vacant().await;
    let rig = Rig::start(&cluster).await;
    let name = rig.publish().await;
    let mut hold = rig.hold_writes();
    rig.ns.set_ready("web-1", false).await;
    let write = hold.next().await;
    rig.ns.annotate::<EndpointSlice>(&name, "example.com/note", "first").await;
    drop(hold);
    assert_eq!(write.forward().await, 409);

    let slices = rig.ns.shows(&["10.1.0.1 unready"]).await;
    assert_eq!(slices[0].annotations()["example.com/note"], "first");
    assert!(rig.actuator.metrics().await.sum("sluice_slice_conflicts_total", &[]) >= 1.0);
}

#[tokio::test]
async fn a_delete_spares_a_slice_that_has_changed_hands() {
    let cluster = vacant().await;
    let rig = Rig::start(&cluster).await;
    let name = rig.publish().await;
    let mut hold = rig.hold_writes();
    rig.ns.patch::<Service>("web", json!({"spec": {"selector": null}})).await;
    let delete = hold.next().await;
    let taken = rig.ns.label::<EndpointSlice>(&name, sluice_names::MANAGED_BY, "somebody.else").await;
    drop(hold);
    assert_eq!(delete.forward().await, 409);

    rig.ns.caught_up().await;
    assert_eq!(rig.ns.slices().await, [taken]);
}

#[tokio::test]
async fn a_create_whose_answer_is_lost_makes_one_slice() {
    let cluster = vacant().await;
    let rig = Rig::start(&cluster).await;
    let mut hold = rig.hold_writes();
    rig.ns.create(web()).await;
    let create = hold.next().await;
    drop(hold);
    assert_eq!(create.decide(Verdict::LoseAnswer).await, Some(201));

    rig.ns.create(web_pod(2)).await;
    assert_eq!(rig.ns.shows(&["10.1.0.1 ready", "10.1.0.2 ready"]).await.len(), 1);
    assert_eq!(rig.ns.slice_writes().iter().filter(|call| call.verb == "create").count(), 1);
}

#[tokio::test]
async fn a_dead_leaders_late_write_cannot_take_the_only_copy_of_an_endpoint() {
    let cluster = vacant().await;
    let rig = Rig::start(&cluster).await;
    let old = rig.publish().await;
    rig.ns.create(web_pod(2).port("http", 8080)).await;
    rig.ns.shows(&["10.1.0.1 ready", "10.1.0.2 ready"]).await;
    let target = |port: Value| json!({"spec": {"ports": [{"name": "http", "port": 80, "targetPort": port}]}});

    // `web-1` has no port of this name, so it moves to a new slice. Its removal from the old one is held up.
    let mut hold = rig.hold_writes();
    rig.ns.patch::<Service>("web", target("http".into())).await;
    assert_eq!(hold.next().await.forward().await, 201);
    let removal = hold.next().await;
    drop(hold);
    rig.actuator.kill();

    rig.ns.patch::<Service>("web", target(8080.into())).await;
    rig.actuator.respawn();
    assert_eq!(rig.ns.has_slices(1).await[0].name_any(), old);
    assert_eq!(removal.forward().await, 409);
}

#[tokio::test]
async fn nothing_is_written_until_every_watch_has_synced() {
    let cluster = vacant().await;
    let rig = Rig::start(&cluster).await;
    rig.publish().await;
    let before = rig.ns.slices().await;
    rig.actuator.kill();

    let mut pods = rig.proxy.hold(|request| request.resource == "pods");
    let mut others = rig.proxy.hold(|request| request.is_watch() && request.resource != "pods");
    rig.actuator.respawn();
    let pod_list = pods.next().await;
    // Services, Nodes and slices start to watch once their lists are in.
    for _ in 0..3 {
        drop(others.next().await);
    }
    assert!(!rig.actuator.admin("/readyz").await.unwrap().0.is_success());
    drop((pods, others, pod_list));
    rig.ns.caught_up().await;
    assert_eq!(rig.ns.slices().await, before);
}
