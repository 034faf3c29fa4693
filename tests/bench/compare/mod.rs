//! Runs each controller in turn on one API server and one set of pods.

mod consumer;
mod figures;
mod report;

use std::time::{Duration, Instant};

use consumer::{Consumer, Encoding};
use figures::{Controller, Meter, Phase, Run};
use futures::{StreamExt, stream};
use sluice_tests::{Cluster, ClusterOptions, Process, Scope, Sluice};

use crate::{
    usage::{cpu, peak_mib, quiet},
    workload::{NAMESPACE, Workload, concurrently, sample},
};

const CHANGES_PER_SECOND: u32 = 30;
const TUNING: [&str; 3] =
    ["--kube-api-qps=5000", "--kube-api-burst=5000", "--concurrent-service-endpoint-syncs=50"];

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Half of them back one Service, and the rest Services of ten
    #[arg(long, default_value_t = 10_000)]
    pods: usize,
    /// Readiness changes in each of the two churn phases
    #[arg(long, default_value_t = 600)]
    changes: usize,
    /// The controllers to run, in order
    #[arg(long, value_delimiter = ',', default_value = "default,tuned,sluice")]
    controllers: Vec<Controller>,
    /// How the slices are watched, as kube-proxy does or as many other consumers do
    #[arg(long, value_delimiter = ',', default_value = "protobuf")]
    consumers: Vec<Encoding>,
}

enum Running {
    Upstream(Process),
    Sluice(Box<Sluice>),
}

struct Bench {
    cluster: Cluster,
    namespace: Scope,
    workload: Workload,
    changes: usize,
}

pub(crate) async fn run(args: Args) {
    let cluster = Cluster::start_with(ClusterOptions { benchmark: true, ..Default::default() }).await;
    let workload = Workload { pods: args.pods, large: args.pods / 2 };
    let bench = Bench { namespace: cluster.within(NAMESPACE), cluster, workload, changes: args.changes };
    eprintln!(
        "creating {} pods, {} nodes and {} Services",
        workload.pods,
        workload.nodes(),
        workload.services()
    );
    concurrently(0..workload.nodes(), async |n| drop(bench.cluster.create(workload.node(n)).await)).await;
    concurrently(0..workload.services(), async |n| drop(bench.namespace.create(workload.service(n)).await))
        .await;
    concurrently(0..workload.pods, async |n| drop(bench.namespace.create(workload.pod(n)).await)).await;

    for encoding in args.consumers {
        let mut runs = Vec::new();
        for &controller in &args.controllers {
            eprintln!("running {controller:?}");
            runs.push(bench.measure(controller, encoding).await);
        }
        println!("\nWith a consumer that reads {encoding:?}:\n");
        report::print(&runs);
    }
}

impl Bench {
    async fn measure(&self, controller: Controller, encoding: Encoding) -> Run {
        let consumer = Consumer::watch(&self.namespace, encoding).await;
        quiet(&[self.cluster.api_server().id()]).await;
        let (before, started) = (self.meter(&[]).await, Instant::now());
        let running = self.start(controller).await;
        let pids = match &running {
            Running::Upstream(process) => vec![process.id()],
            Running::Sluice(sluice) => vec![sluice.planner.id(), sluice.actuator.id()],
        };
        let published = consumer.all_ready(self.workload.pods).await;
        let cold_start = self.end_phase(before, &pids, vec![published - started]).await;

        let [large, small] = [self.workload.large_pods(), self.workload.small_pods()].map(|pods| {
            sample(pods, self.changes).into_iter().map(|pod| self.workload.pod_name(pod)).collect::<Vec<_>>()
        });
        let run = Run {
            controller,
            cold_start,
            large: self.churn(&large, &consumer, &pids).await,
            small: self.churn(&small, &consumer, &pids).await,
            peak_mib: peak_mib(&pids),
        };

        // The next controller starts from the same cluster as this one did.
        drop((running, consumer));
        concurrently(large.iter().chain(&small), async |pod| self.namespace.set_ready(pod, true).await).await;
        let slices = format!("/apis/discovery.k8s.io/v1/namespaces/{NAMESPACE}/endpointslices");
        self.call(http::Request::delete(slices)).await;
        run
    }

    async fn start(&self, controller: Controller) -> Running {
        let upstream =
            |args| Running::Upstream(self.cluster.controller_manager("endpointslice-controller", args));
        match controller {
            Controller::Default => upstream(&[]),
            Controller::Tuned => upstream(&TUNING),
            Controller::Sluice => Running::Sluice(self.cluster.sluice(&["--services=all"]).await.into()),
        }
    }

    /// Makes each pod unready, on a schedule that does not wait for the one before.
    async fn churn(&self, pods: &[String], consumer: &Consumer, pids: &[u32]) -> Phase {
        let (before, started) = (self.meter(pids).await, Instant::now());
        let change = async |(turn, pod): (u32, &String)| {
            tokio::time::sleep_until((started + Duration::from_secs(1) * turn / CHANGES_PER_SECOND).into())
                .await;
            let (seen, sent) = (consumer.unready(pod), Instant::now());
            self.namespace.set_ready(pod, false).await;
            seen.await - sent
        };
        let latencies =
            stream::iter((0..).zip(pods)).map(change).buffer_unordered(pods.len()).collect().await;
        self.end_phase(before, pids, latencies).await
    }

    async fn end_phase(&self, before: Meter, pids: &[u32], mut latencies: Vec<Duration>) -> Phase {
        quiet(pids).await;
        let after = self.meter(pids).await;
        latencies.sort();
        let used = Meter {
            cpu: after.cpu - before.cpu,
            api_server_cpu: after.api_server_cpu - before.api_server_cpu,
            writes: after.writes - before.writes,
        };
        Phase { latencies, used }
    }

    /// Writes are counted by the API server, so those that it refused count too.
    async fn meter(&self, pids: &[u32]) -> Meter {
        let metrics = self.call(http::Request::get("/metrics")).await;
        let is_write = |line: &&str| {
            line.starts_with("apiserver_request_total{")
                && line.contains(r#"resource="endpointslices""#)
                && ["POST", "PUT", "PATCH", "DELETE"]
                    .iter()
                    .any(|verb| line.contains(&format!(r#"verb="{verb}""#)))
        };
        let count = |line: &str| line.rsplit(' ').next().and_then(|count| count.parse::<u64>().ok());
        Meter {
            cpu: cpu(pids),
            api_server_cpu: cpu(&[self.cluster.api_server().id()]),
            writes: metrics.lines().filter(is_write).map(|line| count(line).expect("a count")).sum(),
        }
    }

    async fn call(&self, request: http::request::Builder) -> String {
        let request = request.body(Vec::new()).expect("a valid request");
        self.cluster.client().request_text(request).await.expect("call the API server")
    }
}
