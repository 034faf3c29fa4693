//! No request is lost under upstream's slices, whoever moves the pods and however traffic reaches them. Each test
//! moves its cases side by side. `make bench-drain` runs the whole tables.

use serde_json::json;
use sluice_tests::nodes::Workload::*;
use sluice_tests::nodes::{Case, Client, Install, Mover, Outcome, Route, Server, trial};

use crate::nodes;

async fn run(mover: Mover, cases: &[Case]) -> Vec<Outcome> {
    trial(&*nodes().await, mover, cases, Install::Admission).await
}

/// A case that has opted out is a control: without those, a client or a route that sees nothing would pass.
#[track_caller]
fn assert_only_controls_lose(cases: &[Case], outcomes: &[Outcome]) {
    for (case, outcome) in cases.iter().zip(outcomes) {
        for tally in &outcome.tallies {
            assert_eq!(tally.lost() > 0, case.is_opted_out, "{case:?} in {}: {tally:#?}", outcome.namespace);
            assert!(tally.answered.len() >= 2, "the traffic of {case:?} did not span the move: {tally:?}");
        }
        // With a stop delay, an older pod would leave the hold untested.
        assert_eq!(outcome.pods_with_a_hook() == 0, case.is_older || case.is_opted_out, "{case:?}");
    }
}

async fn only_controls_lose(mover: Mover, cases: &[Case]) {
    assert_only_controls_lose(cases, &run(mover, cases).await);
}

fn graceful() -> Case {
    Case::of(OneReplica).server(Server::Graceful).clients(&[Client::KeepAlive, Client::Grpc])
}

/// All of these are evicted in one instant, so more of them could starve a small machine until reviews time out.
#[tokio::test]
async fn kubectl_drain_loses_nothing_with_the_stop_delay_or_the_hold() {
    let cases = [
        Case::of(OneReplicaMinAvailable).older(),
        Case::of(ThreeStatefulMaxUnavailable).older(),
        graceful(),
        Case::of(OneReplica).behind(Route::Traefik),
        Case::of(OneReplica).behind(Route::Local).server(Server::OwnHook { seconds: 15 }),
        Case::of(OneReplica).behind(Route::Aws).older(),
        Case::of(OneReplica).clients(&[Client::NewConnections, Client::KeepAlive, Client::Grpc]).opted_out(),
        Case::of(OneReplica).behind(Route::Aws).opted_out(),
    ];
    only_controls_lose(Mover::KubectlDrain, &cases).await;
}

#[tokio::test]
async fn sluices_own_drain_moves_a_single_replica() {
    only_controls_lose(Mover::SluiceDrain, &[Case::of(OneReplica).older(), Case::of(OneReplica)]).await;
}

#[tokio::test]
async fn a_caller_that_asks_once_and_rollouts_lose_nothing_and_recreate_is_not_lengthened() {
    let cases = [
        Case::of(OneReplicaRecreate).rolled_out(),
        Case::of(OneReplica).rolled_out(),
        graceful().rolled_out(),
        Case::of(OneReplica).behind(Route::Traefik).rolled_out(),
        Case::of(OneReplicaMaxUnavailable),
        Case::of(OneReplicaMaxUnavailable).older(),
    ];
    let outcomes = run(Mover::AskOnce, &cases).await;
    assert_only_controls_lose(&cases[1..], &outcomes[1..]);
    let spec = &json!(outcomes[0].pods[0])["spec"];
    assert!(
        spec["containers"][0]["lifecycle"].is_null() && spec["terminationGracePeriodSeconds"] == 30,
        "{spec}"
    );
}
