//! Faults that could keep other Services' pods from being published.

use sluice_tests::isolation::{Bystander, Fault, FaultyTenant};
use sluice_tests::{check, eventually, pod};

use crate::isolation::site::shared;

async fn comes_to_have(faulty: &FaultyTenant<'_>, service: &str, endpoints: usize) {
    eventually(&format!("{service} has {endpoints} ready endpoint(s)"), async || {
        let found = faulty.ready_endpoints(service).await;
        check!(found == endpoints, "it has {found}");
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn a_pod_is_published_ahead_of_40_services_whose_webhook_hangs() {
    let site = shared().await;
    let bystander = Bystander::arrive(site).await;
    let faulty = FaultyTenant::cause(site, Fault::HungSlices).await;
    bystander.is_published().await;
    // In a single line, all 40 would have had their turn first.
    assert!(faulty.calls_caught() < Some(40), "{:?}", faulty.calls_caught());
    assert_eq!(faulty.ready_endpoints("odd-0").await, 0);
    faulty.leave().await;
}

#[tokio::test]
async fn a_pod_with_30_000_labels_is_published_and_so_are_others() {
    let site = shared().await;
    let bystander = Bystander::arrive(site).await;
    let faulty = FaultyTenant::cause(site, Fault::ManyLabels).await;
    bystander.is_published().await;
    comes_to_have(&faulty, "odd", 1).await;
    bystander.is_drained().await;
    faulty.leave().await;
}

#[tokio::test]
async fn a_slice_written_under_upstreams_name_pauses_only_its_own_service() {
    let site = shared().await;
    let bystander = Bystander::arrive(site).await;
    let faulty = FaultyTenant::cause(site, Fault::ForgedSlice).await;
    faulty.tenant.namespace.create(pod("late").label("app", "web").on("spare").ready_at("198.19.0.1")).await;
    bystander.is_published().await;
    assert_eq!(faulty.ready_endpoints("web").await, 1, "the forger's own Service is paused");
    faulty.leave().await;
}

#[tokio::test]
async fn a_pod_is_published_while_the_planners_other_callers_idle_or_do_not_read() {
    let site = shared().await;
    let bystander = Bystander::arrive(site).await;
    let faulty = FaultyTenant::cause(site, Fault::IdleCallers).await;
    bystander.is_published().await;
    assert_eq!(site.planner.metrics().await.sum("sluice_planner_shed_total", &[]), 0.0);
    faulty.leave().await;
}
