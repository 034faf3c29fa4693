//! Terminates the same nodes with `kubectl drain`, real Karpenter and Sluice. Pods stop at once, and a fake
//! kubelet starts their replacements.

use std::{
    collections::BTreeMap,
    fs,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use futures::StreamExt;
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::{
    ResourceExt,
    api::{DeleteParams, ListParams},
    runtime::{WatchStreamExt, watcher},
};
use serde_json::json;
use sluice_tests::{
    Cluster, ClusterOptions, Launch, Proxy, Scope, budget, check, deployment, eventually_within, node,
    nodes::Karpenter, planner, pod, service, tool,
};

use crate::{
    usage::{cpu, millis, peak_mib, quiet},
    workload::{NAMESPACE, concurrently},
};

const PODS_PER_NODE: usize = 20;
const PATIENCE: Duration = Duration::from_secs(900);
const OLD: &str = "pool=old";

#[derive(clap::Args)]
pub(crate) struct Args {
    /// How many nodes are terminated at once
    #[arg(long, value_delimiter = ',', default_value = "50")]
    nodes: Vec<usize>,
    #[arg(long, value_delimiter = ',', default_value = "kubectl,karpenter,sluice")]
    drainers: Vec<Drainer>,
    #[arg(long, value_delimiter = ',', default_value = "plain,served")]
    pods: Vec<Pods>,
}

#[derive(Debug, Clone, Copy, PartialEq, clap::ValueEnum)]
enum Drainer {
    Kubectl,
    Karpenter,
    Sluice,
}

#[derive(Debug, Clone, Copy, PartialEq, clap::ValueEnum)]
enum Pods {
    /// Nothing selects or replaces them
    Plain,
    /// Deployments of 20, each with a Service and `maxUnavailable: 25%`. Sluice has admission on
    Served,
}

/// What a drainer's processes have used. It is sampled, since kubectl exits when it is done.
#[derive(Default)]
struct Used {
    cpu: Duration,
    peak_mib: f64,
}

pub(crate) async fn run(args: Args) {
    println!(
        "| Nodes | Pods | Drainer | Time (s) | CPU (s) | CPU per pod (ms) | Memory (MiB) | Requests | Reads per pod |"
    );
    println!("| ---: | --- | --- | ---: | ---: | ---: | ---: | ---: | ---: |");
    for &nodes in &args.nodes {
        for &pods in &args.pods {
            for &drainer in &args.drainers {
                measure(nodes, pods, drainer).await;
            }
        }
    }
}

async fn measure(nodes: usize, pods: Pods, drainer: Drainer) {
    let cluster = Cluster::start_with(ClusterOptions { benchmark: true, ..Default::default() }).await;
    let (namespace, proxy) = (cluster.within(NAMESPACE), cluster.proxy());
    let _controllers = (pods == Pods::Served).then(|| cluster.workload_controllers());
    let kubelet = (pods == Pods::Served).then(|| namespace.kubelet());
    kubelet.iter().for_each(|it| _ = it.finish_deletions(false));
    let names = populate(&cluster, &namespace, nodes, pods).await;
    let stopper = tokio::spawn(stop_pods(namespace.clone()));

    let (mut karpenter, mut sluice) = (None, None);
    let mut pids = match drainer {
        Drainer::Kubectl => Vec::new(),
        Drainer::Karpenter => {
            vec![karpenter.insert(Karpenter::adopt(&cluster, proxy.kubeconfig(), &names).await).id()]
        }
        Drainer::Sluice => {
            sluice.insert(start_sluice(&cluster, &proxy, pods).await).iter().map(|it| it.id()).collect()
        }
    };
    quiet(&[&pids[..], &[cluster.api_server().id()]].concat()).await;
    let requests = count_requests(&proxy);
    let (before, started, mut used) = (cpu(&pids), Instant::now(), Used::default());

    if drainer == Drainer::Kubectl {
        let drain = Launch::new(tool("kubectl")).args(["drain", "--force", "--selector", OLD]);
        let drain = drain.flag("kubeconfig", proxy.kubeconfig()).spawn();
        pids.push(drain.id());
        while drain.is_running() {
            used.sample(&pids);
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        assert!(drain.exit().await.success(), "{}", drain.log());
    }
    concurrently(&names, async |name| cluster.delete::<Node>(name).await).await;
    eventually_within(PATIENCE, "the nodes have gone", async || {
        let left = kube::Api::<Node>::all(cluster.client())
            .list_metadata(&ListParams::default().labels(OLD).limit(1))
            .await?;
        check!(left.items.is_empty());
        Ok(())
    })
    .await;
    let time = started.elapsed().as_secs_f64();
    used.sample(&pids);
    stopper.abort();
    let is_left =
        |pod: &Pod| pod.spec.iter().flat_map(|it| &it.node_name).any(|node| node.starts_with("old-"));
    assert!(!namespace.list::<Pod>("").await.iter().any(is_left), "a node went before its pods");

    let requests = requests.lock().expect("counts");
    eprintln!("{drainer:?}'s requests: {requests:?}");
    let reads: usize =
        requests.iter().filter(|(kind, _)| kind.starts_with("GET")).map(|(_, count)| count).sum();
    let (cpu, count) = (used.cpu - before, (nodes * PODS_PER_NODE) as f64);
    println!(
        "| {nodes} | {pods:?} | {drainer:?} | {time:.1} | {:.2} | {:.2} | {:.0} | {} | {:.2} |",
        cpu.as_secs_f64(),
        millis(cpu) / count,
        used.peak_mib,
        requests.values().sum::<usize>(),
        reads as f64 / count,
    );
}

impl Used {
    fn sample(&mut self, pids: &[u32]) {
        let is_alive =
            |pid| fs::read_to_string(format!("/proc/{pid}/status")).is_ok_and(|it| it.contains("VmHWM"));
        if pids.iter().all(is_alive) {
            *self = Self { cpu: cpu(pids), peak_mib: peak_mib(pids).max(self.peak_mib) };
        }
    }
}

/// Fills the old nodes, and then adds as many new ones. Returns the old nodes' names.
async fn populate(cluster: &Cluster, namespace: &Scope, nodes: usize, pods: Pods) -> Vec<String> {
    let add = async |pool: &str, n| {
        let room =
            json!({"allocatable": {"cpu": "64", "memory": "256Gi", "pods": PODS_PER_NODE.to_string()}});
        cluster.create(node(&format!("{pool}-{n}")).label("pool", pool).status(room)).await;
    };
    concurrently(0..nodes, async |n| add("old", n).await).await;
    match pods {
        Pods::Plain => {
            let plain = |n| pod(&format!("pod-{n}")).on(&format!("old-{}", n % nodes)).ready_at("198.18.0.1");
            concurrently(0..nodes * PODS_PER_NODE, async |n| drop(namespace.create(plain(n)).await)).await;
        }
        Pods::Served => {
            for app in (0..nodes).map(|n| format!("app-{n}")) {
                namespace.create(service(&app).selects("app", &app)).await;
                namespace.create(budget(&app).spec(json!({"maxUnavailable": "25%"}))).await;
                namespace.create(deployment(pod(&app), PODS_PER_NODE as u32)).await;
            }
        }
    }
    eventually_within(PATIENCE, "every pod runs", async || {
        tokio::time::sleep(Duration::from_secs(1)).await;
        let running = ListParams::default().fields("status.phase=Running");
        check!(namespace.api::<Pod>().list_metadata(&running).await?.items.len() == nodes * PODS_PER_NODE);
        Ok(())
    })
    .await;
    concurrently(0..nodes * 2, async |n| add("new", n).await).await;
    (0..nodes).map(|n| format!("old-{n}")).collect()
}

/// The harness's kubelet stops one pod at a time, which would set the pace.
async fn stop_pods(namespace: Scope) {
    let (api, at_once) = (namespace.api::<Pod>(), DeleteParams::default().grace_period(0));
    let pods = watcher(api.clone(), Default::default()).default_backoff().applied_objects();
    let (api, at_once) = (&api, &at_once);
    let stop = |pod: Result<Pod, _>| async move {
        if let Some(pod) = pod.ok().filter(|pod| pod.metadata.deletion_grace_period_seconds > Some(0)) {
            _ = api.delete(&pod.name_any(), at_once).await;
        }
    };
    pods.for_each_concurrent(32, stop).await;
}

async fn start_sluice(cluster: &Cluster, proxy: &Proxy, pods: Pods) -> [sluice_tests::Server; 2] {
    let planner = planner().start().await;
    let actuator =
        cluster.actuator().kubeconfig(proxy.kubeconfig()).planner(&planner).flag("manage-nodes", OLD);
    let actuator = if pods == Pods::Served { actuator.admission() } else { actuator }.start().await;
    if pods == Pods::Served {
        cluster.webhooks_answer().await;
    }
    eventually_within(PATIENCE, "the nodes have the finalizer", async || {
        check!(cluster.list::<Node>(OLD).await.iter().all(|node| !node.finalizers().is_empty()));
        Ok(())
    })
    .await;
    [planner, actuator]
}

/// Counts the requests from now on, by verb and resource.
fn count_requests(proxy: &Proxy) -> Arc<Mutex<BTreeMap<String, usize>>> {
    let counts = Arc::<Mutex<BTreeMap<_, _>>>::default();
    let shared = counts.clone();
    proxy.intercept(move |request| {
        let verb = if request.is_watch() { "WATCH" } else { request.method.as_str() };
        *shared.lock().expect("counts").entry(format!("{verb} {}", request.resource)).or_default() += 1;
        sluice_tests::Verdict::Forward
    });
    counts
}
