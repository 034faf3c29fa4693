//! The real descheduler and the real Argo Rollouts controller, without Sluice and with it. `scripts/peers.sh` builds them.

#![allow(clippy::unwrap_used, reason = "tests")]

use std::collections::BTreeSet;
use std::fs;

use k8s_openapi::api::core::v1::{Node, Pod};
use kube::ResourceExt;
use serde_json::json;
use sluice_tests::field::{Field, is_untouched, serves};
use sluice_tests::{
    Cluster, History, Launch, OLDER_PODS, Process, check, deployment, eventually, scratch_dir, service, tool,
};

/// What a peer's work came to.
#[derive(Debug)]
struct Moved {
    pods: usize,
    /// In the Service that had the fewest.
    fewest_serving: usize,
    /// Pods that were told to stop while they served, with no stop delay.
    unprotected: usize,
}

#[tokio::test]
async fn their_limits_hold_their_work_is_finished_and_no_service_is_emptied() {
    assert!(
        std::env::var_os("SLUICE_ISOLATED_IP").is_some(),
        "Argo listens on every interface: use make test-peers"
    );
    println!("| Sluice | Peer | Pods moved | Fewest serving | Stopped unprotected |");
    for (install, args) in
        [("none", None), ("default", Some(&[][..])), ("no stop delay", Some(&[OLDER_PODS][..]))]
    {
        let cluster = Cluster::start().await;
        let (_controllers, _argo) = (cluster.workload_controllers(), argo(&cluster).await);
        let _sluice = match args {
            Some(args) => Some(cluster.sluice_with_admission(args).await),
            None => None,
        };
        // Each has how many pods must move, and how many of them the peer itself keeps serving.
        let cases = [
            ("descheduler, limit 1 of 10", deschedule(&cluster, 10, Some(1)).await, 1, 0),
            ("descheduler, a node of 6", deschedule(&cluster, 6, None).await, 6, 0),
            ("Argo restart, 1 replica", restart(&cluster, 1, 1).await, 1, 0),
            ("Argo restart, 1 of 3 at once", restart(&cluster, 3, 1).await, 3, 2),
            ("Argo restart, 3 of 12 at once", restart(&cluster, 12, 3).await, 12, 9),
            ("kubectl drain, a Rollout of 1", drain_a_rollout(&cluster).await, 1, 0),
        ];
        for (name, moved, pods, kept) in cases {
            println!(
                "| {install} | {name} | {} | {} | {} |",
                moved.pods, moved.fewest_serving, moved.unprotected
            );
            assert_eq!(moved.pods, pods, "{name}");
            match args {
                None => assert_eq!((moved.fewest_serving, moved.unprotected), (kept, pods), "{name}"),
                Some(_) => assert!(moved.fewest_serving >= kept.max(1) && moved.unprotected == 0, "{name}"),
            }
        }
    }
}

/// One pass over so many single replicas on a node that has been tainted.
async fn deschedule(cluster: &Cluster, count: usize, limit: Option<u32>) -> Moved {
    let field = Field::on(cluster, "descheduler").await;
    let apps: Vec<_> = (0..count).map(|number| format!("app-{number}")).collect();
    for app in &apps {
        field.create(service(app).selects("app", app)).await;
        field.create(deployment(field.pod(app), 1)).await;
    }
    let (before, history) = settle(&field, count).await;
    let taint = json!({"key": "example.com/retired", "effect": "NoSchedule"});
    cluster.patch::<Node>(&field.old, json!({"spec": {"taints": [taint]}})).await;

    let plugin = "RemovePodsViolatingNodeTaints";
    let policy = json!({
        "apiVersion": "descheduler/v1alpha2",
        "kind": "DeschedulerPolicy",
        "maxNoOfPodsToEvictTotal": limit,
        "profiles": [{
            "name": "taints",
            "pluginConfig": [{"name": plugin, "args": {"namespaces": {"include": [field.name()]}}}],
            "plugins": {"deschedule": {"enabled": [plugin]}},
        }],
    });
    let file = scratch_dir("descheduler").join("policy.json");
    fs::write(&file, policy.to_string()).unwrap();
    let descheduler = Launch::new(tool("descheduler")).args(["--secure-port=0", "--disable-metrics"]);
    descheduler.flag("kubeconfig", cluster.kubeconfig()).flag("policy-config-file", file).stdout().await;
    moved(&field, &history, &before, &apps, limit.map_or(count, |it| it as usize)).await
}

