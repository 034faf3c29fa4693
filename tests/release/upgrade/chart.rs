//! The last release's chart is upgraded to this one on real kubelets, under traffic and in the middle of a drain.

use futures::future::join_all;
use serde_json::json;
use sluice_tests::{
    Launch, check, eventually,
    nodes::{App, Client, Image, RealNodes, Traffic, Workload},
    tool,
};

use crate::{FORMAT_2, RELEASED, tree};

const CHART: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../deploy/chart");

#[tokio::test]
async fn no_request_is_lost() {
    let (nodes, old) = (RealNodes::start().await, tree(FORMAT_2));
    let _upstream = nodes.controller_manager("endpointslice-controller", &[]);
    for name in ["sluice-planner", "sluice-actuator"] {
        nodes.load(&Image::released(name, "0.1.0", &old.join("bin"))).await;
        nodes.load(&Image::sluice(name)).await;
    }
    let helm = |line: &str| {
        let helm = Launch::new(tool("helm")).env("KUBECONFIG", nodes.kubeconfig());
        helm.args(line.split(' ')).args(["--namespace=sluice-system", "--wait"])
    };
    let old_chart = old.join("deploy/chart");
    let install = helm("install sluice --create-namespace").arg(&old_chart);
    install.flag("values", old_chart.join("values-managed.yaml")).stdout().await;
    nodes.webhooks_answer().await;

    let workloads = [
        Workload::OneReplicaMinAvailable,
        Workload::ThreeReplicasMaxUnavailable,
        Workload::ThreeStatefulMaxUnavailable,
    ];
    let apps = App::deploy_all(&nodes, workloads).await;
    let traffic = apps.each_ref().map(|app| Traffic::to(app.cluster_ip(), Client::NewConnections, 25));
    let drain = nodes.kubectl(&["drain", "n1", "--timeout=4m"]).spawn();
    eventually("the old actuator has released a pod", async || {
        check!(json!(apps[0].pods().await).to_string().contains(RELEASED));
        Ok(())
    })
    .await;
    helm(&format!("upgrade sluice {CHART} --reset-then-reuse-values")).stdout().await;
    assert!(drain.is_running(), "the drain was over before the upgrade");

    let tallies =
        join_all(apps.iter().zip(traffic).map(|(app, traffic)| app.tally_once_moved(traffic))).await;
    assert!(drain.exit().await.success(), "{}", drain.log());
    for (workload, tally) in workloads.iter().zip(tallies) {
        println!("{workload}: {} of {} lost", tally.lost(), tally.sent());
        assert!(tally.lost() == 0 && tally.answered.len() >= 2, "{workload}: {tally:?}");
    }
}
