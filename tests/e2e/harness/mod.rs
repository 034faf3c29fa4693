//! The harness itself: other suites are only as true as it is.

mod tools;

use std::process::Command;

use anyhow::Context;
use k8s_openapi::api::core::v1::{ConfigMap, Pod};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Api, Client, Config};
use sluice_tests::{
    Cluster, Launch, Shared, Verdict, check, eventually, node, object, pod, scratch_dir, service,
};

async fn cluster() -> &'static Cluster {
    static CLUSTER: Shared<Cluster> = Shared::const_new();
    CLUSTER.get_or_init(Cluster::start).await
}

#[tokio::test]
async fn the_fake_kubelet_schedules_starts_and_removes_pods() {
    let cluster = cluster().await;
    let ns = cluster.namespace("kubelet").await;
    cluster.create(node("tainted").taint("example.com/full", "NoSchedule")).await;
    cluster.create(node("free").zone("a")).await;
    ns.create(service("web").dual_stack()).await;
    let kubelet = ns.kubelet();
    kubelet.schedule_on(&["missing", "tainted", "free"]);

    ns.create(pod("web")).await;
    let started = eventually("the pod has an address", async || {
        let pod: Pod = ns.get("web").await;
        check!(pod.status.as_ref().is_some_and(|status| status.pod_ip.is_some()));
        Ok(pod)
    })
    .await;
    assert_eq!(started.spec.unwrap().node_name.unwrap(), "free");

    ns.delete::<Pod>("web").await;
    eventually("the pod is gone", async || ns.find::<Pod>("web").await.is_none().then_some(()).context("no"))
        .await;
}

#[tokio::test]
async fn the_audit_log_shows_only_the_writes_that_the_proxy_let_through() {
    let cluster = cluster().await;
    let ns = cluster.namespace("proxy").await;
    let proxy = cluster.proxy();
    let kubeconfig = Kubeconfig::read_from(proxy.kubeconfig()).unwrap();
    let config = Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await.unwrap();
    let api = Api::<ConfigMap>::namespaced(Client::try_from(config).unwrap(), ns.name());
    let create = async |name| api.create(&Default::default(), &object(name).build()).await;

    proxy.intercept(|request| match request.name.as_str() {
        "refused" => Verdict::refuse(403, "not today"),
        "unanswered" => Verdict::LoseAnswer,
        _ => Verdict::Forward,
    });
    assert!(create("refused").await.unwrap_err().to_string().contains("not today"));
    assert!(create("unanswered").await.is_err());

    let mut hold = proxy.hold(|request| request.writes("configmaps"));
    let (answer, code) = tokio::join!(create("overtaken"), async {
        let held = hold.next().await;
        ns.create(object::<ConfigMap>("overtaken")).await;
        held.forward().await
    });
    assert!(answer.is_err());
    assert_eq!(code, 409);

    eventually("both writes are recorded", async || {
        let writes: Vec<_> = ns.writes().iter().map(|call| format!("{} {}", call.name, call.code)).collect();
        check!(writes == ["unanswered 201", "overtaken 409"], "{writes:?}");
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn children_and_files_go_when_the_test_process_is_killed() {
    // The test runs itself as the victim.
    if std::env::var_os("VICTIM").is_some() {
        let child = Launch::new("sleep").arg("600").spawn();
        println!("\nleft behind: {} {}", child.id(), scratch_dir("victim").display());
        child.exit().await;
    }
    let victim = Launch::new(std::env::current_exe().unwrap())
        .args(["--exact", "--nocapture", "harness::children_and_files_go_when_the_test_process_is_killed"])
        .env("VICTIM", "1")
        .spawn();
    let line = victim.logged("left behind: ").await;
    let (child, dir) = line.trim_start_matches("left behind: ").split_once(' ').unwrap();
    let child_runs = || {
        let state = Command::new("ps").args(["-o", "stat=", "-p", child]).output().unwrap().stdout;
        state.trim_ascii().first().is_some_and(|state| *state != b'Z')
    };
    assert!(child_runs() && std::fs::exists(dir).unwrap());

    victim.kill();
    eventually("nothing is left", async || {
        check!(!child_runs(), "the child runs");
        check!(!std::fs::exists(dir)?, "{dir} exists");
        Ok(())
    })
    .await;
}
