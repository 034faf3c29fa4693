//! Arguments, kubeconfigs, pipes and completions.

use std::{os::unix::fs::symlink, process::Command};

use sluice_tests::{Launch, binary, kubectl_sluice, node, scratch_dir};

use crate::cli::{assert_fails, assert_says, stock_cluster};

#[tokio::test]
async fn arguments_that_could_drain_too_much_are_refused() {
    let cases: [(&[&str], _); 4] = [
        (&["drain"], "name a node"),
        (&["drain", "-l", ""], "the selector is empty"),
        (&["drain", "a", "-l", "pool=old"], "not both"),
        // The limit is the actuator's: taking it here would promise what the plugin cannot keep.
        (&["drain", "a", "--max-draining-nodes=1"], "--dry-run"),
    ];
    for (args, complaint) in cases {
        assert_fails(&kubectl_sluice(args).run().await, 2, complaint);
    }
}

#[tokio::test]
async fn the_kubeconfig_and_its_context_are_honoured() {
    let cluster = stock_cluster().await;
    let explain = kubectl_sluice(&["explain", "service/kubernetes"]);
    assert_fails(&explain.clone().run().await, 1, "reading the kubeconfig");
    let explain = explain.flag("kubeconfig", cluster.kubeconfig());
    assert_says(&explain.clone().stdout().await, &["Service default/kubernetes has no selector"]);
    assert_fails(&explain.flag("context", "elsewhere").run().await, 1, "elsewhere");
}

#[test]
fn a_closed_pipe_ends_it_quietly() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let mut command = Command::new(binary("kubectl-sluice"));
    let output = command.args(["completion", "bash"]).stdout(writer).output().unwrap();
    assert_eq!((output.status.code(), output.stderr), (Some(141), vec![]));
}

#[tokio::test]
async fn the_bash_script_completes_commands() {
    let script = kubectl_sluice(&["completion", "bash"]).stdout().await;
    let tab = r#"COMP_WORDS=(kubectl-sluice dr) COMP_CWORD=1
        read -r _ _ completer _ < <(complete -p kubectl-sluice | sed 's/-o [a-z]* //g')
        "$completer" kubectl-sluice dr kubectl-sluice; echo "${COMPREPLY[*]}""#;
    assert_eq!(Launch::new("bash").stdin(script + tab).stdout().await, "drain\n");
}

#[tokio::test]
async fn kubectl_is_told_commands_flags_and_nodes() {
    let cluster = stock_cluster().await;
    cluster.create(node("tab-a")).await;
    let completer = scratch_dir("completer").join("kubectl_complete-sluice");
    symlink(binary("kubectl-sluice"), &completer).unwrap();
    let kubeconfig = cluster.kubeconfig().display().to_string();
    let cases: [(&[&str], _); 5] = [
        (&["ex"], "explain\n:4\n"),
        (&["drain", "--dry"], "--dry-run\n:4\n"),
        (&["drain", "-o", ""], "json\nyaml\n:4\n"),
        (&["plan", "-f", ""], ":0\n"),
        (&["drain", "--kubeconfig", &kubeconfig, "tab-"], "tab-a\n:4\n"),
    ];
    for (words, expected) in cases {
        assert_eq!(Launch::new(&completer).args(words).stdout().await, expected);
    }
}
