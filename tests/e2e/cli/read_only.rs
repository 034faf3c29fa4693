//! `drain --dry-run` and `explain`, in a cluster with no Sluice.

use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use serde_json::json;
use sluice_tests::{
    Cluster, Namespace, Verdict, budget, deployment, kubectl_sluice, node, pod, service, stateful_set,
};

use crate::cli::{assert_fails, assert_says, parse, stock_cluster};

/// A node and a namespace, both called after `name`.
async fn node_and_namespace(name: &str) -> (&'static Cluster, Namespace) {
    let cluster = stock_cluster().await;
    cluster.create(node(name).label("pool", name)).await;
    (cluster, cluster.namespace(name).await)
}

#[tokio::test]
async fn a_dry_run_spends_a_budget_cumulatively_and_writes_nothing() {
    let (cluster, ns) = node_and_namespace("five").await;
    let owner = ns.create(stateful_set(pod("db"), 5)).await;
    for n in 0..5 {
        let member = pod(&format!("db-{n}")).label("app", "db").owned_by(&owner);
        ns.create(member.on("five").ready_at(&format!("10.1.0.{}", n + 1))).await;
    }
    ns.create(budget("db").max_unavailable(1)).await;
    let status = json!({"observedGeneration": 1, "disruptionsAllowed": 1, "currentHealthy": 5, "desiredHealthy": 4, "expectedPods": 5});
    ns.patch_status::<PodDisruptionBudget>("db", status).await;

    let proxy = cluster.proxy();
    proxy.intercept(|request| match request.is_write() {
        true => Verdict::refuse(403, "a dry run must not write"),
        false => Verdict::Forward,
    });
    let dry_run =
        kubectl_sluice(&["drain", "--dry-run", "-l", "pool=five"]).env("KUBECONFIG", proxy.kubeconfig());
    let text = dry_run.clone().stdout().await;
    assert_says(&text, &["1. evict", "2. wait", "PodDisruptionBudget", "5. wait", "1 can go, 4 would wait"]);
    let data = parse(&dry_run.args(["-o", "json"]).stdout().await);
    assert_eq!(data["nodes"], json!([{"name": "five", "standing": "NotDraining"}]));
    assert_eq!(data["forecast"]["steps"].as_array().unwrap().len(), 5);
}

#[tokio::test]
async fn a_dry_run_names_what_would_block_or_be_lost() {
    let (cluster, ns) = node_and_namespace("risky").await;
    ns.create(service("bare").selects("app", "bare")).await;
    let scratch = json!({"volumes": [{"name": "scratch", "emptyDir": {}}]});
    ns.create(pod("bare").label("app", "bare").spec(scratch).on("risky").ready_at("10.1.0.1")).await;
    let owner = ns.create(deployment(pod("job"), 1)).await;
    let job = pod("job").annotation("sluice.dev/do-not-disrupt", "true").owned_by(&owner);
    ns.create(job.on("risky").ready_at("10.1.0.2")).await;

    let output = cluster.kubectl_sluice(&["drain", "--dry-run", "node/risky"]).run().await;
    assert_fails(&output, 1, "use --force");
    let text = output.stdout;
    assert_says(&text, &["blocked", "/job on risky", "waiting will not help", "Remedy:"]);
    assert_says(&text, &["lose all endpoints", "/bare\n", "no controller", "/bare\n", "emptyDir", "/bare\n"]);
    let explained = cluster.kubectl_sluice(&["explain", "risky"]).stdout().await;
    assert_says(&explained, &["node/risky: not draining", "1 would block"]);
}

#[tokio::test]
async fn explain_says_why_each_pod_is_or_is_not_an_endpoint() {
    let (cluster, ns) = node_and_namespace("why").await;
    ns.create(service("web").selects("app", "web")).await;
    let web = |name| pod(name).label("app", "web").on("why");
    ns.create(web("a-ready").ready_at("10.1.0.1")).await;
    ns.create(web("b-unready").unready_at("10.1.0.2")).await;
    ns.create(web("c-pending")).await;
    ns.create(pod("d-other").on("why").ready_at("10.1.0.4")).await;

    let explain = |name| cluster.kubectl_sluice(&["explain", name, "-n", ns.name()]);
    let text = explain("service/web").stdout().await;
    assert_says(
        &text,
        &["selects app=web", "a-ready", "ready", "b-unready", "not ready", "c-pending", "no IP"],
    );
    assert_says(&text, &["d-other", "do not match", "Sluice would write", "+ endpoint 10.1.0.1"]);
    assert_fails(&explain("svc/db").run().await, 1, "service \"db\" not found");
    assert_fails(&explain("svc/../pods/a-ready").run().await, 1, "not found");
}
