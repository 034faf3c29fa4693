//! `make load`: the planner's binary under ghz, beside one sync by upstream's Go library.

mod args;
mod ghz;
mod overload;
#[path = "../usage.rs"]
mod usage;

use std::{
    collections::BTreeMap,
    process::{Command, Stdio},
    time::Duration,
};

use clap::Parser;
use prost::Message;
use sluice_tests::{payloads, planner, tool};

use crate::{
    args::{Args, ROOT},
    usage::millis,
};

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let args = Args::parse();
    let large = payloads::one_change(5000).encode_to_vec();
    let cases = [
        ("health", Vec::new()),
        ("slices-10", payloads::one_change(10).encode_to_vec()),
        ("slices-100", payloads::one_change(100).encode_to_vec()),
        ("slices-5000", large.clone()),
        ("slices-partial", payloads::one_change_partial(5000).encode_to_vec()),
        ("termination-110", payloads::termination(110).encode_to_vec()),
        ("departures-110", payloads::departures(110).encode_to_vec()),
    ];
    let cpu = table(&args, cases).await;
    overload::run(&args, &large).await;

    let upstream = upstream_sync(&args);
    println!(
        "\nOne sync of the same 5,000 pods by k8s.io/endpointslice: {:.2} ms of CPU\n",
        millis(upstream)
    );
    compare("10-pod plan / health check", cpu["slices-10"], cpu["health"]);
    compare("5,000-pod plan / upstream's sync", cpu["slices-5000"], upstream);
    println!("\nghz's reports are in {}", args.output().display());
}

/// Prints a row for each case, and returns their CPU per call.
async fn table(
    args: &Args,
    cases: impl IntoIterator<Item = (&'static str, Vec<u8>)>,
) -> BTreeMap<&'static str, Duration> {
    let planner = planner().start().await;
    let mut cpu = BTreeMap::new();
    println!(
        "{:<16} {:>9} {:>9} {:>9} {:>9} {:>12}",
        "case", "bytes", "calls/s", "p50 ms", "p99 ms", "CPU ms/call"
    );
    for (name, request) in cases {
        let run = ghz::run(args, &planner, name, &request).await;
        assert!(run.statuses.keys().eq(["OK"]), "calls failed on {name}: {:?}", run.statuses);
        let [p50, p99, each] = [run.percentile(50), run.percentile(99), run.cpu_per_call()].map(millis);
        println!(
            "{name:<16} {:>9} {:>9.0} {p50:>9.2} {p99:>9.2} {each:>12.3}",
            request.len(),
            run.per_second()
        );
        cpu.insert(name, run.cpu_per_call());
    }
    cpu
}

fn upstream_sync(args: &Args) -> Duration {
    let mut go = Command::new(tool("go"));
    go.current_dir(ROOT).args(["-C", "tests/bench/load/upstream", "run", ".", "-pods=5000"]);
    go.args(args.duration.iter().map(|duration| format!("-duration={duration}")));
    let output = go.stderr(Stdio::inherit()).output().expect("start go");
    assert!(output.status.success(), "measuring upstream ended with {}", output.status);
    Duration::from_secs_f64(String::from_utf8_lossy(&output.stdout).trim().parse().expect("seconds"))
}

fn compare(what: &str, ours: Duration, theirs: Duration) {
    println!("{what:<34} {:>7.3}", ours.div_duration_f64(theirs));
}
