//! The table of routes: each way in which traffic arrives, under a drain, a rollout and a scale-down.

use sluice_tests::nodes::{Case, Client, Install, Mover, RealNodes, Route, Server, Workload, trial};

use crate::judge::Judge;

const MOVERS: [Mover; 3] = [Mover::KubectlDrain, Mover::Rollout, Mover::ScaleDown];
const WORKLOADS: [Workload; 2] = [Workload::OneReplica, Workload::ThreeReplicasMaxUnavailable];
/// It must outlast a whole rollout of three, or an old pod exits while the node's traffic falls back to it.
const OWN_HOOK: Server = Server::OwnHook { seconds: 45 };

/// Each application, with a row's name for each of its clients.
fn applications(workload: Workload, mover: Mover) -> Vec<(Case, &'static [&'static str])> {
    let case = || Case::of(workload);
    let mut applications: Vec<(_, &[_])> = vec![
        (
            case().clients(&[Client::NewConnections, Client::KeepAlive]),
            &["ClusterIP, new connections", "Keep-alive pool, abrupt server"],
        ),
        (
            case().server(Server::Graceful).clients(&[Client::KeepAlive, Client::Grpc, Client::Slow]),
            &[
                "Keep-alive pool, graceful server",
                "gRPC, graceful server",
                "Requests of 10 s, graceful server",
            ],
        ),
        (case().behind(Route::Traefik), &["Traefik"]),
        (case().behind(Route::Local), &["Local policy"]),
        (case().behind(Route::Local).server(OWN_HOOK), &["Local policy, the pod's own hook"]),
        (case().behind(Route::Aws), &["AWS-like"]),
        (case().behind(Route::Aws).older(), &["AWS-like, no stop delay"]),
        (case().behind(Route::Neg), &["NEG-like"]),
    ];
    if mover == Mover::Rollout && workload == Workload::OneReplica {
        applications
            .push((Case::of(Workload::OneReplicaRecreate).behind(Route::Aws), &["AWS-like, Recreate"]));
    }
    applications
}

fn must_lose_nothing(case: &Case, client: Client, mover: Mover) -> bool {
    // Such a client stays on its connections until the server cuts them.
    let is_cut =
        case.route == Route::ClusterIp && case.server == Server::Abrupt && client == Client::KeepAlive;
    let is_unprotected = case.is_older && !mover.evicts();
    !is_cut && !is_unprotected && case.workload != Workload::OneReplicaRecreate
}

pub(crate) async fn print(nodes: &RealNodes, movers: &[Mover], route: &str, judge: &mut Judge) {
    println!("| Who moves the pods | Route | Workload | Without Sluice | Time | With Sluice | Time |");
    println!("| --- | --- | --- | ---: | ---: | ---: | ---: |");
    let movers = MOVERS.into_iter().filter(|mover| movers.contains(mover));
    // Both workloads at once starve two cores so much that reviews time out.
    for (mover, workload) in movers.flat_map(|mover| WORKLOADS.map(|workload| (mover, workload))) {
        let (cases, names): (Vec<_>, Vec<_>) = (applications(workload, mover).into_iter())
            .filter(|(_, names)| names.iter().any(|name| name.contains(route)))
            .unzip();
        let run = async |install| {
            nodes.reset().await;
            trial(nodes, mover, &cases, install).await
        };
        let (without, with) = (run(Install::NoSluice).await, run(Install::Admission).await);
        for (((case, names), without), with) in cases.iter().zip(names).zip(without).zip(with) {
            for (at, (&client, name)) in case.clients.iter().zip(names).enumerate() {
                let row = format!("{mover} | {name} | {}", case.workload);
                println!("| {row} | {} | {} |", without.figures(at), with.figures(at));
                let cell =
                    format!("{row} (in {}, {} pods with a hook)", with.namespace, with.pods_with_a_hook());
                judge.spans_the_move(&cell, &with.tallies[at]);
                if must_lose_nothing(case, client, mover) {
                    judge.loses_nothing(&cell, &with.tallies[at]);
                } else {
                    judge.is_no_worse(&cell, &with.tallies[at], &without.tallies[at]);
                }
            }
        }
    }
    println!();
}
