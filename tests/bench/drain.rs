//! Drains a real node with `kubectl drain` and with Sluice, and prints the requests that each loses.

use std::time::Instant;

use sluice_tests::nodes::{App, RealNodes, Workload};

const WORKLOADS: [Workload; 3] =
    [Workload::OneReplica, Workload::OneReplicaMinAvailable, Workload::ThreeReplicasMaxUnavailable];

/// Where a budget never allows the eviction, `kubectl drain` would retry for ever.
const GIVE_UP: &str = "60s";

#[tokio::main]
async fn main() {
    let nodes = RealNodes::start().await;
    println!(
        "| {:<29} | {:<13} | {:>6} | {:>5} | {:<20} |",
        "Workload", "Drained by", "Sent", "Lost", "Time"
    );
    println!("| {:-<29} | {:-<13} | {:->5}: | {:->4}: | {:-<20} |", "", "", "", "", "");
    for workload in WORKLOADS {
        with_kubectl(&nodes, workload).await;
        with_sluice(&nodes, workload).await;
    }
}

async fn with_kubectl(nodes: &RealNodes, workload: Workload) {
    nodes.reset().await;
    let _slices = nodes.controller_manager("endpointslice-controller", &[]);
    measure(nodes, workload, "kubectl drain", async {
        let output = nodes.kubectl(&["drain", "n1", "--timeout", GIVE_UP]).run().await;
        assert!(output.status.success() || output.stderr.contains("disruption budget"), "{output:?}");
        output.status.success()
    })
    .await;
}

async fn with_sluice(nodes: &RealNodes, workload: Workload) {
    nodes.reset().await;
    let _sluice = nodes.sluice(&["--services=all"]).await;
    measure(nodes, workload, "Sluice", async {
        nodes.start_drain("n1").await;
        nodes.drained("n1").await;
        true
    })
    .await;
}

/// `drain` returns whether it finished.
async fn measure(nodes: &RealNodes, workload: Workload, method: &str, drain: impl Future<Output = bool>) {
    let app = App::deploy(nodes, workload).await;
    let traffic = app.traffic();
    let start = Instant::now();
    let (time, tally) = if drain.await {
        (format!("{:.0?}", start.elapsed()), app.tally_once_moved(traffic).await)
    } else {
        (format!("unfinished after {GIVE_UP}"), traffic.stop().await)
    };
    println!("| {workload:<29} | {method:<13} | {:>6} | {:>5} | {time:<20} |", tally.sent(), tally.lost());
}
