//! The plugin finds its cluster and signs in as kubectl does.

use std::{fs, path::PathBuf};

use serde_json::{Value, json};
use sluice_tests::{Launch, kubectl_sluice, scratch_dir, tool};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpStream},
};

use crate::cli::{assert_fails, parse, stock_cluster};

/// The administrator's kubeconfig, and its token.
async fn kubeconfig() -> (Value, String) {
    let view = stock_cluster().await.kubectl(&["config", "view", "--raw", "--flatten", "--output=json"]);
    let config = parse(&view.stdout().await);
    let token = config["users"][0]["user"]["token"].as_str().unwrap().to_owned();
    (config, token)
}

fn saved(name: &str, text: impl ToString) -> PathBuf {
    let file = scratch_dir("kubeconfig").join(name);
    fs::write(&file, text.to_string()).unwrap();
    file
}

fn status(config: &Value) -> Launch {
    kubectl_sluice(&["status"]).env("KUBECONFIG", saved("config", config))
}

#[tokio::test]
async fn a_token_file_may_end_in_a_newline_and_a_list_may_name_a_missing_file() {
    let (mut config, token) = kubeconfig().await;
    config["users"][0]["user"] = json!({"tokenFile": saved("token", token + "\n")});
    let list = format!("/no/such/file:{}", saved("config", config).display());
    kubectl_sluice(&["status"]).env("KUBECONFIG", list).stdout().await;
}

#[tokio::test]
async fn flags_stand_in_for_a_current_context_and_for_a_whole_kubeconfig() {
    let (mut config, token) = kubeconfig().await;
    let context = config["current-context"].take();
    assert_fails(&status(&config).run().await, 1, "no cluster is configured");
    status(&config).flag("context", context.as_str().unwrap()).stdout().await;

    let server = config["clusters"][0]["cluster"]["server"].as_str().unwrap();
    let bare = status(&json!({})).args(["--server", server, "--token", &token, "--insecure-skip-tls-verify"]);
    bare.clone().stdout().await;
    assert_fails(&bare.args(["--as", "nobody"]).run().await, 1, "User \"nobody\" cannot list");
}

#[tokio::test]
async fn a_credential_plugin_is_run_once_and_again_only_when_its_token_has_expired() {
    let (mut config, token) = kubeconfig().await;
    for (expiry, is_run_once) in [("2999-01-01T00:00:00Z", true), ("2000-01-01T00:00:00Z", false)] {
        let credential =
            json!({"kind": "ExecCredential", "status": {"token": token, "expirationTimestamp": expiry}});
        let runs = saved("runs", "");
        let script = format!("echo >> {}; cat {}", runs.display(), saved("credential", credential).display());
        let exec =
            json!({"apiVersion": "client.authentication.k8s.io/v1", "command": "sh", "args": ["-c", script]});
        config["users"][0]["user"] = json!({"exec": exec});
        status(&config).stdout().await;
        assert_eq!(fs::read_to_string(runs).unwrap() == "\n", is_run_once);
    }
}

#[tokio::test]
async fn a_credential_plugin_runs_only_if_kuberc_allows_it() {
    let (mut config, token) = kubeconfig().await;
    let credential = saved("credential", json!({"kind": "ExecCredential", "status": {"token": token}}));
    let exec =
        json!({"apiVersion": "client.authentication.k8s.io/v1", "command": "cat", "args": [credential]});
    config["users"][0]["user"] = json!({"exec": exec});
    let under = |policy: &str| {
        status(&config)
            .env("KUBERC", saved("kuberc", format!("kind: Preference\ncredentialPluginPolicy: {policy}")))
    };
    for refusing in ["DenyAll", "Allowlist\ncredentialPluginAllowlist: [{command: sh}]"] {
        assert_fails(&under(refusing).run().await, 1, "does not allow it");
    }
    assert_fails(&under("Deny").run().await, 1, "kuberc");
    under("Allowlist\ncredentialPluginAllowlist: [{name: cat}]").stdout().await;
    under("DenyAll").env("KUBERC", "off").stdout().await;
}

#[tokio::test]
async fn the_proxy_of_the_environment_or_of_the_kubeconfig_is_used() {
    let (mut config, _) = kubeconfig().await;
    let server = config["clusters"][0]["cluster"]["server"].as_str().unwrap().replace("https://", "");
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let proxy = format!("http://{}", listener.local_addr().unwrap());
    // Whatever is asked for, it connects to the test's own API server.
    tokio::spawn(async move {
        loop {
            let (mut client, mut line) = (BufReader::new(listener.accept().await.unwrap().0), String::new());
            while client.read_line(&mut line).await.unwrap() > 2 {}
            let mut server = TcpStream::connect(&server).await.unwrap();
            client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await.unwrap();
            tokio::spawn(async move { tokio::io::copy_bidirectional(&mut client, &mut server).await });
        }
    });
    // The environment's proxy is not for loopback, as in kubectl.
    status(&config).env("HTTPS_PROXY", "http://127.0.0.1:1").stdout().await;

    let cluster = &mut config["clusters"][0]["cluster"];
    (cluster["server"], cluster["tls-server-name"]) = ("https://cluster.invalid".into(), "127.0.0.1".into());
    status(&config).env("HTTPS_PROXY", &proxy).stdout().await;
    config["clusters"][0]["cluster"]["proxy-url"] = proxy.clone().into();
    status(&config).env("NO_PROXY", "*").stdout().await;
    config["clusters"][0]["cluster"]["proxy-url"] = "http://127.0.0.1:1".into();
    status(&config).flag("proxy-url", &proxy).stdout().await;
}

#[tokio::test]
async fn a_client_certificate_of_version_one_is_named() {
    let (mut config, _) = kubeconfig().await;
    let certificate = concat!(env!("CARGO_MANIFEST_DIR"), "/e2e/cli/version-one.pem");
    let key = saved("key", rcgen::KeyPair::generate().unwrap().serialize_pem());
    config["users"][0]["user"] = json!({"client-certificate": certificate, "client-key": key});
    assert_fails(&status(&config).run().await, 1, "X.509 version 1");
}

#[tokio::test]
async fn a_cluster_info_dump_and_a_support_bundle_are_read() {
    let cluster = stock_cluster().await;
    let ns = cluster.namespace("dump").await;
    ns.create(sluice_tests::service("web").selects("app", "web")).await;
    ns.create(sluice_tests::pod("web").label("app", "web")).await;
    let dump = Launch::new(tool("kubectl")).env("KUBECONFIG", cluster.kubeconfig());
    let dump = dump.args(["cluster-info", "dump", "--namespaces", ns.name()]).stdout().await;
    assert!(dump.contains("==== START logs"), "{dump}");
    let file = saved("dump.json", dump.replace("==== END", "{ a log line\n==== END"));
    fs::write(file.with_file_name("version.json"), r#"{"major": "1"}"#).unwrap();
    fs::write(file.with_file_name("notes.yaml"), "- [unclosed").unwrap();

    let output = kubectl_sluice(&["plan", "-R", "-f"]).arg(file.parent().unwrap()).run().await;
    assert!(output.status.success() && output.stdout.contains("/web"), "{output:?}");
    assert!(output.stderr.contains("passed over 2 files"), "{output:?}");
}
