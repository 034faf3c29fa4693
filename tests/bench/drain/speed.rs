//! The table of speeds: a drain with Sluice, beside the same drain of pods that have a hand-written sleep.

use sluice_tests::nodes::{Case, Install, Mover, Outcome, RealNodes, Server, Workload, trial};

use crate::judge::Judge;

const WORKLOADS: [Workload; 2] =
    [Workload::ThreeReplicasMaxUnavailable, Workload::ThreeStatefulMaxUnavailable];
/// As long as Sluice's default delay.
const BY_HAND: Server = Server::OwnSleep { seconds: 5 };

pub(crate) async fn print(nodes: &RealNodes, movers: &[Mover], judge: &mut Judge) {
    println!("| Drainer | Workload | By hand (s) | With Sluice (s) | Ratio | No stop delay (s) | Ratio |");
    println!("| --- | --- | ---: | ---: | ---: | ---: | ---: |");
    for &mover in movers.iter().filter(|it| matches!(it, Mover::KubectlDrain | Mover::Karpenter)) {
        // One drain moves them all. The API server never calls Sluice for a namespace that has opted out.
        let kinds = |it| [Case::of(it).server(BY_HAND).opted_out(), Case::of(it), Case::of(it).older()];
        nodes.reset().await;
        let outcomes = trial(nodes, mover, WORKLOADS.map(kinds).as_flattened(), Install::Admission).await;
        for (workload, outcomes) in WORKLOADS.iter().zip(outcomes.chunks(3)) {
            let seconds = |it: &Outcome| it.time.expect("its pods moved").as_secs_f64();
            let [by_hand, with, older] = [0, 1, 2].map(|at| seconds(&outcomes[at]));
            println!(
                "| {mover} | {workload} | {by_hand:.1} | {with:.1} | {:.2} | {older:.1} | {:.2} |",
                with / by_hand,
                older / by_hand
            );
            for with in &outcomes[1..] {
                judge.loses_nothing(
                    &format!("{mover} | {workload}, in {},", with.namespace),
                    &with.tallies[0],
                );
            }
        }
    }
}
