//! A Service whose pods keep changing, and a consumer that watches its slices.

use std::{
    cell::RefCell,
    collections::BTreeSet,
    pin::pin,
    sync::{Arc, Mutex},
    time::Duration,
};

use fastrand::Rng;
use futures::StreamExt;
use k8s_openapi::api::{core::v1::Pod, discovery::v1::EndpointSlice};
use kube::{
    ResourceExt,
    api::{DeleteParams, ListParams, Patch},
    runtime::{reflector, watcher},
};
use serde_json::json;
use sluice_tests::{Cluster, Namespace, check, eventually, pod, service};

const STEADY: usize = 8;
const CHURNED: usize = 20;
/// How many changes come before a fault, and how many after.
const BURST: usize = 15;

pub(crate) struct Churn {
    namespace: Namespace,
    rng: RefCell<Rng>,
    /// Each time that the consumer saw too few of the steady pods.
    gaps: Arc<Mutex<Vec<BTreeSet<String>>>>,
}

impl Churn {
    pub(crate) async fn start(cluster: &Cluster) -> Self {
        let namespace = cluster.namespace("churn").await;
        namespace.create(service("web").selects("app", "web")).await;
        for n in 0..STEADY {
            let steady = pod(&format!("steady-{n}")).label("app", "web").on("n1");
            namespace.create(steady.ready_at(&format!("10.1.0.{}", n + 1))).await;
        }
        let churn = Self { namespace, rng: Rng::with_seed(1).into(), gaps: Arc::default() };
        churn.settles().await;
        churn.watch_for_gaps();
        churn
    }

    /// Changes pods before, during and after a fault.
    pub(crate) async fn through(&self, fault: impl Future<Output = ()>) {
        self.changes(BURST).await;
        tokio::select! {
            () = fault => {}
            () = self.changes(usize::MAX) => {}
        }
        self.changes(BURST).await;
    }

    /// Returns a revision at which they are gone.
    pub(crate) async fn delete_every_churned_pod(&self) -> String {
        let (pods, churned) = (self.namespace.api::<Pod>(), ListParams::default().labels("churned"));
        pods.delete_collection(&DeleteParams::default().grace_period(0), &churned)
            .await
            .expect("delete pods");
        // So that the slices cannot be right by having missed everything.
        let last = pod("last").label("app", "web").on("n1").ready_at("10.3.0.1");
        self.namespace.create(last).await.resource_version().expect("a version")
    }

    pub(crate) async fn settles(&self) {
        eventually("the slices match the pods", async || {
            let row = |pod: Pod| {
                let status = pod.status?;
                // A delete that a fault cuts short leaves its pod terminating.
                let ready =
                    status.conditions?[0].status == "True" && pod.metadata.deletion_timestamp.is_none();
                Some((pod.metadata.uid?, status.pod_ip?, ready))
            };
            let mut wanted: Vec<_> =
                self.namespace.list::<Pod>("").await.into_iter().filter_map(row).collect();
            let slices = self.namespace.list::<EndpointSlice>("").await;
            let mut found: Vec<_> = (slices.into_iter().flat_map(|slice| slice.endpoints))
                .filter_map(|e| Some((e.target_ref?.uid?, e.addresses[0].clone(), e.conditions?.ready?)))
                .collect();
            wanted.sort();
            found.sort();
            let missing: Vec<_> = wanted.iter().filter(|row| !found.contains(row)).collect();
            check!(wanted == found, "{missing:?} are missing, or there are too many: {found:?}");
            Ok(())
        })
        .await;
        assert_eq!(*self.gaps.lock().expect("no panic"), [], "a steady pod was in no slice");
    }

    /// A change that fails, as while the API server is down, is simply not made.
    async fn changes(&self, count: usize) {
        let pods = self.namespace.api::<Pod>();
        let mut pace = tokio::time::interval(Duration::from_millis(20));
        for _ in 0..count {
            pace.tick().await;
            let mut rng = self.rng.borrow_mut().fork();
            let n = rng.usize(1..=CHURNED);
            let name = format!("churned-{n}");
            if rng.u8(..4) == 0 {
                let _ = pods.delete(&name, &DeleteParams::default().grace_period(0)).await;
                continue;
            }
            let new = pod(&name).label("app", "web").label("churned", "").on("n1");
            let new = new.running(&[&format!("10.2.0.{n}")], rng.bool()).build();
            let _ = pods.create(&Default::default(), &new).await;
            let _ = pods
                .patch_status(&name, &Default::default(), &Patch::Merge(json!({"status": new.status})))
                .await;
        }
    }

    fn watch_for_gaps(&self) {
        let (store, writer) = reflector::store();
        let events = reflector(writer, watcher(self.namespace.api::<EndpointSlice>(), Default::default()));
        let gaps = self.gaps.clone();
        tokio::spawn(async move {
            let mut events = pin!(events);
            while let Some(event) = events.next().await {
                match event {
                    Ok(watcher::Event::Init | watcher::Event::InitApply(_)) => continue,
                    Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
                    Ok(_) => {
                        let endpoints = store.state().into_iter().flat_map(|slice| slice.endpoints.clone());
                        let names = endpoints.filter_map(|endpoint| endpoint.target_ref?.name);
                        let steady: BTreeSet<_> = names.filter(|name| name.starts_with("steady-")).collect();
                        gaps.lock().expect("no panic").extend((steady.len() < STEADY).then_some(steady));
                    }
                }
            }
        });
    }
}
