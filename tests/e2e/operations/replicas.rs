//! The actuator's calls to the planner: balancing, retries, TLS and the fallback.

use k8s_openapi::api::core::v1::Pod;
use rustix::process::Signal;
use sluice_tests::{Authority, Server, ServerLaunch, planner, pod};

use crate::operations::site::{Site, reaches};

const REPLICAS: &str = "sluice_plan_replicas";

impl Site {
    fn actuator_over_pods(&self) -> ServerLaunch {
        self.actuator().flag("planner", format!("pods://{}/sluice.dev/role=planner", self.ns.name()))
    }

    /// Starts a planner, and a ready Pod that stands for it.
    async fn planner_pod(&self, name: &str, launch: ServerLaunch) -> Server {
        let planner = launch.start().await;
        let pod = pod(name).label("sluice.dev/role", "planner").port("grpc", planner.address().port());
        self.ns.create(pod.on("n1").ready_at("127.0.0.1")).await;
        planner
    }
}

async fn calls(planner: &Server) -> f64 {
    planner.metrics().await.sum("sluice_planner_requests_total", &[("code", "Ok")])
}

async fn failed_syncs(actuator: &Server) -> Option<f64> {
    actuator.metrics().await.get("endpoint_slice_controller_syncs", &[("result", "error")])
}

#[tokio::test]
async fn calls_are_spread_over_the_planner_pods_that_are_ready() {
    let site = Site::new("spread").await;
    let (a, b) = (site.planner_pod("a", planner()).await, site.planner_pod("b", planner()).await);
    let actuator = site.actuator_over_pods().start().await;
    site.published().await;
    for _ in 0..3 {
        site.flip_and_see().await;
    }
    assert!(calls(&a).await > 0.0 && calls(&b).await > 0.0);

    site.ns.set_ready("a", false).await;
    reaches(&actuator, REPLICAS, 1.0).await;
    site.flip_and_see().await;
    let before = calls(&a).await;
    site.flip_and_see().await;
    site.flip_and_see().await;
    assert_eq!(calls(&a).await, before);
}

#[tokio::test]
async fn planner_pods_come_and_go_with_no_failed_sync() {
    let site = Site::new("churn").await;
    let mut old = site.planner_pod("p0", planner()).await;
    let actuator = site.actuator_over_pods().start().await;
    site.published().await;

    // Each ends while its Pod still says ready: cleanly, by a crash, and as if its node had died.
    for (round, signal) in [Signal::TERM, Signal::KILL, Signal::STOP].into_iter().enumerate() {
        let new = site.planner_pod(&format!("p{}", round + 1), planner()).await;
        reaches(&actuator, REPLICAS, 2.0).await;
        old.signal(signal);
        site.flip_and_see().await;
        site.flip_and_see().await;
        site.ns.delete_now::<Pod>(&format!("p{round}")).await;
        reaches(&actuator, REPLICAS, 1.0).await;
        old = new;
    }
    assert_eq!(failed_syncs(&actuator).await, Some(0.0));
    assert!(actuator.metrics().await.sum("sluice_plan_calls_total", &[("code", "Unavailable")]) > 0.0);
}

#[tokio::test]
async fn planner_pods_are_called_over_mutual_tls_through_a_change_of_authority() {
    let site = Site::new("rotation").await;
    let (old, new) = (Authority::named("old"), Authority::named("new"));
    let (server, client) = (old.issue("sluice-planner"), old.issue("actuator"));
    let planner =
        site.planner_pod("p", planner().serving_tls(&server).flag("tls-allow-client", "actuator")).await;
    let actuator = site.actuator_over_pods().calling_tls(&client).start().await;
    site.published().await;

    new.reissue("sluice-planner", &server);
    new.reissue("actuator", &client);
    planner.logged("reloaded the TLS files").await;
    actuator.logged("reloaded the TLS files").await;
    site.flip_and_see().await;
}

#[tokio::test]
async fn an_https_planner_must_have_the_expected_name() {
    let site = Site::new("https").await;
    let authority = Authority::named("ca");
    let planner = planner().serving_tls(&authority.issue("planner.example")).start().await;
    let launch = || {
        let url = format!("https://{}", planner.address());
        site.actuator().flag("planner", url).calling_tls(&authority.issue("actuator"))
    };
    launch().start().await.logged("not valid for name").await;
    assert_eq!(calls(&planner).await, 0.0);

    let _actuator = launch().flag("planner-server-name", "planner.example").start().await;
    site.published().await;
}

#[tokio::test]
async fn tls_flags_that_would_be_ignored_stop_the_actuator() {
    let site = Site::new("flags").await;
    let (planner, client) = (planner().start().await, Authority::named("ca").issue("actuator"));
    let launches = [
        (site.actuator().planner(&planner).calling_tls(&client), "plaintext"),
        (site.actuator().flag("planner", format!("https://{}", planner.address())), "needs --planner-ca"),
    ];
    for (launch, complaint) in launches {
        let actuator = launch.spawn();
        assert!(!actuator.exit().await.success());
        assert!(actuator.log().contains(complaint), "{}", actuator.log());
    }
}

#[tokio::test]
async fn the_fallback_plans_loudly_until_a_planner_answers_again() {
    let site = Site::new("fallback").await;
    let planner = planner().start().await;
    planner.kill();
    let actuator = site.actuator().planner(&planner).arg("--planner-fallback=true").start().await;
    site.published().await;
    actuator.logged("no planner answers; planning in process").await;
    assert!(actuator.metrics().await.sum("sluice_plan_fallbacks_total", &[]) > 0.0);

    planner.restart().await;
    sluice_tests::eventually("the planner is called again", async || {
        site.flip_and_see().await;
        sluice_tests::check!(calls(&planner).await > 0.0);
        Ok(())
    })
    .await;
    actuator.logged("a planner answers again").await;
    assert_eq!(failed_syncs(&actuator).await, Some(0.0));
}

#[tokio::test]
async fn without_the_fallback_nothing_is_written_until_a_planner_pod_is_ready() {
    let site = Site::new("waiting").await;
    let actuator = site.actuator_over_pods().start().await;
    actuator.logged("sync failed").await;
    assert!(!site.is_published().await);

    let _planner = site.planner_pod("p", planner()).await;
    site.published().await;
}
