//! Sluice against the real kube-controller-manager, on one API server, over seeded random histories.
//!
//! Each publishes every Service under its own managed-by value. After each round of changes a consumer must
//! learn the same from both. `SLUICE_SEED=N` runs one history again, and `make parity` runs many.

mod compare;
mod history;

use std::time::{Duration, Instant};

use compare::{Facts, MAX_ENDPOINTS};
use history::History;
use k8s_openapi::api::core::v1::Service;
use sluice_tests::{Cluster, eventually, seeds};

const ROUNDS: usize = 20;

#[tokio::test]
async fn a_consumer_learns_the_same_from_sluice_as_from_upstream() {
    let cluster = Cluster::start().await;
    let limit = format!("--max-endpoints-per-slice={MAX_ENDPOINTS}");
    let fast = ["--kube-api-qps=1000", "--kube-api-burst=1000"];
    let _upstream = cluster.controller_manager("endpointslice-controller", &[&limit, fast[0], fast[1]]);
    let flags =
        ["--services=all", "--managed-by=sluice.dev", "--missing-node=skip", "--audit-interval=2s", &limit];
    let sluice = cluster.sluice(&flags).await;

    for seed in seeds(4) {
        let ns = cluster.namespace("parity").await;
        let mut history = History::start(&cluster, &ns, seed).await;
        for round in 0..ROUNDS {
            history.change().await;
            let facts = Facts::read(&cluster, &ns, history.departed()).await;
            let mut nudged = Instant::now();
            eventually(&format!("both agree in round {round} of SLUICE_SEED={seed}"), async || {
                let verdict = facts.compare(&ns).await;
                // Upstream misses some changes, such as a new zone or phase, until something else makes it
                // sync. Sluice does not read this annotation, so it gets no such help.
                if verdict.is_err() && nudged.elapsed() > Duration::from_millis(150) {
                    nudged = Instant::now();
                    facts.collect_upstreams_garbage(&ns).await;
                    for service in history::SERVICES {
                        ns.annotate::<Service>(service, "example.com/nudge", &*format!("{nudged:?}")).await;
                    }
                }
                verdict
            })
            .await;
        }
        history.end().await;
    }

    // Otherwise the audits may have covered up for partial snapshots that went wrong.
    let metrics = sluice.actuator.metrics().await;
    assert_eq!(metrics.get("sluice_slice_audit_repairs_total", &[]), Some(0.0));
    assert!(metrics.sum("sluice_slice_snapshots_total", &[("scope", "partial")]) > 0.0);
}
