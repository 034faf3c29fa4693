//! What `make dist` builds, on real kubelets, used in the order of the README. `make test-dist` runs it.

use std::{ffi::OsString, path::Path};

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use serde_json::json;
use sluice_tests::{
    Launch,
    field::is_untouched,
    nodes::{App, Client, RealNodes, Workload},
    scratch_dir, tool,
};

const VERSION: &str = env!("CARGO_PKG_VERSION");
const PLATFORM: &str = if cfg!(target_arch = "aarch64") { "linux-arm64" } else { "linux-amd64" };

#[tokio::test]
async fn a_new_user_installs_checks_drains_upgrades_and_uninstalls() {
    let dist = Path::new(env!("CARGO_MANIFEST_DIR")).join("../dist");
    Launch::new("sh").args(["-c", "cd \"$0\" && sha256sum --check SHA256SUMS"]).arg(&dist).stdout().await;
    let nodes = RealNodes::start().await;
    let _upstream = nodes.controller_manager("endpointslice-controller", &[]);
    for name in ["sluice-planner", "sluice-actuator"] {
        nodes
            .load_archive(
                &dist.join(format!("{name}-{VERSION}-{PLATFORM}.oci.tar")),
                &format!("localhost/{name}"),
            )
            .await;
    }

    let krew_root = scratch_dir("krew");
    let krew =
        Launch::new(tool("kubectl-krew")).env("KREW_ROOT", &krew_root).env("KREW_NO_UPGRADE_CHECK", "1");
    let archive = dist.join(format!("kubectl-sluice-{VERSION}-{PLATFORM}.tar.gz"));
    krew.arg("install")
        .flag("manifest", dist.join("sluice.krew.yaml"))
        .flag("archive", archive)
        .stdout()
        .await;
    let path = OsString::from(krew_root.join("bin"));
    let plugin = |line: &str| nodes.kubectl(&["sluice"]).env("PATH", &path).args(line.split(' '));

    let helm = |line: &str| {
        Launch::new(tool("helm"))
            .env("KUBECONFIG", nodes.kubeconfig())
            .args(line.split(' '))
            .arg("--namespace=sluice-system")
    };
    let chart = dist.join(format!("sluice-{VERSION}.tgz"));
    let install = helm("upgrade --install sluice --create-namespace --wait").arg(&chart);
    let install = install.flag("values", dist.join("values-managed.yaml"));
    install.clone().stdout().await;
    nodes.webhooks_answer().await;
    let actuators = nodes.within("sluice-system").list::<Pod>("app.kubernetes.io/component=actuator").await;
    let [first, second] = [0, 1].map(|at| json!(actuators[at])["spec"]["nodeName"].take());
    assert_ne!(first, second);
    nodes
        .kubectl(&["apply", "--dry-run=server", "--filename"])
        .arg(dist.join(format!("sluice-{VERSION}.yaml")))
        .stdout()
        .await;

    let app = App::deploy(&nodes, Workload::OneReplicaMinAvailable).await;
    let check = plugin(&format!("check -n {}", app.ns.name())).run().await;
    assert!(check.stdout.contains("1 safe, 0 at risk"), "{check:?}");

    let pod = app.pods().await[0].name_any();
    app.ns.annotate::<Pod>(&pod, "sluice.dev/do-not-disrupt", "true").await;
    let blocked = plugin("drain n1 --ignore-daemonsets --timeout=5s").run().await;
    assert_eq!(blocked.status.code(), Some(3), "{blocked:?}");
    assert!(plugin("explain n1").stdout().await.contains("Remove the annotation"));
    assert_eq!(plugin("cancel n1").stdout().await, "node/n1: drain cancelled\n");
    app.ns.annotate::<Pod>(&pod, "sluice.dev/do-not-disrupt", None).await;

    install.arg("--set=actuator.flags.max-draining-nodes=1").stdout().await;
    nodes.webhooks_answer().await;
    let traffic = app.traffic(Client::NewConnections);
    plugin("drain n1 --ignore-daemonsets --timeout=110s").stdout().await;
    let tally = app.tally_once_moved(traffic).await;
    assert!(tally.lost() == 0 && tally.answered.len() >= 2, "{tally:?}");

    helm("uninstall sluice").stdout().await;
    for node in ["n1", "n2"] {
        let node = json!(nodes.get::<k8s_openapi::api::core::v1::Node>(node).await);
        assert!(is_untouched(&node) && node["spec"]["unschedulable"] != true, "{node}");
    }
    for mut pod in app.pods().await {
        // These explain the pod's preStop sleep, which cannot be taken from a running pod.
        pod.annotations_mut().retain(|key, _| !key.starts_with("sluice.dev/stop-delay"));
        assert!(is_untouched(&json!(pod)), "{:?}", pod.metadata);
    }
    let kinds = "configmaps,secrets,leases,flowschemas,clusterroles,clusterrolebindings,validatingadmissionpolicies,\
                 validatingwebhookconfigurations,mutatingwebhookconfigurations";
    let names = nodes.kubectl(&["get", kinds, "--all-namespaces", "--output=name"]).stdout().await;
    assert_eq!(Vec::from_iter(names.lines().filter(|name| name.contains("sluice"))), [""; 0]);
}
