//! The README's path to adoption, on real kubelets with the shipped rights and under traffic. `make test-pilot` runs it.

use k8s_openapi::api::core::v1::Pod;
use serde_json::json;
use sluice_objects::history::Outcome;
use sluice_tests::{
    Launch, check, eventually,
    nodes::{App, Client, Image, RealNodes, Workload},
    tool,
};

const CHART: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../deploy/chart");

#[tokio::test]
async fn a_new_user_checks_observes_protects_one_namespace_and_then_all() {
    let nodes = RealNodes::start().await;
    let _upstream = nodes.controller_manager("endpointslice-controller", &[]);
    for name in ["sluice-planner", "sluice-actuator"] {
        nodes.load(&Image::sluice(name)).await;
    }
    let show = async |command: Launch, line: &str| {
        let text = command.args(line.split(' ')).stdout().await;
        println!("$ {line}\n{text}");
        text
    };
    let helm = async |line: &str| {
        let helm =
            Launch::new(tool("helm")).env("KUBECONFIG", nodes.kubeconfig()).arg("--namespace=sluice-system");
        show(helm, line).await
    };
    // These kubelets serve no logs, so `helm test` goes without `--logs`.
    let upgrade = async |values: &str| {
        helm(&format!("upgrade sluice {CHART} --reuse-values --wait --set {values}")).await;
        eventually("the earlier actuators have stopped", async || {
            let pods = nodes.within("sluice-system").list::<Pod>("").await;
            check!(pods.iter().all(|it| it.metadata.deletion_timestamp.is_none()));
            Ok(())
        })
        .await;
        helm("test sluice").await;
    };
    let plugin = async |line: &str| show(nodes.kubectl_sluice(&[]), line).await;

    let app = App::deploy(&nodes, Workload::OneReplica).await;
    let namespace = app.ns.name();
    // Moves the pod to the other node. Returns the requests that were lost, and the outcome that was recorded.
    let drain = async |number: usize| {
        let pod = json!(app.pods().await[0]);
        let node = pod["spec"]["nodeName"].as_str().expect("a node");
        let traffic = app.traffic(Client::NewConnections);
        nodes.kubectl(&["drain", node, "--ignore-daemonsets", "--timeout=2m"]).stdout().await;
        app.serves_from(if node == "n1" { "n2" } else { "n1" }).await;
        let lost = traffic.stop().await.lost();
        nodes.kubectl(&["uncordon", node]).stdout().await;
        let record = nodes.outcomes(namespace, number).await.remove(number - 1);
        println!("drain {number}: {lost} lost, {} {}", record.outcome, record.reason);
        (lost > 0, record.outcome)
    };
    assert!(plugin("check -A").await.contains("0 safe, 1 at risk"));

    let values = format!("--create-namespace -f {CHART}/values-managed.yaml --set admission.mode=observe");
    assert!(helm(&format!("install sluice {CHART} --wait {values}")).await.contains("only observes"));
    helm("test sluice").await;
    assert_eq!(drain(1).await, (true, Outcome::Unprotected));
    assert!(plugin("history -A").await.contains("emptied Service"));

    upgrade(&format!("admission.mode=protect,admission.namespaces=kubernetes.io/metadata.name={namespace}"))
        .await;
    assert!(plugin("status").await.contains("protects only the namespaces"));
    assert_eq!(drain(2).await, (false, Outcome::Protected));

    upgrade("admission.namespaces=").await;
    assert!(plugin("check -A").await.contains("1 safe, 0 at risk"));
    assert_eq!(drain(3).await, (false, Outcome::Protected));
    plugin("history -A").await;

    upgrade("admission.mode=observe").await;
    let calls = nodes.calls();
    assert!(calls.iter().any(|it| it.user.ends_with("sluice-undo")), "the hook puts back what is leaving");
    helm("uninstall sluice").await;
    nodes.within("sluice-system").delete::<Pod>("sluice-test").await;
    let kinds =
        "configmaps,leases,clusterroles,validatingwebhookconfigurations,mutatingwebhookconfigurations";
    let names = nodes.kubectl(&["get", kinds, "--all-namespaces", "--output=name"]).stdout().await;
    assert_eq!(Vec::from_iter(names.lines().filter(|name| name.contains("sluice"))), [""; 0]);
}
