//! No request is lost under upstream's slices, whoever moves the pods. `make bench-drain` runs the whole table.

use sluice_tests::nodes::{Install, Mover, Workload, trial};

use crate::nodes;

async fn loses_nothing(mover: Mover, workload: Workload) {
    let outcome = trial(&*nodes().await, mover, workload, Install::Admission).await;
    assert_eq!(outcome.new_connections.lost(), 0, "{outcome:?}");
    assert!(outcome.new_connections.answered.len() >= 2, "the traffic did not span the move: {outcome:?}");
}

/// The control: without it, a client that sees nothing would pass every other test.
#[tokio::test]
async fn without_sluice_kubectl_drain_loses_requests() {
    let outcome = trial(&*nodes().await, Mover::KubectlDrain, Workload::OneReplica, Install::NoSluice).await;
    assert!(outcome.new_connections.lost() > 0 && outcome.kept_alive.lost() > 0, "{outcome:?}");
}

#[tokio::test]
async fn kubectl_drain_moves_a_stateful_set() {
    loses_nothing(Mover::KubectlDrain, Workload::ThreeStatefulMaxUnavailable).await;
}

#[tokio::test]
async fn kubectl_drain_moves_a_replica_whose_budget_allows_no_eviction() {
    loses_nothing(Mover::KubectlDrain, Workload::OneReplicaMinAvailable).await;
}

#[tokio::test]
async fn a_caller_that_asks_once_moves_a_single_replica_under_max_unavailable() {
    loses_nothing(Mover::AskOnce, Workload::OneReplicaMaxUnavailable).await;
}

#[tokio::test]
async fn sluices_own_drain_moves_a_single_replica() {
    loses_nothing(Mover::SluiceDrain, Workload::OneReplica).await;
}

#[tokio::test]
async fn a_rollout_replaces_pods_that_have_the_stop_delay() {
    loses_nothing(Mover::Rollout, Workload::ThreeReplicas).await;
}
