//! Writes that fail without being refused, for longer than `--replacement-timeout`.

use futures::future::join_all;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use sluice_tests::isolation::{Bystander, Fault, FaultyTenant, Outage, Site};
use sluice_tests::{ClusterOptions, check, eventually};

/// The pauses between so many tries add up to 31 s. It is also more tries than a pod is given if they are refused.
const FAILURES: usize = 6;
const TIMEOUT: &str = "--replacement-timeout=10s";

#[tokio::test]
async fn patches_and_evictions_that_fail_for_long_are_retried_and_the_floor_holds() {
    let site = Site::start(ClusterOptions::default(), &[TIMEOUT]).await;
    let outages = [Outage::Throttled, Outage::NotSent, Outage::ServerError];
    let faults =
        outages.into_iter().flat_map(|it| ["pods", "pods/eviction"].map(|to| Fault::FailingWrites(to, it)));
    let tenants = join_all(faults.map(async |fault| (fault, FaultyTenant::cause(&site, fault).await))).await;
    Bystander::arrive(&site).await.is_drained().await;

    join_all(tenants.into_iter().map(async |(fault, mut faulty)| {
        eventually(&format!("{fault:?} has been retried"), async || {
            let pod = faulty.tenant.namespace.find::<Pod>(&faulty.tenant.pod.name_any()).await;
            assert!(
                pod.is_some_and(|pod| pod.metadata.deletion_timestamp.is_none()),
                "{fault:?}: it has gone"
            );
            assert!(faulty.ready_endpoints("web").await > 0, "{fault:?}: the Service is empty");
            check!(faulty.calls_caught() >= Some(FAILURES), "{:?} tries", faulty.calls_caught());
            Ok(())
        })
        .await;
        faulty.relent();
        faulty.tenant.is_moved().await;
        assert!(faulty.tenant.was_replaced_first().await, "{fault:?}");
    }))
    .await;
}
