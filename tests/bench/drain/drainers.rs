//! The table of drainers: each program that evicts or deletes, on each kind of workload, behind the ClusterIP.

use sluice_tests::nodes::{Case, Install, Mover, Outcome, RealNodes, Workload, trial};

use crate::judge::Judge;

const EVICTED: [Workload; 5] = [
    Workload::OneReplica,
    Workload::OneReplicaMinAvailable,
    Workload::OneReplicaMaxUnavailable,
    Workload::ThreeReplicasMaxUnavailable,
    Workload::ThreeStatefulMaxUnavailable,
];

pub(crate) async fn print(nodes: &RealNodes, movers: &[Mover], judge: &mut Judge) {
    println!(
        "| Who moves the pods | Workload | Without Sluice | Time | With Sluice | Time | No stop delay | Time |"
    );
    println!("| --- | --- | ---: | ---: | ---: | ---: | ---: | ---: |");
    for &mover in movers {
        let workloads = match mover {
            // The table of routes has these.
            Mover::Rollout | Mover::ScaleDown => continue,
            Mover::DeletePod => &[Workload::ThreeReplicas],
            _ => &EVICTED[..],
        };
        let run = async |cases: &[Case], install| {
            nodes.reset().await;
            trial(nodes, mover, cases, install).await
        };
        let mut cases: Vec<_> = workloads.iter().map(|&workload| Case::of(workload)).collect();
        let without =
            if mover == Mover::SluiceDrain { Vec::new() } else { run(&cases, Install::NoSluice).await };
        if mover.evicts() {
            cases.extend(workloads.iter().map(|&workload| Case::of(workload).older()));
        }
        let with = run(&cases, Install::Admission).await;

        for (at, workload) in workloads.iter().enumerate() {
            let outcomes = [without.get(at), with.get(at), with.get(workloads.len() + at)];
            let figures = outcomes.map(|it| it.map_or("- | -".into(), |it: &Outcome| it.figures(0)));
            println!("| {mover} | {workload} | {} |", figures.join(" | "));
            for with in outcomes[1..].iter().flatten() {
                let cell = format!("{mover} | {workload}, in {},", with.namespace);
                judge.loses_nothing(&cell, &with.tallies[0]);
                if with.time.is_some() {
                    judge.spans_the_move(&cell, &with.tallies[0]);
                }
            }
        }
    }
}
