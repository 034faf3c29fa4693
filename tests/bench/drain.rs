//! Moves real pods under real traffic, with Sluice and without, and prints the requests that are lost.

use std::process::ExitCode;

use clap::{Parser, ValueEnum};
use sluice_tests::nodes::{Install, Mover, Outcome, RealNodes, Workload, trial};

const EVICTED: [Workload; 5] = [
    Workload::OneReplica,
    Workload::OneReplicaMinAvailable,
    Workload::OneReplicaMaxUnavailable,
    Workload::ThreeReplicasMaxUnavailable,
    Workload::ThreeStatefulMaxUnavailable,
];

/// Prints the table of lost requests, and fails if Sluice loses a new connection.
#[derive(Parser)]
struct Args {
    /// Only these rows
    movers: Vec<Mover>,
}

#[tokio::main]
async fn main() -> ExitCode {
    let Args { movers } = Args::parse();
    let nodes = RealNodes::start().await;
    println!(
        "Requests lost of those sent on new connections, lost on kept-alive ones, and the time taken.\n"
    );
    println!(
        "| Who moves the pods | Workload | Without Sluice | Kept alive | Time | With Sluice | Kept alive | Time |"
    );
    println!("| --- | --- | ---: | ---: | ---: | ---: | ---: | ---: |");
    let mut status = ExitCode::SUCCESS;
    for &mover in if movers.is_empty() { Mover::value_variants() } else { &movers } {
        for &workload in if mover.evicts() { &EVICTED[..] } else { &[Workload::ThreeReplicas] } {
            let run = async |install| {
                nodes.reset().await;
                trial(&nodes, mover, workload, install).await
            };
            let without = match mover {
                Mover::SluiceDrain => "- | - | -".into(),
                _ => cells(&run(Install::NoSluice).await),
            };
            let with = run(Install::Admission).await;
            println!("| {mover} | {workload} | {without} | {} |", cells(&with));
            if with.new_connections.lost() + with.kept_alive.lost() > 0 {
                eprintln!("{with:?}");
            }
            if with.new_connections.lost() > 0 {
                status = ExitCode::FAILURE;
            }
        }
    }
    status
}

fn cells(Outcome { time, new_connections, kept_alive }: &Outcome) -> String {
    let time = time.map_or("never moves".into(), |time| format!("{:.0} s", time.as_secs_f64()));
    format!("{} of {} | {} | {time}", new_connections.lost(), new_connections.sent(), kept_alive.lost())
}
