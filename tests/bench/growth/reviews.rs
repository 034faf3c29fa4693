//! Times the eviction webhook with 150,000 pods indexed, while the leader plans the departures that it records.

use std::time::{Duration, Instant};

use serde_json::{Value, json};
use sluice_tests::{actuator, eventually, planner, webhook::Endpoint};

use super::{pods::Pods, source::Source};
use crate::{
    usage::{millis, quiet},
    workload::{NAMESPACE, Workload, sample},
};

const WORKLOAD: Workload = Workload { pods: 150_000, large: 50_000 };
const PODS_EVICTED: usize = 500;
/// 100 reviews a second.
const PERIOD: Duration = Duration::from_millis(10);

pub(crate) async fn run() {
    let source = Source::serve(WORKLOAD, Pods::sample(WORKLOAD).await).await;
    let planner = planner().start().await;
    let actuator = actuator(source.kubeconfig()).planner(&planner).admission().start().await;
    let registered = async || Endpoint::registered_in(source.webhook_configuration());
    let endpoint = eventually("the webhook is registered", registered).await;
    let path = format!("/{}/eviction", endpoint.token());
    let mut connection = endpoint.connect().await.expect("connect to the webhook");
    quiet(&[planner.id(), actuator.id()]).await;

    println!("| Review | p50 (ms) | p99 (ms) | Slowest (ms) |\n| --- | ---: | ---: | ---: |");
    for (size, pods) in [("10", WORKLOAD.small_pods()), ("50,000", WORKLOAD.large_pods())] {
        let pods = sample(pods, PODS_EVICTED);
        for kind in ["First eviction", "Retry"] {
            let (mut times, mut clock) = (Vec::new(), tokio::time::interval(PERIOD));
            for &pod in &pods {
                // Counting from when it was due makes a stall show in every review that it delays.
                let due = clock.tick().await.into_std();
                let (_, reply) = connection.post(&path, review(pod)).await.expect("the webhook answers");
                times.push(Instant::now() - due);
                let reply: Value = serde_json::from_slice(&reply).expect("the reply is JSON");
                assert_eq!(reply["response"]["status"]["code"], 429, "{reply}");
            }
            times.sort();
            let [p50, p99, slowest] =
                [50, 99, 100].map(|share| millis(times[(times.len() - 1) * share / 100]));
            println!("| {kind}, in a Service of {size} | {p50:.1} | {p99:.1} | {slowest:.1} |");
        }
    }
}

fn review(pod: usize) -> String {
    let request = json!({
        "uid": "review",
        "namespace": NAMESPACE,
        "name": WORKLOAD.pod_name(pod),
        "userInfo": {"username": "drainer"},
        "object": {"kind": "Eviction"},
    });
    json!({"request": request}).to_string()
}
