//! The flags of `kubectl drain`, and the plugin's own.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::{Node, Pod};
use rustix::process::Signal;
use serde_json::{Value, json};
use sluice_tests::{
    Launch, binary, budget, check, deployment, eventually,
    field::{condition, is_untouched},
    kubectl_sluice, stateful_set, tool,
};

use super::{field, patched, pod_is};

const HOLD: &str = "sluice.dev/do-not-disrupt";

#[tokio::test]
async fn every_flag_in_the_real_kubectls_help_is_taken() {
    let flags = |help: String| -> BTreeSet<String> {
        let entries =
            help.lines().flat_map(|line| line.split_whitespace().take_while(|word| word.starts_with('-')));
        entries.filter_map(|flag| flag.split([',', '[', '=']).next().map(String::from)).collect()
    };
    let kubectl = |args: &[&str]| Launch::new(tool("kubectl")).args(args).stdout();
    let theirs = flags(kubectl(&["drain", "--help"]).await + &kubectl(&["options"]).await);
    let ours = flags(kubectl_sluice(&["drain", "--help"]).stdout().await);
    assert!(theirs.len() > 30, "{theirs:?}");
    assert_eq!(&theirs - &ours, BTreeSet::new());
}

#[tokio::test]
async fn a_runbooks_line_works_and_a_grace_of_zero_becomes_one() {
    let field = field("runbook").await;
    let scratch = json!({"volumes": [{"name": "scratch", "emptyDir": {}}]});
    field.create(field.pod("bare").spec(scratch).on(&field.old).ready_at("198.18.255.7")).await;
    let line = "--ignore-daemonsets --delete-emptydir-data=true --force --grace-period 0 --timeout=2m --chunk-size=50 \
                --skip-wait-for-delete-timeout=60 --dry-run=none --request-timeout=30 -v 2";
    let output = field.plugin("drain").args(line.split_whitespace()).run().await;
    assert!(output.status.success(), "{output:?}");
    for warning in ["is taken as 1", "nothing will recreate 1 pod", "emptyDir data will be lost in 1 pod"] {
        assert!(output.stderr.contains(warning), "{output:?}");
    }
    assert_eq!(field.removals()[0].body["deleteOptions"]["gracePeriodSeconds"], 1);
}

#[tokio::test]
async fn a_pod_selector_leaves_the_others_on_purpose_and_a_later_drain_takes_them() {
    let field = field("selector").await;
    field.create(field.pod("other").on(&field.old).ready_at("198.18.255.8")).await;
    field.run(deployment(field.pod("web"), 1), 1).await;
    field.plugin("drain").arg("--pod-selector=app=web").stdout().await;
    assert_eq!(condition(&field.old_node().await, "Drained")["reason"], "SelectedPodsDrained");
    assert!(field.removals().len() == 1 && field.find::<Pod>("other").await.is_some());

    field.plugin("drain").arg("--force").stdout().await;
    assert_eq!(condition(&field.old_node().await, "Drained")["reason"], "Drained");
    assert!(field.find::<Pod>("other").await.is_none());
    field.plugin("uncordon").stdout().await;
    field.reopened().await;
}

#[tokio::test]
async fn with_eviction_disabled_pods_pass_their_budget_but_are_still_withdrawn() {
    let field = field("no-eviction").await;
    field.run(stateful_set(field.pod("web"), 2), 2).await;
    field.protect(budget("web").max_unavailable(0)).await;
    field.plugin("drain").arg("--disable-eviction").stdout().await;
    let removals = field.removals();
    assert!(removals.len() == 2 && removals.iter().all(|it| it.verb == "delete"), "{removals:?}");
    assert!(
        removals.iter().all(|it| patched(&field.writes(), &it.name, "sluice.dev/withdrawn")[0] < it.received)
    );
}

#[tokio::test]
async fn a_pod_that_does_not_stop_is_not_waited_for_past_the_timeout_given() {
    let field = field("skip-wait").await;
    field.create(field.pod("stuck").grace(1).on(&field.old).ready_at("198.18.255.9")).await;
    field.kubelet.finish_deletions(false);
    field
        .plugin("drain")
        .args(["--force", "--skip-wait-for-delete-timeout=1", "--timeout=55s"])
        .stdout()
        .await;
    assert!(field.find::<Pod>("stuck").await.is_some());
}

