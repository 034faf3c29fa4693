//! `drain` refuses what the real `kubectl drain` refuses.

use k8s_openapi::api::{
    apps::v1::DaemonSet,
    core::v1::{Node, Pod},
};
use serde_json::json;
use sluice_tests::{
    Builder, Cluster, Verdict, daemon_set, field::is_untouched, kubectl_sluice, node, pod, stateful_set,
};

use crate::cli::{assert_fails, assert_says, stock_cluster};

fn with_data(pod: Builder<Pod>) -> Builder<Pod> {
    pod.spec(json!({"volumes": [{"name": "scratch", "emptyDir": {}}]}))
}

async fn is_asked(cluster: &Cluster, node: &str) -> bool {
    let node = json!(cluster.get::<Node>(node).await);
    !is_untouched(&node) || node["spec"]["unschedulable"] == true
}

#[tokio::test]
async fn a_drain_and_its_dry_run_need_the_flags_that_kubectl_needs() {
    let cluster = stock_cluster().await;
    let ns = cluster.namespace("flags").await;
    let owner = ns.create(stateful_set(pod("db"), 1)).await;
    let (daemons, gone) =
        (ns.create(daemon_set(pod("agent"))).await, ns.create(daemon_set(pod("gone"))).await);
    ns.delete::<DaemonSet>("gone").await;
    let pods = [
        ("bare", pod("bare").label("tier", "debug")),
        ("data", with_data(pod("data")).owned_by(&owner)),
        ("both", with_data(pod("both"))),
        ("finished", with_data(pod("finished")).phase("Succeeded")),
        ("mirror", with_data(pod("mirror")).annotation("kubernetes.io/config.mirror", "hash")),
        ("daemon", with_data(pod("daemon")).owned_by(&daemons)),
        ("orphan", pod("orphan").owned_by(&gone)),
        ("leaving", pod("leaving").grace(0).finalizer("example.com/keep")),
    ];
    for (name, pod) in pods {
        cluster.create(node(&format!("flags-{name}"))).await;
        ns.create(pod.on(&format!("flags-{name}"))).await;
    }
    ns.delete::<Pod>("leaving").await;

    // The last column is the flag that the refusal asks for.
    let cases = [
        ("bare", "", Some("--force")),
        ("bare", "--force=false --delete-emptydir-data", Some("--force")),
        ("bare", "--force --force=false", Some("--force")),
        ("bare", "--pod-selector=tier=debug", Some("--force")),
        ("bare", "--pod-selector=tier!=debug", None),
        ("bare", "--force", None),
        ("data", "--force", Some("--delete-emptydir-data")),
        ("data", "--delete-emptydir-data=false", Some("--delete-emptydir-data")),
        ("data", "--delete-emptydir-data", None),
        ("both", "--delete-emptydir-data", Some("--force")),
        ("both", "--force --delete-emptydir-data", None),
        ("finished", "", None),
        ("mirror", "", None),
        ("daemon", "--ignore-daemonsets=false --force", Some("--ignore-daemonsets")),
        ("daemon", "--ignore-daemonsets", None),
        ("orphan", "--ignore-daemonsets", Some("")),
        ("orphan", "--force", None),
        ("leaving", "--skip-wait-for-delete-timeout=3600", Some("--force")),
    ];
    for (name, flags, missing) in cases {
        let node = format!("flags-{name}");
        let line: Vec<_> = ["drain", &node].into_iter().chain(flags.split_whitespace()).collect();
        let theirs = cluster.kubectl(&line).arg("--dry-run=client").run().await;
        let dry = cluster.kubectl_sluice(&line).arg("--dry-run").run().await;
        let real = cluster.kubectl_sluice(&line).arg("--no-wait").run().await;
        for output in [theirs, dry, real] {
            match missing {
                Some(flag) => assert_fails(&output, 1, flag),
                None => assert!(output.status.success(), "{line:?}: {output:?}"),
            }
        }
        assert_eq!(is_asked(cluster, &node).await, missing.is_none(), "{line:?}");
        cluster.kubectl_sluice(&["cancel", &node]).stdout().await;
    }

    // A DaemonSet's pod stays whatever the flags are, so its flag may be left out.
    cluster.kubectl_sluice(&["drain", "flags-daemon", "--no-wait"]).stdout().await;
    let skipping = ["drain", "flags-leaving", "--skip-wait-for-delete-timeout=1", "--dry-run=client"];
    sluice_tests::eventually("kubectl passes over the pod that is overdue", async || {
        sluice_tests::check!(cluster.kubectl(&skipping).run().await.status.success());
        Ok(())
    })
    .await;
    cluster.kubectl_sluice(&skipping).stdout().await;
}

#[tokio::test]
async fn one_refused_node_keeps_all_from_being_drained_and_yes_stands_for_both_flags() {
    let cluster = stock_cluster().await;
    let ns = cluster.namespace("yes").await;
    for name in ["yes-a", "yes-b"] {
        cluster.create(node(name)).await;
    }
    ns.create(with_data(pod("notes")).on("yes-b")).await;
    let drain = cluster.kubectl_sluice(&["drain", "yes-a", "yes-b", "--no-wait"]);

    let refused = drain.clone().run().await;
    assert_fails(&refused, 1, "unable to drain node \"yes-b\"");
    assert_says(&refused.stderr, &["--force", "/notes", "--delete-emptydir-data", "/notes"]);
    assert_fails(&drain.clone().args(["--yes", "--force=false"]).run().await, 1, "--force");
    assert!(!is_asked(cluster, "yes-a").await && !is_asked(cluster, "yes-b").await);

    drain.arg("--yes").stdout().await;
    assert!(is_asked(cluster, "yes-a").await && is_asked(cluster, "yes-b").await);
}

#[tokio::test]
async fn a_user_who_may_not_list_pods_must_accept_what_they_cannot_see() {
    let cluster = stock_cluster().await;
    cluster.create(node("unseen")).await;
    let proxy = cluster.proxy();
    proxy.intercept(|request| match request.resource == "pods" {
        true => Verdict::refuse(403, "pods is forbidden"),
        false => Verdict::Forward,
    });
    let drain = kubectl_sluice(&["drain", "unseen", "--no-wait"]).env("KUBECONFIG", proxy.kubeconfig());
    assert_fails(&drain.clone().run().await, 1, "use --yes");
    assert!(!is_asked(cluster, "unseen").await);
    drain.arg("--yes").stdout().await;
    assert!(is_asked(cluster, "unseen").await);
}

#[tokio::test]
async fn a_node_that_waited_its_turn_is_checked_again() {
    let cluster = stock_cluster().await;
    let ns = cluster.namespace("turn").await;
    for name in ["turn-a", "turn-b"] {
        cluster.create(node(name)).await;
    }
    let drain = cluster.kubectl_sluice(&["drain", "turn-a", "turn-b", "--max-parallel=1"]).spawn();
    drain.logged("node/turn-a: drain requested").await;
    ns.create(pod("late").on("turn-b")).await;
    cluster.delete::<Node>("turn-a").await;
    assert_eq!(drain.exit().await.code(), Some(1), "{}", drain.log());
    assert!(drain.log().contains("/late") && !is_asked(cluster, "turn-b").await, "{}", drain.log());
}