async fn restart(cluster: &Cluster, replicas: usize, max_unavailable: usize) -> Moved {
    let field = rollout(cluster, replicas, max_unavailable).await;
    let (before, history) = settle(&field, replicas).await;
    // Argo compares whole seconds, and spares a pod that was created in the same one.
    let time = jiff::Timestamp::from_second(jiff::Timestamp::now().as_second() + 1).unwrap();
    let kubectl = |args: &[&str]| cluster.kubectl(args).flag("namespace", field.name());
    let patch = json!({"spec": {"restartAt": time}}).to_string();
    kubectl(&["patch", "rollout/web", "--type=merge", "--patch", &patch]).stdout().await;
    let done = format!("--for=jsonpath={{.status.restartedAt}}={time}");
    kubectl(&["wait", "rollout/web", &done, "--timeout=110s"]).stdout().await;
    let moved = moved(&field, &history, &before, &["web".into()], replicas).await;
    kubectl(&["wait", "rollout/web", "--for=jsonpath={.status.phase}=Healthy", "--timeout=110s"])
        .stdout()
        .await;
    moved
}

async fn drain_a_rollout(cluster: &Cluster) -> Moved {
    let field = rollout(cluster, 1, 1).await;
    let (before, history) = settle(&field, 1).await;
    cluster.kubectl(&["drain", &field.old, "--timeout=110s"]).stdout().await;
    moved(&field, &history, &before, &["web".into()], 1).await
}

async fn argo(cluster: &Cluster) -> Process {
    let program = tool("argo-rollouts").canonicalize().unwrap();
    cluster
        .kubectl(&["apply", "--server-side", "--filename"])
        .arg(program.with_file_name("crds"))
        .stdout()
        .await;
    cluster.kubectl(&["wait", "--for=condition=established", "crd", "--all"]).stdout().await;
    Launch::new(program).flag("kubeconfig", cluster.kubeconfig()).arg("--leader-elect=false").spawn()
}

async fn rollout(cluster: &Cluster, replicas: usize, max_unavailable: usize) -> Field<'_> {
    let field = Field::on(cluster, "argo").await;
    let rollout = deployment(field.pod("web"), replicas as u32)
        .with(json!({"apiVersion": "argoproj.io/v1alpha1", "kind": "Rollout"}))
        .spec(json!({"strategy": {"canary": {"maxUnavailable": max_unavailable}}}));
    let apply = cluster.kubectl(&["apply", "--filename=-"]).flag("namespace", field.name());
    apply.stdin(rollout.into_json().to_string()).stdout().await;
    field
}

/// Waits until so many pods serve on `old`, and opens `new`. Returns their UIDs, and what happens from then on.
async fn settle(field: &Field<'_>, count: usize) -> (BTreeSet<String>, History) {
    let before = whole(field, count, |_| true).await;
    field.set_cordon(&field.new, false).await;
    (before, field.history().await)
}

/// Waits until there are so many pods, which all serve with nothing of a departure on them.
async fn whole(
    field: &Field<'_>,
    count: usize,
    is_done: impl Fn(&BTreeSet<String>) -> bool,
) -> BTreeSet<String> {
    eventually("the workloads are whole", async || {
        let pods = field.list::<Pod>("").await;
        check!(pods.len() == count, "there are {} pods", pods.len());
        check!(pods.iter().all(|pod| serves(pod) && is_untouched(&json!(pod))));
        let uids = pods.iter().filter_map(Pod::uid).collect();
        check!(is_done(&uids), "too few have moved");
        Ok(uids)
    })
    .await
}

async fn moved(
    field: &Field<'_>,
    history: &History,
    before: &BTreeSet<String>,
    apps: &[String],
    at_least: usize,
) -> Moved {
    whole(field, before.len(), |now| before.difference(now).count() >= at_least).await;
    let mut fewest_serving = usize::MAX;
    for app in apps {
        fewest_serving = fewest_serving.min(history.fewest_serving(app).await);
    }
    let stops = history.stops().await;
    let sleeps = |pod: &Pod| pod.spec.as_ref().is_some_and(|it| it.containers[0].lifecycle.is_some());
    let unprotected = stops.iter().filter(|(pod, _)| serves(pod) && !sleeps(pod)).count();
    Moved { pods: stops.len(), fewest_serving, unprotected }
}
