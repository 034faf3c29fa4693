//! Sluice as real pods under its real RBAC, with no cluster DNS.

use std::net::SocketAddr;
use std::ops::Deref;

use k8s_openapi::api::core::v1::{Node, Pod};
use kube::ResourceExt;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use serde::Deserialize;
use serde_json::{Value, json};
use sluice_tests::nodes::{App, Image, RealNodes, Workload, fetch};
use sluice_tests::{Launch, Metrics, Shared, check, eventually, tool};

use crate::{assert_lossless, nodes};

const DEPLOY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../deploy");
const NAMESPACE: &str = "sluice-system";

/// Without the fallback, every plan has to come from a planner pod.
const VALUES: &str =
    "services=all,actuator.flags.planner-fallback=false,actuator.flags.manage-nodes=kubernetes.io/os=linux";

fn helm(nodes: &RealNodes, args: &[&str]) -> Launch {
    Launch::new(tool("helm")).env("KUBECONFIG", nodes.kubeconfig()).flag("namespace", NAMESPACE).args(args)
}

/// Waits until the component has only ready pods, all on `node`, and returns their metrics.
async fn runs_on(nodes: &RealNodes, component: &str, port: u16, node: &str) -> Metrics {
    eventually(&format!("the {component} is ready on {node}"), async || {
        let pods =
            nodes.within(NAMESPACE).list::<Pod>(&format!("app.kubernetes.io/component={component}")).await;
        check!(!pods.is_empty(), "it has no pod");
        let mut text = String::new();
        for pod in pods {
            let (spec, status) = (pod.spec.unwrap_or_default(), pod.status.unwrap_or_default());
            let ready = status.container_statuses.iter().flatten().any(|container| container.ready);
            check!(ready && spec.node_name.as_deref() == Some(node), "on {:?}: {status:?}", spec.node_name);
            text +=
                &fetch(SocketAddr::new(status.pod_ip.unwrap_or_default().parse()?, port), "/metrics").await?;
        }
        Ok(Metrics { text })
    })
    .await
}

async fn nodes_with_images() -> impl Deref<Target = RealNodes> {
    static LOADED: Shared<()> = Shared::const_new();
    let nodes = nodes().await;
    let load = || async {
        nodes.load(&Image::sluice("sluice-planner")).await;
        nodes.load(&Image::sluice("sluice-actuator")).await;
    };
    LOADED.get_or_init(load).await;
    nodes
}

async fn kustomize(nodes: &RealNodes, folder: &str) -> Vec<Value> {
    let yaml = nodes.kubectl(&["kustomize", &format!("{DEPLOY}/{folder}")]).stdout().await;
    serde_saphyr::from_multiple(&yaml).expect("the output is YAML")
}

fn as_list(objects: impl IntoIterator<Item = Value>) -> String {
    json!({"apiVersion": "v1", "kind": "List", "items": Value::from_iter(objects)}).to_string()
}

async fn apply(nodes: &RealNodes, objects: impl IntoIterator<Item = Value>) {
    nodes.kubectl(&["apply", "--filename=-"]).stdin(as_list(objects)).stdout().await;
}

/// Plays cert-manager: replaces its objects with the Secrets that it would write.
fn issue_certificates(objects: Vec<Value>) -> anyhow::Result<Vec<Value>> {
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    authority.distinguished_name.push(DnType::CommonName, "sluice-ca");
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate()?)?;
    let (requests, mut rest): (Vec<_>, Vec<_>) =
        objects.into_iter().partition(|object| object["apiVersion"] == "cert-manager.io/v1");
    for spec in requests.iter().map(|request| &request["spec"]).filter(|spec| spec["dnsNames"].is_array()) {
        let (names, key) = (Vec::<String>::deserialize(&spec["dnsNames"])?, KeyPair::generate()?);
        let certificate = CertificateParams::new(names)?.signed_by(&key, &authority)?;
        rest.push(json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {"name": spec["secretName"], "namespace": NAMESPACE},
            "stringData": {"ca.crt": authority.pem(), "tls.crt": certificate.pem(), "tls.key": key.serialize_pem()},
        }));
    }
    Ok(rest)
}

async fn assert_released(nodes: &RealNodes) {
    for node in nodes.list::<Node>("").await {
        assert!(node.finalizers().is_empty(), "{:?}", node.metadata);
        let spec = node.spec.unwrap_or_default();
        assert_ne!(spec.unschedulable, Some(true));
        assert!(spec.taints.iter().flatten().all(|taint| taint.key != "sluice.dev/draining"), "{spec:?}");
    }
}