#[tokio::test]
async fn with_max_parallel_the_next_node_is_asked_only_when_one_is_done_and_status_lists_the_drain() {
    let field = field("parallel").await;
    field.create(field.pod("held").annotation(HOLD, "true").on(&field.new).ready_at("198.18.255.10")).await;
    let drain = field.plugin("drain").args([&field.new, "--force", "--max-parallel=1"]).spawn();
    drain.logged("Waiting will not help").await;
    assert!(is_untouched(&field.old_node().await));

    let status = field.cluster.kubectl_sluice(&["status", "-l", &format!("field={}", field.name())]);
    assert!(
        status
            .clone()
            .stdout()
            .await
            .contains(&format!("node/{}: draining workloads, 1 pod left", field.new))
    );
    let status: Value = serde_json::from_str(&status.arg("--output=json").stdout().await).unwrap();
    assert_eq!(status["settings"]["drains"]["admission"], true);

    field.annotate::<Pod>("held", HOLD, None).await;
    assert!(drain.exit().await.success(), "{}", drain.log());
    field.drained().await;
}

#[tokio::test]
async fn status_lists_a_departure_that_someone_elses_eviction_began() {
    let field = field("evicted").await;
    let pods = field.run(deployment(field.pod("web"), 1), 1).await;
    field.kubelet.start_pods_ready(false);
    field.evict(&pods[0]).await.unwrap();
    eventually("status lists it", async || {
        let text = field.cluster.kubectl_sluice(&["status", "-n", field.name()]).stdout().await;
        check!(text.contains(&format!("{} on {}, asked for by", pods[0], field.old)), "{text}");
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn a_dry_run_counts_no_pod_as_able_to_go_whose_replacement_has_no_room() {
    let field = field("room").await;
    let large = field.pod("web").container(json!({"resources": {"requests": {"cpu": "1500m"}}}));
    field.run(deployment(large, 2), 2).await;
    let dry_run = || field.plugin("drain").arg("--dry-run=server").stdout();
    assert!(dry_run().await.contains("0 would block"));

    let filler = field.pod("filler").container(json!({"resources": {"requests": {"cpu": "2"}}}));
    field.create(filler.on(&field.new)).await;
    let text = dry_run().await;
    assert!(
        text.contains("1 would block") && text.contains("1 node short of cpu") && text.contains("leaves out"),
        "{text}"
    );

    let taint = json!({"key": "dedicated", "effect": "NoSchedule"});
    field.cluster.patch::<Node>(&field.new, json!({"spec": {"taints": [taint]}})).await;
    let text = dry_run().await;
    assert!(text.contains("0 can go") && text.contains("taint that it does not tolerate"), "{text}");
    assert!(is_untouched(&field.old_node().await) && field.pods().await.len() == 2);
}

#[tokio::test]
async fn on_a_terminal_a_warning_counts_down_and_ctrl_c_writes_nothing() {
    let field = field("countdown").await;
    // It is the Service's last endpoint, which no flag of kubectl's accepts.
    field.create(field.pod("bare").label("app", "web").on(&field.old).ready_at("198.18.255.11")).await;
    // The plugin takes Python's place, with a terminal as its standard error. A child copies that to the log.
    let script = "import os, pty, sys\nscreen, terminal = pty.openpty()\n\
                  if os.fork() == 0:\n os.close(terminal)\n while True: os.write(1, os.read(screen, 999))\n\
                  os.dup2(terminal, 2)\nos.execv(sys.argv[1], sys.argv[1:])";
    let on_a_terminal =
        Launch::new(tool("python3")).env("KUBECONFIG", field.cluster.kubeconfig()).args(["-c", script]);
    let drain = on_a_terminal.arg(binary("kubectl-sluice")).args(["drain", &field.old, "--force"]);

    let hesitant = drain.clone().spawn();
    eventually("it counts down", async || {
        check!(hesitant.log().contains("Starting in 10 s"));
        Ok(())
    })
    .await;
    hesitant.signal(Signal::INT);
    assert_eq!(hesitant.exit().await.code(), Some(130));
    assert!(is_untouched(&field.old_node().await));

    let forced = drain.arg("--yes").spawn();
    pod_is(&field, "bare", "gone", |pod| pod.is_none()).await;
    assert!(forced.exit().await.success() && !forced.log().contains("Starting in"), "{}", forced.log());
}
