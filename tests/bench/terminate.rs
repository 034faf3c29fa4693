//! Terminates the same nodes with `kubectl drain`, real Karpenter and Sluice. Pods stop at once, whatever their hooks,
//! and a fake kubelet starts their replacements.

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
    #[arg(long, value_delimiter = ',', default_value = "kubectl,karpenter,karpenter-with-sluice,sluice")]
    drainers: Vec<Drainer>,
    #[arg(long, value_delimiter = ',', default_value = "plain,served,older")]
    pods: Vec<Pods>,
}

#[derive(Debug, Clone, Copy, PartialEq, clap::ValueEnum)]
enum Drainer {
    Kubectl,
    Karpenter,
    /// Karpenter drains, and Sluice reviews its evictions
    KarpenterWithSluice,
    Sluice,
}

#[derive(Debug, Clone, Copy, PartialEq, clap::ValueEnum)]
enum Pods {
    /// Nothing selects or replaces them
    Plain,
    /// Deployments of 20, each with a Service and `maxUnavailable: 25%`. They have the stop delay, and Sluice has admission on
    Served,
    /// The same with no stop delay, so that Sluice makes each unready
    Older,
}

/// What a drainer's processes have used. It is sampled, since kubectl exits when it is done.
#[derive(Default)]
struct Used {
    cpu: Duration,
    peak_mib: f64,
}

/// A drainer's or Sluice's processes, and their requests.
struct Account {
    name: &'static str,
    pids: Vec<u32>,
    proxy: Proxy,
}

pub(crate) async fn run(args: Args) {
    println!(
        "| Nodes | Pods | Drainer | Time (s) | Program | CPU per pod (ms) | Memory (MiB) | Requests per pod | Events per pod |"
    );
    println!("| ---: | --- | --- | ---: | --- | ---: | ---: | ---: | ---: |");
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
    let namespace = cluster.within(NAMESPACE);
    let _controllers = (pods != Pods::Plain).then(|| cluster.workload_controllers());
    let kubelet = (pods != Pods::Plain).then(|| namespace.kubelet());
    kubelet.iter().for_each(|it| _ = it.finish_deletions(false));
    let names = populate(&cluster, &namespace, nodes, pods).await;
    let stopper = tokio::spawn(stop_pods(namespace.clone()));

    let (mut accounts, mut _karpenter, mut _sluice) = (Vec::new(), None, None);
    if matches!(drainer, Drainer::Karpenter | Drainer::KarpenterWithSluice) {
        let proxy = cluster.proxy();
        let karpenter = _karpenter.insert(Karpenter::adopt(&cluster, proxy.kubeconfig(), &names).await);
        accounts.push(Account { name: "Karpenter", pids: vec![karpenter.id()], proxy });
    }
    if matches!(drainer, Drainer::Sluice | Drainer::KarpenterWithSluice) {
        let proxy = cluster.proxy();
        let sluice = _sluice.insert(start_sluice(&cluster, &proxy, pods, drainer == Drainer::Sluice).await);
        accounts.push(Account { name: "Sluice", pids: sluice.iter().map(|it| it.id()).collect(), proxy });
    }
    if drainer == Drainer::Kubectl {
        accounts.push(Account { name: "kubectl", pids: Vec::new(), proxy: cluster.proxy() });
    }
    let pids = accounts.iter().flat_map(|it| it.pids.clone()).chain([cluster.api_server().id()]);
    quiet(&Vec::from_iter(pids)).await;
    let meter = |it: &Account| (count_requests(&it.proxy), cpu(&it.pids), Used::default());
    let (mut meters, started): (Vec<_>, _) = (accounts.iter().map(meter).collect(), Instant::now());

    if drainer == Drainer::Kubectl {
        let drain = Launch::new(tool("kubectl")).args(["drain", "--force", "--selector", OLD]);
        let drain = drain.flag("kubeconfig", accounts[0].proxy.kubeconfig()).spawn();
        accounts[0].pids.push(drain.id());
        while drain.is_running() {
            meters[0].2.sample(&accounts[0].pids);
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
    accounts.iter().zip(&mut meters).for_each(|(account, (.., used))| used.sample(&account.pids));
    stopper.abort();
    let is_left =
        |pod: &Pod| pod.spec.iter().flat_map(|it| &it.node_name).any(|node| node.starts_with("old-"));
    assert!(!namespace.list::<Pod>("").await.iter().any(is_left), "a node went before its pods");

    let count = (nodes * PODS_PER_NODE) as f64;
    for (Account { name, .. }, (requests, before, used)) in accounts.iter().zip(meters) {
        let requests = requests.lock().expect("counts");
        eprintln!("{name}'s requests: {requests:?}");
        let per_pod = |events| {
            let counts = requests.iter().filter(|(kind, _)| kind.ends_with(" events") == events);
            counts.map(|(_, count)| count).sum::<usize>() as f64 / count
        };
        println!(
            "| {nodes} | {pods:?} | {drainer:?} | {time:.1} | {name} | {:.2} | {:.0} | {:.2} | {:.2} |",
            millis(used.cpu - before) / count,
            used.peak_mib,
            per_pod(false),
            per_pod(true),
        );
    }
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
        Pods::Served | Pods::Older => {
            // The template has the sleep that Sluice would give, so that every drainer meets the same pods.
            let hooks = (pods == Pods::Served).then(|| json!({"preStop": {"sleep": {"seconds": 5}}}));
            for app in (0..nodes).map(|n| format!("app-{n}")) {
                namespace.create(service(&app).selects("app", &app)).await;
                namespace.create(budget(&app).spec(json!({"maxUnavailable": "25%"}))).await;
                namespace
                    .create(deployment(
                        pod(&app).container(json!({"lifecycle": hooks})),
                        PODS_PER_NODE as u32,
                    ))
                    .await;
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

async fn start_sluice(
    cluster: &Cluster,
    proxy: &Proxy,
    pods: Pods,
    drains: bool,
) -> [sluice_tests::Server; 2] {
    let planner = planner().start().await;
    let actuator = cluster.actuator().kubeconfig(proxy.kubeconfig()).planner(&planner);
    let actuator = if drains { actuator.flag("manage-nodes", OLD) } else { actuator };
    let actuator = if pods == Pods::Plain { actuator } else { actuator.admission() }.start().await;
    if pods != Pods::Plain {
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
