//! Workloads as users have them, with the real controllers and scheduler.

#![allow(clippy::unwrap_used, reason = "tests")]

mod causes;
mod ends;
mod flags;
mod leftovers;
mod service;

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use sluice_tests::{Cluster, Process, Shared, Sluice, check, eventually, field::Field};

async fn field(prefix: &str) -> Field<'static> {
    static SHARED: Shared<(Cluster, Sluice, [Process; 2])> = Shared::const_new();
    let start = || async {
        let cluster = Cluster::start().await;
        let (controllers, sluice) = (
            cluster.workload_controllers(),
            cluster.sluice_with_admission(&[sluice_tests::OLDER_PODS]).await,
        );
        (cluster, sluice, controllers)
    };
    Field::on(&SHARED.get_or_init(start).await.0, prefix).await
}

/// Waits for a pod of `web` other than these that is running, ready or not.
async fn newcomer(field: &Field<'_>, known: &[String]) -> Pod {
    eventually("a new pod runs", async || {
        let runs =
            |pod: &Pod| !known.contains(&pod.name_any()) && pod.status.iter().any(|it| it.pod_ip.is_some());
        field.pods().await.into_iter().find(runs).ok_or(anyhow::anyhow!("none does"))
    })
    .await
}

async fn pod_is(field: &Field<'_>, name: &str, what: &str, is_so: impl Fn(Option<&Pod>) -> bool) {
    eventually(&format!("{name} is {what}"), async || {
        let pod = field.find::<Pod>(name).await;
        check!(is_so(pod.as_ref()), "{:?}", pod.map(|pod| pod.metadata));
        Ok(())
    })
    .await;
}

/// The times at which Sluice's patches of this object had the text.
fn patched(calls: &[sluice_tests::Call], name: &str, text: &str) -> Vec<jiff::Timestamp> {
    let has_it =
        |it: &&sluice_tests::Call| it.name == name && it.succeeded() && it.body.to_string().contains(text);
    calls.iter().filter(has_it).map(|it| it.received).collect()
}
