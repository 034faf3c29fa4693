//! `kubectl sluice`: from files, against a cluster with no Sluice, and against one with an actuator.

#![allow(clippy::unwrap_used, reason = "tests")]

mod check;
mod drain;
mod kubeconfig;
mod plan;
mod read_only;
mod refusals;
mod shell;

use sluice_tests::{Cluster, Output, Shared};

/// A cluster with no Sluice in it. A drain that is asked for here is never begun.
async fn stock_cluster() -> &'static Cluster {
    static CLUSTER: Shared<Cluster> = Shared::const_new();
    CLUSTER.get_or_init(Cluster::start).await
}

/// The pieces must come in this order.
#[track_caller]
fn assert_says(text: &str, pieces: &[&str]) {
    pieces.iter().fold(text, |rest, piece| match rest.split_once(piece) {
        Some((_, rest)) => rest,
        None => panic!("{piece:?} is missing, or out of order, in:\n{text}"),
    });
}

#[track_caller]
fn assert_fails(output: &Output, code: i32, complaint: &str) {
    assert!(output.status.code() == Some(code) && output.stderr.contains(complaint), "{output:#?}");
}

fn parse(json: &str) -> serde_json::Value {
    serde_json::from_str(json).unwrap()
}
