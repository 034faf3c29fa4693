//! Each small example prints the same kind of line: one create, with its addresses.

use sluice_tests::{Launch, binary};
use tokio::process::Command;

use crate::api::{build_step, in_checkout, planner};

#[track_caller]
fn assert_creates(output: &str, service: &str, addresses: &str) {
    let is_create = output.starts_with(&format!("SLICE_OPERATION_CREATE {service}-"));
    assert!(
        is_create && output.ends_with(&format!(" {addresses}\n")) && output.lines().count() == 1,
        "{output}"
    );
}

#[tokio::test]
async fn rust_plans_over_grpc() {
    let example = Launch::new(binary("examples/plan_over_grpc")).arg(planner().await.url());
    assert_creates(&example.stdout().await, "db", "192.0.2.10 192.0.2.11");
}

#[tokio::test]
async fn rust_plans_in_process() {
    assert_creates(
        &Launch::new(binary("examples/plan_in_process")).stdout().await,
        "web",
        "10.1.0.1 10.1.0.2",
    );
}

#[tokio::test]
async fn python_plans_through_grpcio() {
    let mut python = Command::new(in_checkout("proto/python/run.sh"));
    python.arg(in_checkout("proto/python/example.py")).arg(planner().await.address().to_string());
    assert_creates(&build_step(&mut python).await, "db", "192.0.2.10 192.0.2.11");
}
