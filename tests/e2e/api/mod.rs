//! The planner as third parties call it: grpcurl, the examples in each language, and the docs.

#![allow(clippy::unwrap_used, reason = "tests")]

mod controller;
mod docs;
mod examples;
mod json;

use std::path::{Path, PathBuf};

use sluice_tests::{Cluster, Server, Shared};

async fn cluster() -> &'static Cluster {
    static CLUSTER: Shared<Cluster> = Shared::const_new();
    CLUSTER.get_or_init(Cluster::start).await
}

async fn planner() -> &'static Server {
    static PLANNER: Shared<Server> = Shared::const_new();
    PLANNER.get_or_init(|| sluice_tests::planner().start()).await
}

fn in_checkout(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

/// Runs a command that needs the user's own caches and package settings, and may take long the first time.
async fn build_step(command: &mut tokio::process::Command) -> String {
    let output = command.output().await.unwrap();
    assert!(output.status.success(), "{command:?}\n{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}
