//! Ten times the concurrency that the planner is set to serve.

use std::time::{Duration, Instant};

use sluice_tests::{Server, planner};
use tokio::time::{sleep, timeout};
use tonic::transport::Channel;
use tonic_health::pb::{HealthCheckRequest, health_client::HealthClient};

use crate::{Args, ghz, usage};

/// `ghz/overload.json` has ten times as many workers.
const CONCURRENCY: usize = 16;
const BUDGET_MIB: u32 = 256;
const HEALTH_TIMEOUT: Duration = Duration::from_secs(5);

pub(crate) async fn run(args: &Args, request: &[u8]) {
    let planner = planner()
        .flag("max-concurrent-requests", CONCURRENCY.to_string())
        .flag("memory-budget", format!("{BUDGET_MIB}Mi"));
    let planner = planner.start().await;
    let mut checks = Vec::new();
    let run = tokio::select! {
        run = ghz::run(args, &planner, "overload", request) => run,
        () = check_health(&planner, &mut checks) => unreachable!("it goes on for ever"),
    };
    let peak = usage::peak_mib(&[planner.id()]);
    let slowest = usage::millis(checks.iter().copied().max().expect("a health check"));

    println!("\nOverload: 5,000-pod plans from {} callers, with room for {CONCURRENCY}", 10 * CONCURRENCY);
    println!("  answers      {:?}", run.statuses);
    println!(
        "  plans        {:.0} a second, p99 {:.1} ms",
        run.per_second(),
        usage::millis(run.percentile(99))
    );
    println!("  peak memory  {peak:.0} MiB, with --memory-budget={BUDGET_MIB}Mi");
    println!("  health       all {} checks answered, the slowest in {slowest:.1} ms", checks.len());

    assert!(run.statuses.keys().eq(["OK", "Unavailable"]), "expected plans and retryable refusals only");
    let shed = planner.metrics().await.sum("sluice_planner_shed_total", &[]);
    assert_eq!(
        shed, run.statuses["Unavailable"] as f64,
        "every refusal is the planner's, not a broken connection"
    );
    assert!(peak < f64::from(BUDGET_MIB), "the planner outgrew its budget");
}

async fn check_health(planner: &Server, latencies: &mut Vec<Duration>) {
    let mut client = HealthClient::new(Channel::from_shared(planner.url()).expect("a URL").connect_lazy());
    loop {
        let asked = Instant::now();
        let answer = timeout(HEALTH_TIMEOUT, client.check(HealthCheckRequest::default())).await;
        answer.expect("health answers in time").expect("health succeeds");
        latencies.push(asked.elapsed());
        sleep(Duration::from_millis(50)).await;
    }
}
