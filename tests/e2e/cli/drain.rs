//! `drain`, `explain` and `cancel` on drains that an actuator carries out, or that none does.

use k8s_openapi::api::{
    admissionregistration::v1::{ValidatingAdmissionPolicy, ValidatingAdmissionPolicyBinding},
    core::v1::{Node, Pod},
};
use serde_json::json;
use sluice_tests::{Cluster, Namespace, Shared, Sluice, check, eventually, node, object, pod, service};

use crate::cli::{assert_fails, assert_says, parse, stock_cluster};

const HOLD: &str = "sluice.dev/do-not-disrupt";

/// A node with one pod that holds its drain, in a cluster with an actuator.
async fn held_node(name: &str) -> (&'static Cluster, Namespace) {
    static SHARED: Shared<(Cluster, Sluice)> = Shared::const_new();
    let start = || async {
        let cluster = Cluster::start().await;
        let sluice = cluster.sluice(&["--services=all"]).await;
        (cluster, sluice)
    };
    let (cluster, _) = SHARED.get_or_init(start).await;
    cluster.create(node(name)).await;
    let ns = cluster.namespace(name).await;
    ns.create(pod("job").annotation(HOLD, "true").on(name).ready_at("10.1.0.1")).await;
    (cluster, ns)
}

#[tokio::test]
async fn a_drain_is_followed_to_its_end_in_plain_lines() {
    let (cluster, ns) = held_node("whole").await;
    let drain = cluster.kubectl_sluice(&["drain", "whole", "--force"]).spawn();
    drain.logged("node/whole: draining workloads").await;
    drain.logged("Waiting will not help").await;

    ns.annotate::<Pod>("job", HOLD, None).await;
    drain.logged("job: terminating").await;
    ns.delete_now::<Pod>("job").await;
    assert!(drain.exit().await.success(), "{}", drain.log());
    let log = drain.log();
    assert_says(&log, &["job: done", "node/whole: drained\n"]);
    assert!(!log.contains('\x1b') && log.matches("Waiting will not help").count() == 1, "{log}");

    let explained = cluster.kubectl_sluice(&["explain", "whole"]).stdout().await;
    assert!(explained.starts_with("node/whole: drained\n") && !explained.contains(HOLD), "{explained}");
    let again = parse(&cluster.kubectl_sluice(&["drain", "whole", "-o", "json"]).stdout().await);
    assert_eq!(again["nodes"][0]["standing"], "Drained");
}

#[tokio::test]
async fn a_held_drain_times_out_is_explained_and_is_cancelled() {
    let (cluster, _ns) = held_node("held").await;
    let follower = cluster.kubectl_sluice(&["drain", "held", "--force"]).spawn();
    follower.logged("node/held: draining workloads").await;
    let impatient = cluster.kubectl_sluice(&["drain", "held", "--force", "--timeout=1s"]).run().await;
    assert_fails(&impatient, 3, "the drain goes on");

    let text = cluster.kubectl_sluice(&["explain", "held"]).stdout().await;
    assert_says(
        &text,
        &["node/held: draining workloads, 1 pod left", "/job", "for ", "will not help", "Remedy:"],
    );

    let cancel = cluster.kubectl_sluice(&["cancel", "held", "--timeout=0"]);
    assert_eq!(cancel.clone().stdout().await, "node/held: drain cancelled\n");
    assert_ne!(json!(cluster.get::<Node>("held").await)["spec"]["unschedulable"], true);
    assert_eq!(follower.exit().await.code(), Some(3), "{}", follower.log());
    assert_eq!(cancel.stdout().await, "node/held: was not draining\n");
}

#[tokio::test]
async fn a_dry_run_sees_that_sluice_has_taken_over_the_slices() {
    let (cluster, ns) = held_node("taken").await;
    ns.create(service("web").selects("app", "web")).await;
    ns.create(pod("web").label("app", "web").on("taken").ready_at("10.1.0.2")).await;
    ns.create(pod("other").label("app", "web").on("elsewhere").ready_at("10.1.0.3")).await;
    let dry_run = cluster.kubectl_sluice(&["drain", "--dry-run", "--force", "taken"]);
    eventually("the pod would be withdrawn", async || {
        let text = dry_run.clone().stdout().await;
        check!(text.contains("withdraw, evict"), "{text}");
        Ok(())
    })
    .await;
    assert!(!dry_run.arg("--services=annotated").stdout().await.contains("withdraw, evict"));
}

#[tokio::test]
async fn a_refusal_that_only_the_actuator_sees_is_shown() {
    let (cluster, ns) = held_node("refused").await;
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods/eviction"]});
    let check =
        json!({"expression": format!("request.namespace != '{}'", ns.name()), "message": "ask the owner"});
    let policy = json!({"matchConstraints": {"resourceRules": [rule]}, "validations": [check]});
    cluster.create(object::<ValidatingAdmissionPolicy>("refuse").spec(policy)).await;
    let binding = json!({"policyName": "refuse", "validationActions": ["Deny"]});
    cluster.create(object::<ValidatingAdmissionPolicyBinding>("refuse").spec(binding)).await;
    let probe = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "job"}});
    let path = format!("/api/v1/namespaces/{}/pods/job/eviction?dryRun=All", ns.name());
    eventually("the policy is in force", async || {
        let answer =
            cluster.kubectl(&["create", "--raw", &path, "-f", "-"]).stdin(probe.to_string()).run().await;
        check!(answer.stderr.contains("ask the owner"), "{answer:?}");
        Ok(())
    })
    .await;

    ns.annotate::<Pod>("job", HOLD, None).await;
    cluster.kubectl_sluice(&["drain", "refused", "--force"]).spawn().logged("ask the owner").await;
    assert_says(
        &cluster.kubectl_sluice(&["explain", "refused"]).stdout().await,
        &["waiting will not help", "ask the owner"],
    );
}

#[tokio::test]
async fn a_deletion_cannot_be_cancelled() {
    let cluster = stock_cluster().await;
    cluster.create(node("doomed").finalizer("sluice.dev/termination")).await;
    cluster.delete::<Node>("doomed").await;
    assert_fails(&cluster.kubectl_sluice(&["cancel", "doomed"]).run().await, 1, "is being deleted");
}

#[tokio::test]
async fn it_says_so_when_no_actuator_picks_the_drain_up() {
    let cluster = stock_cluster().await;
    cluster.create(node("alone")).await;
    let output = cluster.kubectl_sluice(&["drain", "alone", "--timeout=1s"]).run().await;
    assert_fails(&output, 4, "no actuator has picked up the drain");
    assert_eq!(cluster.kubectl_sluice(&["cancel", "alone"]).stdout().await, "node/alone: drain cancelled\n");
}

#[tokio::test]
async fn one_unknown_node_keeps_all_from_being_drained() {
    let cluster = stock_cluster().await;
    cluster.create(node("known")).await;
    let output = cluster.kubectl_sluice(&["drain", "known", "typo", "--no-wait"]).run().await;
    assert_fails(&output, 1, "node \"typo\" not found");
    assert_eq!(cluster.get::<Node>("known").await.metadata.annotations, None);
}
