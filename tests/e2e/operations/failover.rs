//! Leader election.

use std::time::Duration;

use k8s_openapi::api::coordination::v1::Lease;
use rustix::process::Signal;
use sluice_tests::{Request, Server, ServerLaunch, Verdict, consistently, planner};

use crate::operations::site::{Site, reaches};

const LEADER: &str = "sluice_leader";
const LEASE: &str = "sluice-actuator";
/// No test waits this long, so a takeover cannot be an expiry.
const NEVER_EXPIRES: &str = "1h";
const SHORT: &str = "3s";

impl Site {
    fn candidate(&self, name: &str, planner: &Server, duration: &str) -> ServerLaunch {
        (self.actuator().planner(planner).arg("--leader-elect=true"))
            .flag("lease-namespace", self.ns.name())
            .flag("lease-identity", name)
            .flag("lease-duration", duration)
    }

    async fn holder(&self) -> String {
        let lease = self.ns.get::<Lease>(LEASE).await;
        lease.spec.and_then(|spec| spec.holder_identity).unwrap_or_default()
    }
}

async fn writes(actuator: &Server) -> f64 {
    actuator.metrics().await.sum("endpoint_slice_controller_changes", &[])
}

fn without_leases(request: &Request) -> Verdict {
    if request.resource == "leases" { Verdict::Hang } else { Verdict::Forward }
}

#[tokio::test]
async fn a_standby_writes_nothing_and_takes_over_with_warm_caches_after_a_clean_shutdown() {
    let (site, planner) = (Site::new("handover").await, planner().start().await);
    let first = site.candidate("first", &planner, NEVER_EXPIRES).start().await;
    site.published().await;
    let second = site.candidate("second", &planner, NEVER_EXPIRES).start().await;
    second.logged("standing by").await;
    site.flip_and_see().await;
    assert_eq!(writes(&second).await, 0.0);

    let lists =
        || site.cluster.calls().iter().filter(|call| call.verb == "list" && call.resource == "pods").count();
    let lists_before = lists();
    assert!(lists_before >= 2);
    assert!(first.terminate().await.success());
    site.flip_and_see().await;
    assert!(site.holder().await.starts_with("second_"));
    assert_eq!(lists(), lists_before);
    reaches(&second, LEADER, 1.0).await;
}

#[tokio::test]
async fn a_leader_that_cannot_renew_stops_writing_before_another_leads() {
    let (site, planner) = (Site::new("cut-off").await, planner().start().await);
    let proxy = site.cluster.proxy();
    let first = site.candidate("first", &planner, SHORT).kubeconfig(proxy.kubeconfig()).start().await;
    site.published().await;

    proxy.intercept(without_leases);
    let second = site.candidate("second", &planner, NEVER_EXPIRES).start().await;
    reaches(&second, LEADER, 1.0).await;
    // So that any write from here on is the old leader's.
    second.signal(Signal::STOP);
    site.flip().await;
    first.logged("not the leader").await;
    assert!(!site.is_published().await);

    proxy.forward_all();
    assert!(!first.exit().await.success());
    assert!(first.log().contains("lost the Lease"));
    second.signal(Signal::CONT);
    site.published().await;
}

#[tokio::test]
async fn a_frozen_leader_is_replaced_and_writes_nothing_when_it_wakes() {
    let (site, planner) = (Site::new("frozen").await, planner().start().await);
    let first = site.candidate("first", &planner, SHORT).start().await;
    site.published().await;
    first.signal(Signal::STOP);
    let second = site.candidate("second", &planner, NEVER_EXPIRES).start().await;
    reaches(&second, LEADER, 1.0).await;
    second.kill();

    site.flip().await;
    first.signal(Signal::CONT);
    assert!(!first.exit().await.success());
    assert!(!site.is_published().await);
}

#[tokio::test]
async fn a_leader_that_nobody_replaced_carries_on_after_an_outage() {
    let (site, planner) = (Site::new("outage").await, planner().start().await);
    let proxy = site.cluster.proxy();
    let only = site.candidate("only", &planner, SHORT).kubeconfig(proxy.kubeconfig()).start().await;
    site.published().await;

    proxy.intercept(without_leases);
    reaches(&only, LEADER, 0.0).await;
    site.flip().await;
    proxy.forward_all();
    site.published().await;
    assert!(only.is_running());
}

#[tokio::test]
async fn deleting_the_lease_does_not_make_a_second_leader() {
    let (site, planner) = (Site::new("deleted").await, planner().start().await);
    let first = site.candidate("first", &planner, NEVER_EXPIRES).start().await;
    reaches(&first, LEADER, 1.0).await;
    let second = site.candidate("second", &planner, SHORT).start().await;
    second.logged("standing by").await;

    site.ns.delete::<Lease>(LEASE).await;
    consistently(Duration::from_secs(2), "the standby stands by", async || {
        sluice_tests::check!(second.metrics().await.get(LEADER, &[]) == Some(0.0));
        Ok(())
    })
    .await;
}
