//! Runs the real binaries at sizes that no API server here could hold.

mod pods;
pub(crate) mod reviews;
mod source;

use std::{ops::Range, time::Instant};

use sluice_tests::{actuator, planner};
use source::Source;

use crate::{
    usage::{cpu, millis, peak_mib, quiet},
    workload::{Workload, sample},
};

/// The most that the planner admits in one Service by default.
const LARGEST_SERVICE: usize = 150_000;
const CHANGES: usize = 2000;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The pods of the smaller cluster and of the larger
    #[arg(num_args = 2, default_values_t = [15_000, 150_000])]
    sizes: Vec<usize>,
}

pub(crate) async fn run(Args { sizes }: Args) {
    let [small, large] = [measure(sizes[0]).await, measure(sizes[1]).await];
    println!("| | {} pods | {} pods | Ratio |\n| --- | ---: | ---: | ---: |", sizes[0], sizes[1]);
    for ((name, small), (_, large)) in small.into_iter().zip(large) {
        println!("| {name} | {small:.2} | {large:.2} | {:.1} |", large / small);
    }
}

async fn measure(pods: usize) -> [(&'static str, f64); 6] {
    let workload = Workload { pods, large: LARGEST_SERVICE.min(pods / 3) };
    eprintln!("{pods} pods, {} nodes, {} Services", workload.nodes(), workload.services());
    let source = Source::serve(workload, pods::Pods::sample(workload).await).await;
    let planner = planner().start().await;
    let started = Instant::now();
    let actuator = actuator(source.kubeconfig()).planner(&planner).arg("--services=all").start().await;
    let pids = [planner.id(), actuator.id()];
    source.shows_ready(pods).await;
    let cold_start = started.elapsed();
    quiet(&pids).await;
    let cold_start_cpu = cpu(&pids);

    // One at a time, so that no two changes share a sync.
    let mut ready = pods;
    let mut cpu_per_change = async |pods: Range<usize>| {
        let before = cpu(&pids);
        for pod in sample(pods, CHANGES) {
            ready -= 1;
            source.make_unready(pod);
            source.shows_ready(ready).await;
        }
        millis(cpu(&pids) - before) / CHANGES as f64
    };
    [
        ("Cold start (s)", cold_start.as_secs_f64()),
        ("CPU, cold start (s)", cold_start_cpu.as_secs_f64()),
        ("CPU per change, small Services (ms)", cpu_per_change(workload.small_pods()).await),
        ("CPU per change, large Service (ms)", cpu_per_change(workload.large_pods()).await),
        ("Peak memory, actuator (MiB)", peak_mib(&[actuator.id()])),
        ("Peak memory, planner (MiB)", peak_mib(&[planner.id()])),
    ]
}