#[tokio::test]
async fn sluice_upgrades_drains_the_node_that_it_runs_on_and_uninstalls_cleanly() {
    let nodes = nodes_with_images().await;
    let start = jiff::Timestamp::now();
    let namespace =
        kustomize(&nodes, "base").await.into_iter().filter(|object| object["kind"] == "Namespace");
    apply(&nodes, namespace).await;
    nodes
        .on_n1(async {
            let chart = format!("{DEPLOY}/chart");
            helm(&nodes, &["install", "sluice", &chart, "--set", VALUES, "--wait"]).stdout().await;
            let change = ["--reuse-values", "--set", "actuator.flags.max-draining-nodes=2", "--wait"];
            helm(&nodes, &["upgrade", "sluice", &chart]).args(change).stdout().await;
            runs_on(&nodes, "planner", 9090, "n1").await;
            runs_on(&nodes, "actuator", 9091, "n1").await;
        })
        .await;
    let app = App::deploy(&nodes, Workload::OneReplicaMinAvailable).await;

    assert_lossless(&app, async {
        nodes.start_drain("n1").await;
        nodes.drained("n1").await;
    })
    .await;
    let planner = runs_on(&nodes, "planner", 9090, "n2").await;
    assert!(planner.sum("sluice_planner_requests_total", &[("method", "PlanDepartures")]) > 0.0);
    assert_eq!(runs_on(&nodes, "actuator", 9091, "n2").await.sum("sluice_leader", &[]), 1.0);

    assert_eq!(nodes.get::<Node>("n2").await.finalizers(), ["sluice.dev/termination"]);
    helm(&nodes, &["uninstall", "sluice"]).stdout().await;
    assert_released(&nodes).await;

    // Helm takes the rights away before the actuator has stopped, so only earlier calls count.
    let calls: Vec<_> = nodes.calls().into_iter().filter(|call| call.received > start).collect();
    let drained =
        calls.iter().rfind(|call| call.resource == "nodes/status" && call.user.ends_with("actuator"));
    let drained = drained.unwrap().received;
    let refused: Vec<_> = calls.iter().filter(|call| call.code == 403 && call.received <= drained).collect();
    assert!(refused.is_empty(), "{refused:#?}");
}

#[tokio::test]
async fn with_admission_on_kubectl_drains_the_node_that_runs_all_of_sluice() {
    let nodes = nodes_with_images().await;
    let _upstream = nodes.controller_manager("endpointslice-controller", &[]);
    let chart = format!("{DEPLOY}/chart");
    let install =
        ["install", "sluice", &chart, "--create-namespace", "--set=admission.enabled=true", "--wait"];
    nodes.on_n1(helm(&nodes, &install).stdout()).await;
    nodes.webhooks_answer().await;
    let app = App::deploy(&nodes, Workload::OneReplicaMinAvailable).await;
    let check = nodes.kubectl_sluice(&["check", "--namespace", app.ns.name()]).stdout().await;
    assert!(check.contains("1 safe, 0 at risk"), "{check}");

    assert_lossless(&app, async { _ = nodes.kubectl(&["drain", "n1", "--timeout=2m"]).stdout().await }).await;
    nodes.webhooks_answer().await;

    helm(&nodes, &["uninstall", "sluice"]).stdout().await;
    let webhooks = ["get", "validatingwebhookconfigurations,mutatingwebhookconfigurations", "--output=name"];
    assert_eq!(nodes.kubectl(&webhooks).stdout().await, "");
}

#[tokio::test]
async fn the_cert_manager_overlay_drains_over_mutual_tls_and_the_uninstall_job_undoes_it() {
    let nodes = nodes_with_images().await;
    let objects = issue_certificates(kustomize(&nodes, "overlays/cert-manager").await).unwrap();
    nodes
        .on_n1(async {
            apply(&nodes, objects.clone()).await;
            runs_on(&nodes, "planner", 9090, "n1").await;
            runs_on(&nodes, "actuator", 9091, "n1").await;
        })
        .await;
    nodes.start_drain("n2").await;
    nodes.drained("n2").await;

    let kubectl = async |line: &str| nodes.kubectl(&["-n", NAMESPACE]).args(line.split(' ')).stdout().await;
    kubectl("scale deployment/sluice-actuator --replicas=0").await;
    kubectl("wait --for=delete pod -l app.kubernetes.io/component=actuator --timeout=2m").await;
    apply(&nodes, kustomize(&nodes, "uninstall").await).await;
    kubectl("wait --for=condition=complete job/sluice-uninstall --timeout=2m").await;
    assert_released(&nodes).await;

    // Helm does not install over objects that it did not make.
    let installed = as_list(objects.into_iter().filter(|object| object["kind"] != "Namespace"));
    nodes.kubectl(&["delete", "--filename=-"]).stdin(installed).stdout().await;
}
